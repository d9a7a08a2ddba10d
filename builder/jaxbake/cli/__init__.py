"""Arguments, progress, tables and exit codes. The only package that prints."""

"""The lock as a stored format, and what the rules say of one."""

"""Readers of requirements files, and of the files that other projects ship."""

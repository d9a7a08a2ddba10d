"""Readers of requirements files and of other projects' lock files."""

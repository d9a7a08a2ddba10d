"""Locking a cell around the pins of someone else's project."""

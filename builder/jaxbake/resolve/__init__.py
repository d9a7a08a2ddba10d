"""Resolving a cell into a lock, explaining a refusal, and finding the nearest entry."""

"""CI matrices, lock diffs and cluster jobs."""

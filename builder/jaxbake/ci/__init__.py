"""GPU runners, lock diffs and cluster jobs."""

"""The cache folder: leases of running processes, checks of entries' hashes, and pruning."""

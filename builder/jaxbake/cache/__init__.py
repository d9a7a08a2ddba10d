"""The cache folder: who is using it, what is sound in it, and pruning."""

"""Base images: pulling or bootstrapping one, probing it, and installing into it with apt."""

"""Finding GPUs, and the checks that run on them."""

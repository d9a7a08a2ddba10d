"""The `system` stage, and the CUDA libraries that it may provide."""

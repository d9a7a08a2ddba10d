"""Locked, verified container images for JAX and PyTorch."""

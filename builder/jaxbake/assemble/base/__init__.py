"""The base image and the system stage on top of it."""

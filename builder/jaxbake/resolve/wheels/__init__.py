"""Finding the files that fit an image, and resolving them with uv."""

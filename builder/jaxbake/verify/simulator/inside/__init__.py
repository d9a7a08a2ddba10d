"""Scripts that run in the image, on Python 3.8 or later. Each is handed in, and runs alone."""

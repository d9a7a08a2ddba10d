"""What an image is to hold, and how its labels and tags are spelled."""

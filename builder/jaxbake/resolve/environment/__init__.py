"""Resolving one environment of an image, and explaining its conflicts."""

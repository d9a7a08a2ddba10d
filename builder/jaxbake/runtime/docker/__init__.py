"""The Docker runtime: the only package that imports the Docker SDK."""

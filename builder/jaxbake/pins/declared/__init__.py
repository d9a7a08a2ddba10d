"""What a Python package declares in pyproject.toml, setup.cfg and setup.py."""

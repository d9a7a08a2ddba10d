"""Python, the compilers and a cell's conda packages, solved on conda-forge."""

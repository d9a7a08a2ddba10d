"""Python and the compilers, solved on conda-forge."""

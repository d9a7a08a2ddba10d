"""jaxbake-verify: proves that the JAX and CUDA stack of this Python works.

Standard library only, Python 3.8+. JAX, NumPy, torch and every native library are loaded in
child processes alone, so that no fault in them can take the report down.
"""

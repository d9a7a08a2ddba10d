"""The layers above a finished stack: a project's files, its package, `setup` and its checks."""

"""The runtimes without a daemon: `rootless` and `apptainer`."""

"""The last of Jupyter's settings files, so any other prevails. Jupyter provides `get_config`."""

# Root is a container's usual user, and Jupyter would refuse to start. Its token is still needed.
get_config().ServerApp.allow_root = True  # type: ignore[name-defined]  # noqa: F821

"""The programs of Docker 28 and Podman, fetched once into the cache. Nothing is started here."""

from support.debian import unpacked
from support.programs import conda_programs


def docker_folders():
    """For PATH. They hold no runc: sid's needs a newer glibc, and the machine's will do."""
    root = unpacked("docker.io", "containerd", suite="sid")
    return [root / "usr/sbin", root / "usr/bin"]


def podman_prefix():
    """Holds bin/podman, with conmon, runc and the network plugins."""
    return conda_programs("podman").parent


def uidmap_root():
    """Holds usr/bin/newuidmap and newgidmap, which a rootless Podman needs to be setuid root."""
    return unpacked("uidmap")

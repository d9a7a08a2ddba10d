"""The names of the runtimes, apart from their code, which is slow to import."""

from enum import StrEnum


class RuntimeName(StrEnum):
    AUTO = "auto"
    DOCKER = "docker"
    PODMAN = "podman"
    APPTAINER = "apptainer"
    ROOTLESS = "rootless"

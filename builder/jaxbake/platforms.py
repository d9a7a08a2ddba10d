"""CPU architectures, and how each ecosystem spells them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str  # in OCI images and in Debian
    machine: str  # in wheel tags, GNU triplets and `uname -m`
    conda: str  # the channel's subdir
    system: str = "linux"  # in wheel tags; only jaxbake's own tools are ever for another

    @property
    def oci(self) -> str:
        return f"linux/{self.name}"

    @property
    def prose(self) -> str:
        return f"Linux on {self.machine}"

    @property
    def markers(self) -> dict[str, str]:
        """The PEP 508 environment of an image, less its Python's version."""
        return {
            "implementation_name": "cpython",
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": "",
            "platform_system": "Linux",
            "platform_version": "",
            "sys_platform": "linux",
        }

    def uv(self, manylinux: str) -> str:
        """The value of `--python-platform`, for a glibc such as `manylinux_2_28`."""
        return f"{self.machine}-{manylinux}"


AMD64 = Platform("amd64", "x86_64", "linux-64")
DEFAULT_PLATFORM = AMD64  # that of the facts, and wherever no cell names one
PLATFORMS = {platform.name: platform for platform in (AMD64,)}

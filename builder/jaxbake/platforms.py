"""CPU architectures, and how each ecosystem spells them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str  # in OCI images and in Debian
    machine: str  # in wheel tags, GNU triplets and `uname -m`
    conda: str  # the channel's subdir

    @property
    def oci(self) -> str:
        return f"linux/{self.name}"

    def uv(self, manylinux: str) -> str:
        """The value of `--python-platform`, for a glibc such as `manylinux_2_28`."""
        return f"{self.machine}-{manylinux}"


AMD64 = Platform("amd64", "x86_64", "linux-64")
PLATFORMS = {platform.name: platform for platform in (AMD64,)}

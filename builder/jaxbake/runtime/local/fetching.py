"""conda-forge's bubblewrap and mksquashfs, for a host that has no fit one."""

import platform
import tarfile
import threading
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import zstandard

from jaxbake.cache.leases import hold_cache
from jaxbake.cache.stamps import DOWNLOADS, is_sound
from jaxbake.errors import OutsideTrouble, from_os_error
from jaxbake.files import replacing
from jaxbake.formats import parse_toml
from jaxbake.lock.download import Download
from jaxbake.lock.locate import conda_url
from jaxbake.lock.model import CondaPackage
from jaxbake.net.http import http_client
from jaxbake.places import cache_dir


def can_fetch(tool: str) -> bool:
    return bool(_packages(tool))


def fetched_program(tool: str) -> Path:
    """The packages stay in the cache. What is unpacked lasts as long as this process."""
    for row in _packages(tool):
        member = row.pop("take")
        target: Path = hold_cache() / tool / row.pop("as", member)
        package = CondaPackage(**row, file="{name}-{version}-{build}.conda".format(**row))
        content = _read(_downloaded(package, tool), member)
        with replacing(target) as file:
            file.write_bytes(content)
            file.chmod(0o755)
    return target


def _packages(tool: str) -> list[dict[str, Any]]:
    machines = parse_toml(Path(__file__).with_name("programs.toml").read_text("utf-8"))
    return list(machines.get(platform.machine(), {}).get(tool, ()))


def _downloaded(package: CondaPackage, tool: str) -> Path:
    entry = cache_dir() / DOWNLOADS / package.sha256
    if not is_sound(entry):
        try:
            with http_client() as client:
                url = conda_url(package)
                Download(package, url, entry, client, lambda _: None, threading.Event()).run()
        except (OutsideTrouble, FileNotFoundError) as error:  # a channel may be a folder
            trouble = from_os_error(error) if isinstance(error, OSError) else error
            raise OutsideTrouble(
                f"{tool} could not be fetched from conda-forge. {trouble.cause}",
                f"Check the network and your conda channel, or install the package `{tool}`.",
            ) from None
    return entry


def _read(package: Path, member: str) -> bytes:
    with ZipFile(package) as outer:
        [files] = (name for name in outer.namelist() if name.startswith("pkg-"))
        inflated = zstandard.ZstdDecompressor().stream_reader(outer.open(files))
        with tarfile.open(fileobj=inflated, mode="r|") as tar:
            file = tar.extractfile(next(it for it in tar if it.name == member))
            assert file  # the package has its hash
            return file.read()

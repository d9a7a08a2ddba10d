"""The image's conda prefixes, linked on the host from the locked packages."""

import asyncio
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import rattler

from jaxbake.assemble.downloads import cached_path
from jaxbake.cache.leases import scratch_dir
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import CondaPackage, Lock
from jaxbake.oci.tar import TarEntry, folder_entries, stream_tar
from jaxbake.platforms import Platform
from jaxbake.spec.paths import C_COMPILER, DEVEL, PREFIX


def write_python_tar(lock: Lock, target: Path, with_compilers: bool = False) -> None:
    compilers = {DEVEL: lock.toolchain, C_COMPILER: lock.c_compiler} if with_compilers else {}

    def entries() -> Iterator[TarEntry]:
        for prefix, packages in {PREFIX: lock.python.packages, **compilers}.items():
            if packages:
                with scratch_dir() as folder:
                    linked = link_packages(packages, lock.platform, prefix, folder)
                    yield from folder_entries(linked, prefix)

    with target.open("wb") as file:
        file.writelines(stream_tar(entries()))


def link_packages(
    packages: Sequence[CondaPackage], platform: Platform, prefix: str, scratch: Path
) -> Path:
    """A folder in `scratch` with what `prefix` holds in the image, less bytecode.

    The packages must be in the download cache. Nothing in them runs on the host.
    """
    linked = scratch / "prefix"
    linking = rattler.install(
        [_record(package, scratch) for package in packages],
        linked,
        cache_dir=scratch / "unpacked",
        platform=rattler.Subdir(platform.conda),
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=False,
    )
    try:
        asyncio.run(linking)
    except Exception as error:  # rattler's errors share no base class
        raise OutsideTrouble(
            f"Could not unpack the conda packages of {prefix}: {error}",
            f"Check that the disk of {scratch.parent} has room.",
        ) from error
    shutil.rmtree(linked / "conda-meta")  # it names this host's folders
    for bytecode in list(linked.rglob("__pycache__")):  # it is valid only for the packager's times
        shutil.rmtree(bytecode, ignore_errors=True)
    return linked


def _record(package: CondaPackage, folder: Path) -> rattler.RepoDataRecord:
    named = folder / package.file  # rattler tells the format by the name
    named.symlink_to(cached_path(package))
    build = rattler.BuildString(package.build)
    record = rattler.PackageRecord(package.name, package.version, build, 0, package.subdir)
    return rattler.RepoDataRecord(record, package.file, named.as_uri(), folder.as_uri())

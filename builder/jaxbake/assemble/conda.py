"""The image's conda prefixes, linked on the host from the locked packages."""

import asyncio
import functools
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import rattler

from jaxbake.assemble.downloads import cached_path
from jaxbake.assemble.scripts import shipped_script
from jaxbake.cache.leases import scratch_dir
from jaxbake.errors import OutsideTrouble
from jaxbake.lock.model import CondaPackage, Lock
from jaxbake.oci.tar import TarEntry, folder_entries, stream_tar
from jaxbake.platforms import Platform
from jaxbake.spec.paths import C_COMPILER, CONDA, DEVEL, PREFIX

prefix_layout = functools.partial(shipped_script, "images/fetch/conda_prefix.py")


def write_python_tar(lock: Lock, target: Path, whole: bool = False) -> None:
    """With `whole`, every other conda prefix is in it too."""
    compilers = {DEVEL: lock.toolchain, C_COMPILER: lock.c_compiler} if whole else {}

    def entries() -> Iterator[TarEntry]:
        for prefix, packages in {PREFIX: lock.python.packages, **compilers}.items():
            if packages:
                with scratch_dir() as folder:
                    linked = link_packages(packages, lock.platform, prefix, folder)
                    yield from folder_entries(linked, prefix)
        if whole and lock.added_conda:
            with scratch_dir() as folder:
                yield from folder_entries(link_added(lock, folder), CONDA)

    with target.open("wb") as file:
        file.writelines(stream_tar(entries()))


def link_packages(
    packages: Sequence[CondaPackage], platform: Platform, prefix: str, scratch: Path
) -> Path:
    """A folder in `scratch` with what `prefix` holds in the image, less bytecode.

    The packages must be in the download cache. Nothing in them runs on the host.
    """
    records = [_record(package, scratch) for package in packages]
    return _tidied(_link(records, platform, prefix, scratch))


def link_added(lock: Lock, scratch: Path) -> Path:
    """The same for the cell's own conda packages, which use the image's Python."""
    version, subdir = lock.python.version, lock.platform.conda
    empty = prefix_layout().empty_python(scratch, version, subdir)
    python = rattler.PackageRecord("python", version, rattler.BuildString("0"), 0, subdir)
    records = [_record(package, scratch) for package in lock.added_conda]
    records.append(rattler.RepoDataRecord(python, empty.name, empty.as_uri(), scratch.as_uri()))
    linked = _link(records, lock.platform, CONDA, scratch)
    prefix_layout().remove_twins(linked, lock.main.versions)
    return _tidied(linked)


def _link(
    records: list[rattler.RepoDataRecord], platform: Platform, prefix: str, scratch: Path
) -> Path:
    linked = scratch / "prefix"
    linking = rattler.install(
        records,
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
    return linked


def _tidied(linked: Path) -> Path:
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

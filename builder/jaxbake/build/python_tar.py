"""The image's /opt/python before any wheel, as a tar made from the locked conda packages."""

import asyncio
import shutil
import tarfile
from pathlib import Path

import rattler

from jaxbake.build.downloads import cached_path
from jaxbake.errors import OutsideTrouble
from jaxbake.files import scratch_dir
from jaxbake.lock.model import CondaPackage, Python

PREFIX = "/opt/python"


def write_python_tar(python: Python, target: Path) -> None:
    """The packages must be in the download cache. Nothing in them runs on the host."""
    with scratch_dir() as folder:
        records = [_record(package, folder) for package in python.packages]
        linking = rattler.install(
            records,
            folder / "prefix",
            cache_dir=folder / "unpacked",
            platform=rattler.Subdir("linux-64"),
            alternative_target_prefix=PREFIX,
            execute_link_scripts=False,
            show_progress=False,
        )
        try:
            asyncio.run(linking)
        except Exception as error:  # rattler's errors share no base class
            raise OutsideTrouble(
                f"Could not unpack Python {python.version}: {error}",
                f"Check that the disk of {folder.parent} has room.",
            ) from error
        shutil.rmtree(folder / "prefix/conda-meta")  # it names this host's folders
        with tarfile.open(target, "w") as archive:
            archive.add(folder / "prefix", PREFIX.lstrip("/"), filter=_owned_by_root)


def _record(package: CondaPackage, folder: Path) -> rattler.RepoDataRecord:
    named = folder / package.file  # rattler tells the format by the name
    named.symlink_to(cached_path(package))
    build = rattler.BuildString(package.build)
    record = rattler.PackageRecord(package.name, package.version, build, 0, package.subdir)
    return rattler.RepoDataRecord(record, package.file, named.as_uri(), folder.as_uri())


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    return member

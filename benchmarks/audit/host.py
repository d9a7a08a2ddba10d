"""A lock's environment on this machine, linked together from wheels that are unpacked once."""

import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path

from isal import isal_zlib

from jaxbake.assemble.conda import link_packages
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.cache.stamps import stamp_of
from jaxbake.compat.versions import minor_of
from jaxbake.lock.model import Lock, LockedFile, Wheel
from jaxbake.matrix import Cell
from jaxbake.places import shipped_dir
from jaxbake.progress import Progress
from jaxbake.runtime.model import NOT_STARTED, Job, Outcome
from jaxbake.spec.environment import image_environment
from jaxbake.spec.paths import SYSTEM_PATH

STARTUP = shipped_dir() / "images/fetch/startup"  # what every image's Python runs first

# zipfile has no way to choose its inflater, and zlib's takes three times as long.
zipfile.zlib, zipfile.crc32 = isal_zlib, isal_zlib.crc32


class UnpackedWheels:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._made: list[Wheel] = []

    def path(self, wheel: Wheel) -> Path:
        return self.folder / wheel.file.removesuffix(".whl")

    def provide(self, lock: Lock) -> None:
        lacking = [wheel for wheel in lock.main.wheels if not self.path(wheel).is_dir()]
        fetched = _fetch(lacking, lock)
        self.folder.mkdir(parents=True, exist_ok=True)
        for wheel in lacking:
            with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
                _unpack(wheel, Path(scratch, "wheel"))
                Path(scratch, "wheel").rename(self.path(wheel))
            self._made.append(wheel)
            if wheel in fetched:  # together they would fill the user's cache
                cached_path(wheel).unlink()
                stamp_of(cached_path(wheel)).unlink(missing_ok=True)

    def drop_jax(self) -> None:
        """Of what this run unpacked. Other releases share all the rest."""
        for wheel in [each for each in self._made if each.name.startswith("jax")]:
            shutil.rmtree(self.path(wheel))
            self._made.remove(wheel)


class HostEnvironment:
    """One Python, whose packages change from lock to lock. Those that stay keep their bytecode."""

    def __init__(self, folder: Path, wheels: UnpackedWheels, lock: Lock) -> None:
        self.folder, self.wheels = folder, wheels
        self.prefix = folder / "prefix"
        self.python = self.prefix / "bin/python"
        self.site = self.prefix / f"lib/python{minor_of(lock.python.version)}/site-packages"
        self._linked: dict[Wheel, list[Path]] = {}

    def run(self, lock: Lock, job: Job) -> Outcome:
        """As a container of the lock's image would, but with the job's files at their own paths."""
        self._become(lock)
        for name, content in job.files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.read_bytes())
        with tempfile.TemporaryDirectory() as tmp:
            own = {"PATH": f"{self.python.parent}:{SYSTEM_PATH}", "HOME": tmp, "TMPDIR": tmp}
            try:
                done = subprocess.run(
                    job.command,
                    env=image_environment(lock) | own | dict(job.environment),
                    cwd=tmp,
                    timeout=job.seconds,
                    capture_output=True,
                    text=True,
                    errors="replace",
                )
            except subprocess.TimeoutExpired:
                return Outcome(None, "", "")
            except OSError as error:
                return Outcome(NOT_STARTED, "", str(error))
            finally:
                for name in job.files:
                    Path(name).unlink(missing_ok=True)
        return Outcome(done.returncode, done.stdout, done.stderr)

    def _become(self, lock: Lock) -> None:
        if not self.prefix.exists():
            _fetch(lock.python.packages, lock)
            self.folder.mkdir(parents=True)
            link_packages(lock.python.packages, lock.platform, str(self.prefix), self.folder)
            shutil.copytree(STARTUP, self.site / "_jaxbake")
            (self.site / "jaxbake.pth").write_text("import _jaxbake\n")
        self.wheels.provide(lock)
        for wheel in self._linked.keys() - lock.main.wheels:
            self._unlink(wheel)
        for wheel in lock.main.wheels:
            if wheel not in self._linked:
                self._link(wheel)

    def _link(self, wheel: Wheel) -> None:
        """Hard links, since libraries find each other by paths that start at their own folder."""
        source = self.wheels.path(wheel)
        self._linked[wheel] = []
        for parent, _, names in os.walk(source):
            folder = self.site / Path(parent).relative_to(source)
            folder.mkdir(parents=True, exist_ok=True)
            for name in names if folder.name != "__pycache__" else ():
                (folder / name).unlink(missing_ok=True)
                (folder / name).hardlink_to(Path(parent, name))
                self._linked[wheel].append(folder / name)

    def _unlink(self, wheel: Wheel) -> None:
        """With its empty folders, which Python would import as packages."""
        files = set(self._linked.pop(wheel))
        for file in files.difference(*self._linked.values()):
            file.unlink()
        folders = {folder for file in files for folder in file.relative_to(self.site).parents[:-1]}
        for folder in (self.site / each for each in sorted(folders, reverse=True)):
            shutil.rmtree(folder / "__pycache__", ignore_errors=True)
            if not any(folder.iterdir()):
                folder.rmdir()


def _fetch(files: Iterable[LockedFile], lock: Lock) -> list[LockedFile]:
    """Returns those that jaxbake's cache lacked."""
    missing = missing_files(files)
    download(missing, Cell(lock.cuda), Progress())
    return missing


def _unpack(wheel: Wheel, folder: Path) -> None:
    with zipfile.ZipFile(cached_path(wheel)) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, folder))
            if member.external_attr >> 16 & 0o111:
                path.chmod(0o755)

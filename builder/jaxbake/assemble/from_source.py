"""Wheels of a lock's sources, built in a container of the image's own stack and then cached."""

import hashlib
import io
import shutil
import tarfile
from contextlib import suppress
from itertools import chain
from pathlib import Path

from packaging.utils import parse_wheel_filename
from pydantic import TypeAdapter

from jaxbake.assemble.base.apt import install_packages
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.assemble.inputs import BuildInputs
from jaxbake.cache.leases import scratch_dir
from jaxbake.cache.stamps import admit
from jaxbake.errors import BadInput, CheckFailed, JaxbakeError, OutsideTrouble
from jaxbake.files import sha256_of, write_atomically
from jaxbake.limits import read_record
from jaxbake.lock.model import Environment, Lock, SourceBuild, Wheel
from jaxbake.matrix import Cell
from jaxbake.oci.image import Image
from jaxbake.oci.manifest import canonical_json
from jaxbake.oci.tar import Files
from jaxbake.pins.model import Pin
from jaxbake.pins.reading import read_project
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
from jaxbake.runtime.errors import DiskFull, is_disk_full, runtime_trouble
from jaxbake.runtime.model import Job, Runtime
from jaxbake.sources.git import GitSource, archive_of
from jaxbake.spec.paths import PYTHON

Built = dict[str, list[Wheel]]  # "main" or "torch" -> its new wheels

_BUILT = TypeAdapter(Built)
_SCRIPT = [PYTHON, "-I", "-B", "/build/fetch/build_sources.py"]
_FIND_COMPILER = Job(
    "looking for a compiler", ["/bin/sh", "-c", "command -v gcc && command -v g++"]
)
_TOOL_MISSING, _BUILD_FAILED = 71, 72  # the script's exit statuses
_SECONDS = 12 * 3600  # flash-attn takes hours on a few cores
_DOING = "building from source"


def source_builds(lock: Lock) -> list[SourceBuild]:
    return [build for environment in lock.environments for build in environment.from_source]


def needs_compiler(lock: Lock) -> bool:
    return any(build.compiles for build in source_builds(lock))


def git_archives(lock: Lock, cell: Cell) -> dict[str, Path]:
    """File name -> each locked commit as a tar. The addresses are the project's own."""
    commits = {build.name: build.commit for build in source_builds(lock) if build.commit}
    pins = read_project(cell).on(lock.python.version, lock.platform).pins if commits else ()
    return {f"{commit}.tar": _archive(name, commit, pins) for name, commit in commits.items()}


def _archive(name: str, commit: str, pins: tuple[Pin, ...]) -> Path:
    named = [pin.git for pin in pins if pin.git and pin.name == name]
    # Of the repositories that the project gives without a name, it is the one with that commit.
    repositories = named or [pin.git for pin in pins if pin.git and pin.is_unnamed]
    if not repositories:
        raise BadInput(
            f"The project names no repository for {name}.", "Run `jaxbake lock --upgrade`."
        )
    for each in repositories[:-1]:
        with suppress(JaxbakeError):
            return archive_of(GitSource(each.url, commit))[1]
    return archive_of(GitSource(repositories[-1].url, commit))[1]


def source_failure(status: int | None, output: str) -> JaxbakeError | None:
    """The error for a failed run of images/fetch/build_sources.py, if it is of a known kind."""
    if is_disk_full(output):
        return DiskFull(_DOING)
    if status == _TOOL_MISSING:
        return OutsideTrouble(
            output.strip(), "Use a base with gcc and g++, or let containers reach its mirror."
        )
    if status == _BUILD_FAILED:
        return CheckFailed(
            output.strip(),
            "Put what its build lacks in `packages` or `apt`; CUDA code needs `flavor: devel`. "
            "A build cannot download. Or put a wheel of it in a `find_links` folder.",
        )
    return None


class SourceWheels:
    """Both methods return the lock with a wheel for each of its sources."""

    def __init__(self, inputs: BuildInputs, system: Image) -> None:
        self.cell, self.lock, files = inputs.cell, inputs.lock, inputs.files
        self.script = {
            **{
                f"/build/fetch/{n}": files[f"fetch/{n}"]
                for n in ("build_sources.py", "locked_pip.py")
            },
            **{
                f"/build/cell/{n}": files[f"{self.lock.id}/{n}"]
                for n in ("lock.json", "variables.json")
            },
        }
        decisive = [system.diff_ids, {name: text.decode() for name, text in self.script.items()}]
        self.key = hashlib.sha256(canonical_json(decisive)).hexdigest()
        self.memo = cache_dir() / "metadata" / "built-v1" / self.key

    def cached(self) -> Lock | None:
        try:
            built = _BUILT.validate_json(read_record(self.memo))
        except (OSError, ValueError):
            return None
        return None if missing_files(chain(*built.values())) else self._with(built)

    def build(self, runtime: Runtime, stack: Image, progress: Progress) -> Lock:
        """`stack` lacks only these wheels."""
        needed = [file for build in source_builds(self.lock) for file in build.files]
        download(missing_files(needed), self.cell, progress)
        given = {file.file: cached_path(file) for file in needed} | git_archives(
            self.lock, self.cell
        )
        files: Files = {
            **self.script,
            **{f"/build/cell/downloads/{n}": p for n, p in given.items()},
        }
        if needs_compiler(self.lock) and runtime.run(stack, _FIND_COMPILER).status != 0:
            with progress.step("Installing a compiler, which will not ship"):
                stack = install_packages(runtime, stack, ["build-essential"])
        names = ", ".join(build.name for build in source_builds(self.lock))
        with progress.step(f"Building {names} from source"), scratch_dir() as folder:
            outputs = {"/build/built": folder / "built.tar"}
            job = Job(_DOING, _SCRIPT, _SECONDS, user="0", files=files, outputs=outputs)
            if (outcome := runtime.run(stack, job)).status != 0:
                said = "\n".join(outcome.output.splitlines()[-40:])
                raise source_failure(outcome.status, said) or runtime_trouble(_DOING, said)
            built = _store_wheels(folder / "built.tar", folder / "wheel")
        write_atomically(self.memo, _BUILT.dump_json(built))
        return self._with(built)

    def _with(self, built: Built) -> Lock:
        changed = {}
        for name, wheels in built.items():
            environment: Environment = getattr(self.lock, name)
            changed[name] = environment.model_copy(
                update={"wheels": (*environment.wheels, *wheels)}
            )
        return self.lock.model_copy(update=changed)


def _store_wheels(tar: Path, spool: Path) -> Built:
    built: Built = {}
    with tarfile.open(tar) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            _, environment, name = member.name.split("/")
            with spool.open("wb") as file:
                shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
            built.setdefault(environment, []).append(_stored(name, spool))
    return built


def _stored(file: str, path: Path) -> Wheel:
    name, version, *_ = parse_wheel_filename(file)
    size, sha256 = path.stat().st_size, sha256_of(path)
    wheel = Wheel(name=name, version=str(version), file=file, sha256=sha256, size=size)
    admit(path, cached_path(wheel))
    return wheel

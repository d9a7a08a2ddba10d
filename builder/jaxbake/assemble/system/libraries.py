"""With `libraries: system`: what the base really holds, judged before anything large moves."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ValidationError

from jaxbake.assemble.conda import write_python_tar
from jaxbake.assemble.dockerfile_engine import build_system_stage
from jaxbake.assemble.downloads import download, missing_files
from jaxbake.assemble.inputs import BuildInputs
from jaxbake.assemble.system.stage import system_image
from jaxbake.cache.leases import scratch_dir
from jaxbake.compat import Finding
from jaxbake.compat.verdict import errors_in
from jaxbake.compat.versions import minor_of, numbers
from jaxbake.errors import CheckFailed
from jaxbake.lock.model import Lock
from jaxbake.lock.verdict import envelope_of, judge_lock
from jaxbake.matrix import Cell, specifier
from jaxbake.oci.image import Image
from jaxbake.progress import Progress
from jaxbake.runtime.model import Job, Runtime
from jaxbake.spec.environment import image_environment
from jaxbake.spec.paths import PYTHON

_PROBE = Path(__file__).with_name("probe_libraries.py")
_WHEELS = "use `libraries: wheels`"


class BaseLibraries(BaseModel, frozen=True):
    versions: dict[str, dict[str, str]]  # family -> the ending of its soname -> version, or ""
    broken: list[str] = []  # found, but they do not load
    absent: list[str] = []  # of ptxas and libdevice

    def version(self, family: str, like: str) -> str | None:
        """Of the copy that has the same major as `like`, else of the newest."""
        found = [version or ending for ending, version in self.versions[family].items()]
        same = (version for version in found if numbers(version)[0] == numbers(like)[0])
        return next(same, found[0] if found else None)


def check_system_libraries(runtime: Runtime, inputs: BuildInputs, progress: Progress) -> None:
    cell, lock, base = inputs.cell, inputs.lock, inputs.base
    download(missing_files(lock.python.packages), cell, progress)
    with scratch_dir() as folder:
        with progress.step(f"Reading the CUDA libraries of {base.name}"):
            write_python_tar(lock, folder / "python.tar")
            held = _read(runtime, base.image, lock, folder / "python.tar")
        if lock.apt and any(objections(cell, lock, held)):  # `apt` may bring what is amiss
            stage = build_system_stage if inputs.system_steps is None else system_image
            system = stage(runtime, inputs, progress)
            held = _read(runtime, system, lock, folder / "python.tar")
    if found := list(objections(cell, lock, held)):
        causes = "".join(f"\n  {cause}" for cause, _ in found)
        fixes = "\n".join(dict.fromkeys(fix for _, fix in found))
        raise CheckFailed(f"{base.name} cannot provide this cell's libraries:{causes}", fixes)
    cudnn = held.version("cudnn", lock.cudnn) or lock.cudnn
    progress.note(f"The base holds CUDA {held.version('cudart', lock.cuda)} and cuDNN {cudnn}.")
    for warning in set(_judged(cell, lock, cudnn)) - set(judge_lock(cell, lock)):
        progress.warn(f"[{warning.rule}] {warning.message}")


def objections(cell: Cell, lock: Lock, held: BaseLibraries) -> Iterator[tuple[str, str]]:
    """Causes, each with its way out."""
    if lacking := [f"lib{family}" for family, found in held.versions.items() if not found]:
        why = f" ({'; '.join(held.broken)})" if held.broken else ""
        yield (
            f"Its loader finds no {', '.join(lacking)}{why}.",
            f"Name a base that has them in /usr/local/cuda or known to ldconfig, or {_WHEELS}.",
        )
    if held.absent:
        yield (
            f"It has no /usr/local/cuda/{' and no '.join(held.absent)}, which XLA compiles with.",
            f"Name a base with the CUDA compiler, such as a `-devel-` tag, or {_WHEELS}.",
        )
    cuda, cudnn = held.version("cudart", lock.cuda), held.version("cudnn", lock.cudnn)
    if cuda and _release(cuda, lock.cuda, held) != lock.cuda:
        yield (
            f"It holds CUDA {minor_of(cuda)}, and the entry says {lock.cuda}.",
            f'Set `cuda: "{minor_of(cuda)}"`, or name another base.',
        )
    elif cudnn:
        yield from _against_cudnn(cell, lock, cudnn)


def _release(cuda: str, asked: str, held: BaseLibraries) -> str:
    """All of CUDA 11 shares one soname, so a file that has only that name may be any of them."""
    is_mute = held.versions["cudart"].get(cuda) == "" and numbers(cuda)[0] == numbers(asked)[0]
    return asked if is_mute and cuda == "11.0" else minor_of(cuda)


def _against_cudnn(cell: Cell, lock: Lock, cudnn: str) -> Iterator[tuple[str, str]]:
    fix = (
        f'Name another base, or set `cudnn: "{minor_of(cudnn)}"`: '
        "`jaxbake plan` then finds a JAX that fits it, or says why none does."
    )
    # A library tells three parts of its version, and a wheel or an entry may give four.
    is_asked = specifier(cell.cudnn).contains(cudnn) or cell.cudnn.startswith(f"{cudnn}.")
    if errors := errors_in(_judged(cell, lock, cudnn)):
        yield from ((f"It holds cuDNN {cudnn}. [{e.rule}] {e.message}", fix) for e in errors)
    elif not is_asked:
        yield f"It holds cuDNN {cudnn}, and the entry says {cell.cudnn}.", fix
    else:
        real = envelope_of(cell, cudnn, lock.python.version, lock.environments)
        if lost := set(lock.envelope.compute_capabilities) - set(real.compute_capabilities):
            listed = ", ".join(sorted(lost, key=numbers))
            yield (
                f"Its cuDNN {cudnn} lacks compute capability {listed}, which the lock claims.",
                fix,
            )


def _judged(cell: Cell, lock: Lock, cudnn: str) -> tuple[Finding, ...]:
    return judge_lock(cell, lock.model_copy(update={"cudnn": cudnn}))


def _read(runtime: Runtime, image: Image, lock: Lock, python_tar: Path) -> BaseLibraries:
    job = Job(
        "reading the base's libraries",
        [PYTHON, "-I", "-S", "-c", _PROBE.read_text()],
        environment={"LD_LIBRARY_PATH": image_environment(lock)["LD_LIBRARY_PATH"]},
        archive=python_tar,
    )
    outcome = runtime.run(image, job)
    try:
        return BaseLibraries.model_validate_json(outcome.stdout)
    except ValidationError:
        raise CheckFailed(
            f"The base's CUDA libraries could not be read: {outcome.stderr.strip()[-400:]}",
            f"Name a base whose CUDA and cuDNN load, or {_WHEELS}.",
        ) from None

"""The host's NVIDIA driver, as files to bind into a container."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jaxbake.errors import OutsideTrouble
from jaxbake.runtime.local.rootless.cdi import REGENERATE, Spec, find_spec

# Where NVIDIA's images and ours look for a driver. The image's loader cache knows nothing of it.
_FOLDER = "/usr/local/nvidia/lib64"
_LIBCUDA = "libcuda.so.1"
_LIBRARY = re.compile(r"lib(cuda|cudadebugger|dxcore|nvidia-[\w-]+)\.so[.\d]*")
_CONTROLS = ("/dev/nvidiactl", "/dev/dxg")  # the last is WSL's
# On WSL, NixOS, GKE and in Apptainer, where the host's loader cache may not have it.
_OTHER_FOLDERS = ("/usr/lib/wsl/lib", "/run/opengl-driver/lib", _FOLDER, "/.singularity.d/libs")
_WSL_STORE = Path("/usr/lib/wsl/drivers")  # WSL's libcuda loads the real one from there
_ALLOTTED = "CUDA_VISIBLE_DEVICES"  # how a scheduler says which GPUs are this job's
_START = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).cuInit(0))"
_NO_DEVICE, _SECONDS = "100", 120


@dataclass(frozen=True)
class Driver:
    mounts: Mapping[str, Path]  # a path in the container -> the host's
    environment: Mapping[str, str]

    def environment_for(self, given: Mapping[str, str], folder: str = _FOLDER) -> dict[str, str]:
        folders = [*filter(None, given.get("LD_LIBRARY_PATH", "").split(":")), folder]
        return {**self.environment, **given, "LD_LIBRARY_PATH": ":".join(dict.fromkeys(folders))}


def find_driver() -> Driver | None:
    """None means no GPU. A driver that is there but broken raises."""
    found = find_spec()
    return _from_spec(*found) if found else _from_host()


def is_known_to_loader() -> bool:
    return f"\t{_LIBCUDA} " in _ldconfig("-p")


def _from_spec(file: Path, spec: Spec) -> Driver | None:
    sources = spec.mounts.values()
    _check_present(file, (it for it in sources if not it.is_relative_to("/dev")))
    folders = [source for source in sources if (source / _LIBCUDA).exists()]
    libraries = _by_loaded_name([*sources, *(it for each in folders for it in each.iterdir())])
    if _LIBCUDA not in libraries:
        raise _broken(f"{file} mounts no {_LIBCUDA}", REGENERATE)
    if not _starts(libraries[_LIBCUDA], spec.environment):
        return None
    _check_present(file, sources)
    return _driver(spec.mounts, libraries, spec.environment)


def _from_host() -> Driver | None:
    if not (control := next((it for it in _CONTROLS if Path(it).exists()), None)):
        return None
    if (libcuda := _find_libcuda()) is None:
        if control != _CONTROLS[0]:  # WSL has it for any maker's GPU
            return None
        raise _broken(f"{control} is there, but no {_LIBCUDA}", "Install the driver's libraries")
    if not _starts(libcuda, {}):  # which also makes /dev/nvidia-uvm, as no container could
        return None
    # Debian links to a folder of the driver's own.
    files = [file for it in (libcuda, libcuda.resolve()) for file in it.parent.glob("lib*.so*")]
    mounts = {str(it): it for it in [*Path("/dev").glob("nvidia*"), Path(control), _WSL_STORE]}
    if smi := shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=libcuda.parent):
        mounts["/usr/bin/nvidia-smi"] = Path(smi)
    present = {target: source for target, source in mounts.items() if source.exists()}
    return _driver(present, {it.name: it for it in filter(_is_library, files)}, {})


def _driver(
    mounts: Mapping[str, Path], libraries: Mapping[str, Path], environment: Mapping[str, str]
) -> Driver:
    linkable = {"libcuda.so": libraries[_LIBCUDA], **libraries}  # Triton links to this name
    placed = {**mounts, **{f"{_FOLDER}/{name}": file for name, file in linkable.items()}}
    allotted = {_ALLOTTED: os.environ[_ALLOTTED]} if _ALLOTTED in os.environ else {}
    resolved = {target: source.resolve() for target, source in sorted(placed.items())}
    return Driver(resolved, {**environment, **allotted})


def _find_libcuda() -> Path | None:
    cached = re.findall(rf"\s{re.escape(_LIBCUDA)} .*=> (.*)", _ldconfig("-p"))
    folders = [*_OTHER_FOLDERS, *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    files = [*map(Path, cached), *(Path(it, _LIBCUDA) for it in folders if it.startswith("/"))]
    return next((file for file in files if _is_library(file) and "stubs" not in file.parts), None)


def _by_loaded_name(files: Iterable[Path]) -> dict[str, Path]:
    """A spec mounts libcuda.so.550.54.15, and leaves the link from its soname to a hook."""
    libraries = {file.name: file for file in filter(_is_library, files)}
    folders = {str(file.parent) for file in libraries.values()}
    links = re.findall(r"\t(\S+) -> (\S+)", _ldconfig("-n", "-X", "-v", *folders))
    return {soname: libraries[name] for soname, name in links if name in libraries} | libraries


def _is_library(file: Path) -> bool:
    if _LIBRARY.fullmatch(file.name):
        with suppress(OSError), file.open("rb") as opened:
            return opened.read(5) == b"\x7fELF\x02"  # hosts have 32-bit ones too
    return False


def _ldconfig(*options: str) -> str:
    if not (program := shutil.which("ldconfig") or shutil.which("/sbin/ldconfig")):
        return ""
    listed = subprocess.run([program, *options], capture_output=True, check=False)
    return os.fsdecode(listed.stdout)


def _starts(libcuda: Path, variables: Mapping[str, str]) -> bool:
    """Whether it has a GPU for this user."""
    command = [sys.executable, "-I", "-S", "-c", _START, str(libcuda)]
    environment = {**os.environ, **variables}
    try:
        tried = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise _broken(f"{libcuda} does not answer within {_SECONDS} s") from None
    if tried.returncode:
        said = tried.stderr.strip().rpartition("\n")[2] or "it crashed"
        raise _broken(f"{libcuda} cannot start: {said}")
    if (code := tried.stdout.split()[-1]) not in ("0", _NO_DEVICE):
        raise _broken(f"cuInit of {libcuda} fails with error {code}")
    return code == "0"


def _check_present(spec: Path, sources: Iterable[Path]) -> None:
    if missing := next((source for source in sources if not source.exists()), None):
        raise _broken(f"{spec} names {missing}, which is gone", REGENERATE)


def _broken(fault: str, remedy: str = "Check `nvidia-smi`") -> OutsideTrouble:
    return OutsideTrouble(
        f"This machine is set up for GPUs but cannot hand one over: {fault}.",
        f"{remedy}, or pass --no-gpu to run only the checks that need none.",
    )

"""The C compiler and linker: Clang and LLD as they come in Zig's wheel."""

import platform as host
import shutil
import subprocess
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import ZipFile

from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.cache.leases import hold_cache, scratch_dir
from jaxbake.compat import cuda_versions
from jaxbake.errors import JaxbakeError
from jaxbake.files import replacing
from jaxbake.leftovers import owned_children
from jaxbake.lock.model import Wheel
from jaxbake.matrix import Cell
from jaxbake.platforms import Platform
from jaxbake.progress import Progress
from jaxbake.verify.simulator.model import CannotSimulate

ZIG = "0.14.1"
# The host, as Python names it -> the wheel's platform tag, SHA-256 and size.
WHEELS = {
    ("Linux", "x86_64"): (
        "manylinux_2_12_x86_64.manylinux2010_x86_64.musllinux_1_1_x86_64",
        "6eb9d4d759b292c83810dbee2e9e8e3fbfbf01d864e6e9811bae711fd74e1c2f",
        83184072,
    ),
    ("Linux", "aarch64"): (
        "manylinux_2_17_aarch64.manylinux2014_aarch64.musllinux_1_1_aarch64",
        "7994b27f3cbfcedea43f9b7552e38b45857bdf0e9a45065474092dd74e7048cf",
        80233732,
    ),
    ("Darwin", "x86_64"): (
        "macosx_12_0_x86_64",
        "7b880229c41e822c0388318de89dffe034a146ce44a7342b7e74b167329a67b9",
        86646805,
    ),
    ("Darwin", "arm64"): (
        "macosx_12_0_arm64",
        "eae7d46746b8e80a4d1a8369b09f7a6aace973ee39207b1b63cfb6bb086e84dc",
        82418439,
    ),
}
# With no header and no libc to link against, a library asks for no version of glibc.
_COMPILE = ("-c", "-std=gnu17", "-fPIC", "-ffreestanding", "-nostdinc", "-fno-stack-protector")
_WARNINGS = ("-Wall", "-Werror")
_LINK = ("-shared", "-Bsymbolic", "--eh-frame-hdr", "--undefined-version")
FLAGS = (*_COMPILE, *_WARNINGS, *_LINK)

_unpacking = threading.Lock()


def compile_library(
    files: Mapping[str, str], soname: str, platform: Platform, progress: Progress
) -> bytes:
    """A shared library from the .c files among these. A .map file is its version script."""
    try:
        zig = _zig(progress)
        with scratch_dir() as folder:
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8")
            sources = [name for name in files if name.endswith(".c")]
            target = f"--target={platform.machine}-linux-gnu"
            _run([zig, "clang", target, *_COMPILE, *_WARNINGS, *sources], folder)
            scripts = [f"--version-script={name}" for name in files if name.endswith(".map")]
            objects = [f"{Path(name).stem}.o" for name in sources]
            _run(
                [zig, "ld.lld", *_LINK, *scripts, "-soname", soname, "-o", "out", *objects], folder
            )
            return (folder / "out").read_bytes()
    except OSError as error:
        raise CannotSimulate(f"its compiler cannot run from jaxbake's cache: {error}") from None


def _run(command: Sequence[str | Path], folder: Path) -> None:
    # Clang reads CPATH and its kin, which are meant for the host's own compiler.
    with owned_children() as env:
        done = subprocess.run(
            command, cwd=folder, env=env, capture_output=True, text=True, check=False
        )
    if done.returncode:
        said = done.stderr.strip()[-600:] or f"status {done.returncode}"
        raise CannotSimulate(f"the simulator did not compile: {said}")


def _zig(progress: Progress) -> Path:
    """Only the program is unpacked, and it lasts as long as this process."""
    program = hold_cache() / "zig"
    with _unpacking:
        if not program.exists():
            with ZipFile(_fetched_wheel(progress)) as wheel, replacing(program) as unpacked:
                with wheel.open("ziglang/zig") as source, unpacked.open("wb") as target:
                    shutil.copyfileobj(source, target)
                unpacked.chmod(0o755)
    return program


def wheel_for(system: str, machine: str) -> tuple[Wheel, Cell]:
    """With a cell that has no sources of its own, which leaves those of the user's settings."""
    if (system, machine) not in WHEELS:
        raise CannotSimulate(f"jaxbake knows no compiler for {system} on {machine}")
    tag, sha256, size = WHEELS[system, machine]
    file = f"ziglang-{ZIG}-py3-none-{tag}.whl"
    here = Platform(f"{system}-{machine}", machine, "", "linux" if system == "Linux" else "macosx")
    wheel = Wheel(name="ziglang", version=ZIG, file=file, sha256=sha256, size=size)
    return wheel, Cell(cuda_versions()[0], platform=here)


def _fetched_wheel(progress: Progress) -> Path:
    wheel, cell = wheel_for(host.system(), host.machine())
    try:
        download(missing_files([wheel]), cell, progress)
    except JaxbakeError as error:
        raise CannotSimulate(
            f"its compiler, ziglang {ZIG}, could not be fetched from your index. {error.cause}"
        ) from None
    return cached_path(wheel)

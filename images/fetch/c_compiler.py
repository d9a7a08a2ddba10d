"""Cut conda-forge's GCC down to what builds Triton's modules: C, for shared libraries.

Both engines use `is_left_out` and `empty_header`. As a program it applies them.
"""

import platform
import re
import shutil
from pathlib import Path

PREFIX = "/opt/cc"

_SYSROOT = r"[^/]+-conda-linux-gnu/sysroot"
_LEFT_OUT = (
    r"share",
    r"libexec/gcc/[^/]+/[^/]+/(cc1obj|cc1objplus|lto1|plugin|install-tools)",
    r"lib/gcc/[^/]+/[^/]+/(plugin|install-tools)",
    r".*/lib([alt]|hwa|ub)san[^/]*",
    # GCC gives its `lib` as RPATH to all that it links, and a process must not take these there.
    r".*/lib(stdc\+\+|gomp|quadmath|itm|atomic)\.[^/]*",
    r"(bin|[^/]+-conda-linux-gnu/bin)/[^/]*(gcov|gprof|objdump|readelf|lto-dump)[^/]*",
    rf"{_SYSROOT}/(s?bin|var|usr/(s?bin|libexec|share))",
    rf"{_SYSROOT}/(usr/)?lib(64)?/(locale|gconv|audit|libc\.a|libm\.a)",
)
_PATTERN = re.compile(rf"{PREFIX}/({'|'.join(_LEFT_OUT)})(/.*)?")


def is_left_out(path: str) -> bool:
    return bool(_PATTERN.fullmatch(path))


def empty_header(machine: str) -> str:
    """Python 3.8's Python.h includes it and uses nothing of it. conda-forge's sysroot has none."""
    return f"{PREFIX}/{machine}-conda-linux-gnu/sysroot/usr/include/crypt.h"


def main() -> None:
    for path in sorted(Path(PREFIX).rglob("*"), reverse=True):
        if is_left_out(str(path)):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    Path(empty_header(platform.machine())).touch()


if __name__ == "__main__":
    main()

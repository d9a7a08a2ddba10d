"""The version of a package that takes it from git's tags, which the image does not get."""

import re
import subprocess
from pathlib import Path

from packaging.version import InvalidVersion, Version

# setuptools-scm reads the first, also for hatch-vcs, flit-scm and scikit-build-core.
_VARIABLES = (
    *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "PBR_VERSION"),
    *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
)
_ASKS_GIT = re.compile(r"[-_\"']scm\b|hatch[-_]vcs|dynamic[-_]versioning|\bpbr\b")
_RECORDS = ("PKG-INFO", ".git_archival.txt")


def version_variables(root: Path, settings: str) -> dict[str, str]:
    """`settings` is the text of the package's build files."""
    if not _ASKS_GIT.search(settings):
        return {}
    if (version := _described(root)) is None:
        has_own = re.search("fallback[-_]version", settings) or any(map(_is_record, _files(root)))
        version = None if has_own else "0.0.0"
    return dict.fromkeys(_VARIABLES, version) if version else {}


def _files(root: Path) -> list[Path]:
    return [root / name for name in _RECORDS if (root / name).is_file()]


def _is_record(file: Path) -> bool:
    """Only `git archive` fills in its file."""
    with file.open("rb") as text:
        return b"$Format" not in text.read(1000)


def _described(root: Path) -> str | None:
    """As setuptools-scm spells it, but an edit that is not committed changes nothing."""
    command = ["git", "-C", str(root), "describe", "--tags", "--long", "--match", "*[0-9]*"]
    try:
        said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    except OSError:
        return None
    found = re.fullmatch(r"(?:[\w/-]+[-/])??[vV]?(\d[^+]*)(?:\+.*)?-(\d+)-(g\w+)\n", said)
    try:
        tagged = Version(found[1] if found else "")
    except InvalidVersion:
        return None
    assert found
    if found[2] == "0":
        return str(tagged)
    following = re.sub(r"\d+$", lambda last: str(int(last[0]) + 1), str(tagged))
    coming = str(tagged).partition(".dev")[0] if tagged.is_devrelease else following
    return f"{coming}.dev{found[2]}+{found[3]}"

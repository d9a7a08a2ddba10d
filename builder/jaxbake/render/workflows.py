"""A project's .github/: its text, and writing it for the first time or again."""

import itertools
import json
import re
from collections.abc import Mapping
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.files import write_atomically
from jaxbake.limits import WORKFLOW, read_limited
from jaxbake.matrix import load_matrix
from jaxbake.places import shipped_dir
from jaxbake.text import as_text

ACTION_FOLDER = ".github/actions/jaxbake"
ACTION = f"{ACTION_FOLDER}/action.yaml"
LOGIN_ACTION = ".github/actions/jaxbake-login/action.yaml"
_RELEASE = ".github/workflows/images-release.yaml"

_OIDC = re.compile(r"(?m)^ *id-token: *write\b.*\n")
_SUBMODULES = re.compile(r"(?m)^ *submodules: *recursive\b.*\n")
_REQUIREMENT = re.compile(r"(?m)^ *REQUIREMENT:.*\n")
_BY_NAME = re.compile(r"""(?mi)^ *REQUIREMENT: *["']?jaxbake *([=<>~!"'#]|$)""")


def workflow_files(
    matrix_name: str, requirement: str, oidc: bool = False, submodules: bool = False
) -> dict[str, str]:
    """Path -> text. With `oidc`, the jobs that log in may ask GitHub for an identity token."""
    folder = shipped_dir() / "templates/github"
    files = {
        f".github/{file.relative_to(folder).as_posix()}": file.read_text()
        .replace("@MATRIX@", json.dumps(matrix_name))
        .replace("@REQUIREMENT@", json.dumps(requirement))
        for file in sorted(folder.rglob("*.yaml"))
    }
    for is_wanted, lines in ((oidc, _OIDC), (submodules, _SUBMODULES)):
        if not is_wanted:
            files = {name: lines.sub("", text) for name, text in files.items()}
    return files


def needs_submodules(matrix_file: Path) -> bool:
    """Only then are they checked out, since CI may have no access to another repository."""
    if not (matrix_file.parent / ".gitmodules").is_file():
        return False
    try:
        return any(cell.source or cell.project for cell in load_matrix(matrix_file).cells)
    except BadInput:  # `lock --check` reports it
        return False


def uses_oidc(project: Path) -> bool:
    return bool(_OIDC.search(_text(project / _RELEASE)))


def installs_another(project: Path, requirement: str) -> bool:
    """Whether the project has the action already, with some other requirement."""
    return (project / ACTION).exists() and requirement not in _text(project / ACTION)


def bare_name_warning(project: Path) -> str | None:
    """The first release wrote `jaxbake==0.1.0` into the action."""
    if not _BY_NAME.search(_text(project / ACTION)):
        return None
    return (
        f"warning: {project / ACTION} installs `jaxbake` by name from an index, where it is not "
        "published. Whoever takes that name would run code beside your registry's login.\n"
        "Run `jaxbake init --update-ci`, and commit .github/."
    )


def write_workflows(
    project: Path, texts: Mapping[str, str], for_install: Mapping[str, bytes], again: bool
) -> dict[str, str | None]:
    """Write what is missing, and with `again` what differs. The login action is the user's.

    Returns each name written, with the name under which its earlier text is kept, if it is.
    """
    written: dict[str, str | None] = {}
    # A wheel goes with the hash in the action, so whatever has its name gives way.
    for name, content in for_install.items():
        path = project / name
        is_stale = path.suffix == ".whl" and not _holds(path, content)
        if is_stale or not path.exists():
            write_atomically(path, content)
            written[name] = None
    for name, text in texts.items():
        path, backup = project / name, None
        if path.exists():
            old = _text(path)
            if not again or name == LOGIN_ACTION or old == text:
                continue
            if _without_settings(old) != _without_settings(text):
                backup = _back_up(project, name)
        write_atomically(path, text.encode())
        written[name] = backup
    for wheel in project.glob(f"{ACTION_FOLDER}/jaxbake-*.whl") if again else ():
        if f"{ACTION_FOLDER}/{wheel.name}" not in for_install:
            wheel.unlink()
    return written


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _without_settings(text: str) -> str:
    return _SUBMODULES.sub("", _OIDC.sub("", _REQUIREMENT.sub("", text)))


def _back_up(project: Path, name: str) -> str:
    """Under a new name, with an ending that GitHub does not run."""
    names = (f"{name}.orig{number or ''}" for number in itertools.count())
    backup = next(each for each in names if not (project / each).exists())
    write_atomically(project / backup, (project / name).read_bytes())
    return backup


def _text(path: Path) -> str:
    return as_text(read_limited(path, WORKFLOW)) if path.is_file() else ""

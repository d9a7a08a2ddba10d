"""What a project's CI installs as jaxbake: a hashed wheel or a commit, and never a name."""

import hashlib
import re
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from jaxbake.errors import BadInput
from jaxbake.limits import OWN_WHEEL, read_limited
from jaxbake.places import expanded, shipped_dir
from jaxbake.render.own_wheel import holds_own_code, own_wheel
from jaxbake.render.workflows import ACTION_FOLDER
from jaxbake.text import quoted

SOURCES = "a wheel file, https://HOST/FILE.whl#sha256=HASH or git+https://HOST/PATH@COMMIT"

_WHEEL = r"jaxbake-[\w.+!]+(-\d\w*)?-py3-none-any\.whl"
# With no login and no query, either of which may be a secret.
_PLACE = r"https://[\w.-]+(:\d+)?/[\w.~%+/-]*"
_PINNED_URL = re.compile(
    rf"git\+{_PLACE}@([0-9a-f]{{40}}|[0-9a-f]{{64}})(#subdirectory=[\w./-]+)?"
    rf"|{_PLACE}\.whl#sha256=[0-9a-f]{{64}}",
    re.ASCII,
)
# These outrank the project's own rules, which may ignore wheels, send them to LFS or change bytes.
_GIT_RULES = {".gitignore": b"!*.whl\n", ".gitattributes": b"*.whl binary !filter\n"}


@dataclass(frozen=True)
class Install:
    """A line of a requirements file, and the files of the project that it needs."""

    requirement: str
    files: dict[str, bytes] = field(default_factory=dict)


def own_install(project: Path) -> Install:
    """The jaxbake that is running. Raises UnknownOrigin if that cannot be packed."""
    if project.resolve() == shipped_dir():
        return Install(".")  # the project is the clone itself
    return _kept_wheel(*own_wheel())


def given_install(source: str) -> Install:
    """One of SOURCES. A file is held to the running jaxbake; a URL is taken on the user's word."""
    if _PINNED_URL.fullmatch(source):
        return Install(f"jaxbake @ {source}")
    wheel = expanded(source)
    if "://" in source or not re.fullmatch(_WHEEL, wheel.name, re.ASCII):
        raise BadInput(
            f"{quoted(source)} does not name one jaxbake that a runner gets without a login.",
            f"Give {SOURCES}, with the whole hash. From a private place, download the wheel first.",
        )
    try:
        content = read_limited(wheel, OWN_WHEEL)
        is_own = holds_own_code(content)
    except (OSError, zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError) as error:
        raise BadInput(
            f"The wheel {wheel} cannot be read: {getattr(error, 'strerror', None) or error}.",
            "Check its path, or download it again.",
        ) from None
    if not is_own:
        raise BadInput(
            f"{wheel} holds another jaxbake than the one that is running.",
            "Give this one's wheel, or install that one and run its `jaxbake init`.",
        )
    return _kept_wheel(wheel.name, content)


def _kept_wheel(name: str, content: bytes) -> Install:
    return Install(
        f"./{ACTION_FOLDER}/{name} --hash=sha256:{hashlib.sha256(content).hexdigest()}",
        {f"{ACTION_FOLDER}/{file}": it for file, it in ({name: content} | _GIT_RULES).items()},
    )

"""Free text by kind. Each kind admits only what cannot act as an option, command or instruction."""

import re
from datetime import date
from urllib.parse import parse_qsl, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from jaxbake.errors import BadValue
from jaxbake.redaction import SECRET_PARAMETER
from jaxbake.text import quoted

_REQUIREMENT_FILES = (".txt", ".in")
_ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PLAIN_REQUIREMENT = re.compile(
    r"""[\w .,<>=!~*+\[\]()-]+(;([\w .<>=!~()]|'[\w .*+-]*'|"[\w .*+-]*")+)?""", re.ASCII
)
# The sources package fills these in, so the file names a secret without holding it.
_LOGIN_FROM_ENVIRONMENT = re.compile(
    r"^(https?://)(?:(?:[\w.%+-]+|\$\{\w+\}):)?\$\{\w+\}@", re.ASCII | re.IGNORECASE
)
_USE_FIND_LINKS = "Name the package here, and put the page or folder of its wheel in `find_links`."


def is_requirements_file(package: str) -> bool:
    """Whether an item of `packages` is a path, not a requirement."""
    return package.lower().endswith(_REQUIREMENT_FILES)


def is_url(source: str) -> bool:
    """Whether an item of `find_links` is a URL, not a folder."""
    return "://" in source


def package(text: str) -> str:
    if text.startswith("-"):
        raise BadValue(
            f"{quoted(text)} is a pip option, not a requirement",
            "Give a requirements file by its path alone, and sources in `indexes` or `find_links`.",
        )
    if re.fullmatch(r"[0-9]+\.[0-9.]*", text):
        raise BadValue(
            f"expected a name, found {quoted(text)}", 'Join it to its package: "flax==0.10.2".'
        )
    if is_requirements_file(text) and not is_url(text):
        return local_path(text)
    if "@" in text or is_url(text) or text.lower().endswith(_ARCHIVES):
        raise BadValue(
            f"{quoted(text)} is an address, and a lock holds no addresses", _USE_FIND_LINKS
        )
    # PEP 508 lets a marker's strings and `===` hold anything.
    if _PLAIN_REQUIREMENT.fullmatch(text) and not re.search(r" -|===", text):
        try:
            return str(Requirement(text))
        except (InvalidRequirement, RecursionError):
            pass
    raise BadValue(
        f"{quoted(text)} is not a requirement",
        'Write one to an item, quoted if it has a comma: [optax, "flax>=0.10,<0.11"]. '
        "A requirements file must end in .txt or .in.",
    )


def apt_package(text: str) -> str:
    # To apt, a final `-` means "remove".
    name = r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]"
    if not re.fullmatch(rf"{name}(:[a-z0-9]+)?(=[0-9]([A-Za-z0-9+.:~-]*[A-Za-z0-9+~])?)?", text):
        raise BadValue(
            f"{quoted(text)} is not the name of an OS package",
            "Write one lower-case name, or name=version, to an item: [git, libgl1].",
        )
    return text


def conda_package(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_][\w.+-]*( ?[\w.*+!<>=~,| ]+)?", text, re.ASCII):
        raise BadValue(
            f"{quoted(text)} is not a conda package",
            'Write one lower-case name to an item, with or without a version: [hmmer, "ffmpeg=7"].',
        )
    return text


def extra_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", text, re.ASCII):
        raise BadValue(
            f"{quoted(text)} is not the name of an extra or a group",
            "Write one name to an item: [cuda12, test].",
        )
    return canonicalize_name(text)


def day(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise BadValue(f"{quoted(text)} is not a date", "Write it as 2024-01-31.") from None


def local_path(text: str) -> str:
    """A file or folder that is only ever read, so it may lie outside the matrix's folder."""
    if is_url(text) or re.search(r"""^[-~]| --?\w|[$`"'\\;|&<>*?]""", text):
        raise BadValue(
            f"{quoted(text)} is not a plain path",
            "Write a path from the matrix's folder, with forward slashes. It cannot start with "
            "`-` or `~`, or hold options, quotes, wildcards, variables or shell operators.",
        )
    return text


def index_url(text: str) -> str:
    not_a_url = BadValue(
        f"{quoted(text)} is not a plain URL",
        "Write it as in https://wheels.example.org/simple, with no spaces or quotes.",
    )
    bare = _LOGIN_FROM_ENVIRONMENT.sub(r"\1", text)
    try:
        url = urlsplit(bare)
        if "@" in url.netloc or any(SECRET_PARAMETER.search(k) for k, _ in parse_qsl(url.query)):
            raise BadValue(
                f"{quoted(text)} holds credentials, and a matrix gets committed",
                "Put them in ~/.netrc, or name an environment variable: "
                "https://user:${INDEX_TOKEN}@wheels.example.org/simple.",
            )
        has_place = url.path if url.scheme == "file" else url.hostname and url.port != 0
    except BadValue:
        raise
    except ValueError:
        raise not_a_url from None
    if not has_place or not re.fullmatch(
        r"(?ai:https?|file)://[A-Za-z0-9._~:/?@&+,=%\[\]-]+", bare
    ):
        raise not_a_url
    return url.scheme + text[len(url.scheme) :]


def link_source(text: str) -> str:
    return index_url(text) if is_url(text) or text.lower().startswith("file:") else local_path(text)


def cell_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]+(?:(?:\.|[_-]+)[A-Za-z0-9]+)*", text):
        raise BadValue(
            f"{quoted(text)} cannot be part of a tag and a folder's name",
            "Use letters and digits, joined by `-`, `_` or a single `.`, as in team-a.",
        )
    if (word := text.lower().rpartition("-")[2]) in ("candidate", "fallback"):
        raise BadValue(
            f"{quoted(text)} ends in `{word}`, which in a tag marks an image that is no release",
            "Choose another name.",
        )
    return text


def os_name(text: str) -> str:
    found = re.fullmatch(r"([a-z]{2,20})[ :_-]?([0-9]{1,4}(?:\.[0-9]{1,2})?)", text.lower())
    if not found:
        raise BadValue(
            f"{quoted(text)} is not an OS with its version",
            "Write it as NVIDIA's tags do, such as ubuntu22.04 or ubuntu24.04.",
        )
    return found[1] + found[2]


def runner_label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9 _.:=/+-]*", text):
        raise BadValue(
            f"{quoted(text)} is not a runner's label",
            "Start with a letter or digit; after that, spaces and `_.:=/+-` are allowed too.",
        )
    return text

"""Finding the login in an address, also where its password is not percent-encoded.

A URL parser ends the login at the first `/`, `?` or `#`, and takes the rest of such a password
for a port or a path.
"""

import re
from collections.abc import Iterator

_PORT = r":\d{1,5}"
_NAME = r"localhost|\[[\da-f:]+\]|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[a-z][\w-]+"
# What is surely a server. After an `@` a name with a port is, too; before one it may be `user:123`.
_SERVER = re.compile(rf"(?:{_NAME})(?:{_PORT})?[.,:;'\")\]]*", re.I | re.ASCII)
_AT_SERVER = re.compile(rf"@(?!sha256:)(?=(?:{_NAME}|[\w.-]+{_PORT})(?![\w@-]))", re.I | re.ASCII)
_AT = re.compile(r"@(?!sha256:)")
_SOUND = re.compile(r"(\[[^]]*\]|[^:\[\]]*)(:\d*)?[.,:;'\")\]]*")
_NEXT_ADDRESS = re.compile(r"\n|[\s,]['\"(]?([\w.-]+=)?[\w+]{3,12}://")
_LONGEST = 4096  # some tokens are a few thousand characters long


def logins_in(text: str, is_setting: bool = False) -> Iterator[tuple[int, int]]:
    """The start and end of each `user:password@`. A setting holds no prose around its address."""
    end = 0
    for scheme in re.finditer("://", text):
        start = scheme.end()
        if start > end and "@" in (rest := text[start : start + _LONGEST]):
            end = start + _login_length(_NEXT_ADDRESS.split(rest, 1)[0], is_setting)
            if end > start:
                yield start, end


def is_misread(url: str) -> bool:
    """Whether a URL parser cannot find the server in `url`, or takes part of the login for it."""
    rest = url.partition("://")[2]
    authority = _authority(rest)
    user, _, server = authority.rpartition("@")
    if not _SOUND.fullmatch(server) or re.search(r"[\[\]]", user):
        return True
    beyond = rest[len(authority) :]
    is_sure = _is_server(authority) and beyond.startswith("/")
    has_other = _AT_SERVER.search(beyond) or (beyond.startswith(("#", "?")) and "@" in beyond)
    return bool(authority and has_other and not is_sure)


def _login_length(rest: str, is_setting: bool) -> int:
    word = re.split(r"\s", rest, maxsplit=1)[0]
    authority = _authority(word)
    user, at, server = authority.rpartition("@")
    is_sure, is_sound = _is_server(authority), bool(_SOUND.fullmatch(server))
    if not authority or (is_sure and ":" not in authority):
        return len(user + at)  # a later `@` is that of a git revision, or part of the path
    is_cut = not is_sound or not (is_sure or "/" in word)
    reach = rest if ":" in authority and (is_cut or is_setting) else word
    ends = [found.end() for found in _AT_SERVER.finditer(reach)]
    if not ends and not is_sure and (":" in user or not is_sound):
        ends = [found.end() for found in _AT.finditer(reach)]
    return max([len(user + at), *ends])


def _authority(rest: str) -> str:
    return re.split("[/?#]", rest, maxsplit=1)[0]


def _is_server(authority: str) -> bool:
    _, at, server = authority.rpartition("@")
    return bool(_SERVER.fullmatch(server) or (at and re.fullmatch(rf"[\w.-]+{_PORT}", server)))

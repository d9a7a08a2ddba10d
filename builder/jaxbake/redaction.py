"""Removing secrets from text. `cli/console.py` does it to all that is printed.

Logins, conda tokens and signed queries are found by their place in an address. The secrets in the
environment, and those that were `remember`ed, are also found alone, as a server may repeat them.
"""

import base64
import json
import os
import re
from urllib.parse import quote, unquote

from jaxbake.logins import logins_in

MASK = "***"
SECRET_PARAMETER = re.compile(r"token|secret|passw|credential|signature|^sig$|key$|^auth", re.I)
_SECRET_VARIABLE = re.compile(r"(?i)(PASSWORD|PASSWD|PASSPHRASE|TOKEN|SECRET|(ACCESS|API)_KEY)$")
_NO_SECRET = re.compile(r"(\*\*\*|([\w.%+-]*:|\$\{\w+\}:)?\$\{\w+\})@")
_CONDA_TOKEN = re.compile(r"(://[^/\s]{1,255}(?:/conda)?)/t/([\w-]{6,})(?=/)")
_QUERY = re.compile(r"(://[^\s?]{1,2048})\?([^\s'\")]+)")
# These could be a level, a name, a tag or a digest, or part of one.
_LIKE_A_RESULT = re.compile(r"[a-z0-9._:/@+-]+")

_logins: set[str] = set()
_secrets: set[str] = set()


def remember(secret: str, user: str | None = None) -> None:
    """Keep `secret` out of all that is printed from now on."""
    forms = {secret, secret.strip(), quote(secret, safe="", errors="surrogateescape")}
    if user is not None:
        forms.add(base64.b64encode(os.fsencode(f"{user}:{secret}")).decode())
    _secrets.update(each for form in forms if _stands_out(form) for each in _as_quoted(form))


def remember_address(setting: str) -> None:
    """Remember the secrets in the addresses that a setting holds."""
    for start, end in logins_in(setting, is_setting=True):
        if _holds_secret(setting, start, end):
            _logins.update(_as_quoted(setting[start:end]))
            user, colon, password = setting[start : end - 1].partition(":")
            remember(password or user)
            remember(unquote(password or user), unquote(user) if colon else None)
    for token in _CONDA_TOKEN.finditer(setting + "/"):
        remember(token[2])


def remember_environment() -> None:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name):
            user = os.environ.get(name.replace("PASSWORD", "USERNAME"))
            remember(value, user if user != value else None)
        elif "@" in value or "/t/" in value:
            remember_address(as_proxy(value) if name.lower().endswith("_proxy") else value)


def as_proxy(setting: str) -> str:
    """A proxy may be given without a scheme."""
    return setting if re.match(r"\w+://", setting) else f"http://{setting}"


def redact(text: str, is_result: bool = False) -> str:
    """A secret that looks like a name or a tag is masked only as a whole word of a message.

    So no password can spoil a result: a document, or a single word such as a JSON field's value.
    """
    if "://" in text:
        for login in sorted(_logins.copy(), key=len, reverse=True):
            text = text.replace(f"://{login}", "://")
        cuts = [at for span in logins_in(text) if _holds_secret(text, *span) for at in span]
        text = "".join(text[a:b] for a, b in zip([0, *cuts[1::2]], [*cuts[::2], None], strict=True))
        text = _QUERY.sub(_without_signed_query, without_conda_token(text))
    is_message = not is_result and " " in text
    present = [
        secret
        for secret in _secrets.copy()
        if secret in text and (is_message or not _LIKE_A_RESULT.fullmatch(secret))
    ]
    for secret in sorted(present, key=len, reverse=True):
        text = _pattern(secret).sub(MASK, text)
    return text


def without_conda_token(text: str) -> str:
    return _CONDA_TOKEN.sub(r"\1", text)


def _holds_secret(text: str, start: int, end: int) -> bool:
    """`ssh://git@` and `${VARIABLE}` hold none, and the user may have to copy them."""
    is_account = text.endswith("ssh://", 0, start) and ":" not in text[start:end]
    return not (is_account or _NO_SECRET.fullmatch(text, start, end))


def _without_signed_query(address: re.Match[str]) -> str:
    names = (pair.partition("=")[0] for pair in address[2].split("&"))
    return address[1] if any(map(SECRET_PARAMETER.search, names)) else address[0]


def _stands_out(secret: str) -> bool:
    """Masking a short word, a version or a tag wherever it occurs would only give it away."""
    shortest = 8 if secret.isalpha() or secret.isdigit() else 6
    is_version = _LIKE_A_RESULT.fullmatch(secret) and re.search(r"\d\.\d", secret)
    return len(secret.strip()) >= shortest and not is_version


def _as_quoted(text: str) -> set[str]:
    return {text, repr(text)[1:-1], json.dumps(text)[1:-1]}


def _pattern(secret: str) -> re.Pattern[str]:
    if _LIKE_A_RESULT.fullmatch(secret):
        return re.compile(rf"(?<![\w./@+-])(?<!sha256:){re.escape(secret)}(?![\w/@+-]|[.:]\w)")
    return re.compile(re.escape(secret))

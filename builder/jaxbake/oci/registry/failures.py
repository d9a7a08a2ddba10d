"""A registry's refusal as a message, with the reason that it gave."""

import json
from collections.abc import Callable
from contextlib import suppress
from http.client import responses

from jaxbake.errors import OutsideTrouble
from jaxbake.net.retry import TRANSIENT_STATUSES, TransientFailure
from jaxbake.oci.registry.transport import Answer, Call, Refused, Withheld

WITHHOLDS = 412  # Harbor's answer for a manifest that is unsigned, unscanned or vulnerable
FINAL_STATUSES = frozenset(range(200, 600)).difference(TRANSIENT_STATUSES)
_LONGEST_REASON = 600  # a longer one is left out whole, since half a secret could not be recognised


def failure_of(
    registry: str, call: Call, answer: Answer, has_login: Callable[[], bool], is_login: bool
) -> OutsideTrouble:
    status = f"{answer.status} {responses.get(answer.status, '')}".strip()
    cause = f"{registry} answered {status} to {call.method} {call.url.path}"
    codes, said = _reason(answer.body)
    said = " ".join("".join(it if it.isprintable() else " " for it in said).split())
    cause += f": {said}" if said else "."
    if answer.status in TRANSIENT_STATUSES or "BLOB_UPLOAD_UNKNOWN" in codes:
        return TransientFailure(cause, "Try again later: what was sent is kept.", answer.headers)
    if answer.status == WITHHOLDS and call.method == "GET" and not is_login:
        return Withheld(
            cause,
            "A policy of the registry forbids reading it. Wait for its scan, or name it by digest "
            "on the machine that pushed it, or use a project without that policy.",
            answer.status,
        )
    way_out = ""
    if answer.status in (401, 403) or is_login:
        state = "Your login does not allow this" if has_login() else "You are not logged in"
        way_out = f"{state}: check the repository's name, and run `docker login {registry}`."
    elif "DIGEST_INVALID" in codes:
        way_out = "A cached layer may be damaged: run `jaxbake cache --check`."
    elif answer.status == 413:
        way_out = "Raise the upload limit of the registry, or of its proxy."
    return Refused(cause, way_out, answer.status)


def _reason(body: bytes) -> tuple[list[object], str]:
    """The codes in an error's body, and its words. A web page has none that help."""
    text = body.decode(errors="replace")
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        document = json.loads(text)
        errors = (document.get("errors") or [document])[:3]
        if words := "; ".join(filter(None, map(_words, errors))):
            return [error.get("code") for error in errors], words
    return [], "" if text.lstrip().startswith("<") or len(text) > _LONGEST_REASON else text


def _words(error: dict[str, object]) -> str:
    """The specification's fields, and those of token services."""
    keys = ("code", "message", "error", "error_description", "detail", "details")
    values = (error[key] for key in keys if error.get(key))
    parts = (value if isinstance(value, str) else json.dumps(value) for value in values)
    return ": ".join(part for part in dict.fromkeys(parts) if len(part) < _LONGEST_REASON)

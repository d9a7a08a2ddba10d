"""A matrix entry as text. It lies outside `matrix`, which is slow to import."""

import json
import re
from collections.abc import Mapping

_YAML_WORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})


def format_entry(entry: Mapping[str, object]) -> str:
    """One line of YAML, without the dash, that any YAML reader takes for the same text."""
    return "{" + ", ".join(f"{key}: {_flow(value)}" for key, value in entry.items()) + "}"


def _flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(it)}" for name, it in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_flow, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", value)
    if is_word and str(value).lower() not in _YAML_WORDS:
        return str(value)
    return json.dumps(value, ensure_ascii=False)

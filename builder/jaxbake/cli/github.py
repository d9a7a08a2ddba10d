"""A step's outputs and job summary in GitHub Actions, for workflows that set JAXBAKE_GITHUB=1."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxbake.errors import writing


def set_output(name: str, value: object) -> None:
    _append("GITHUB_OUTPUT", f"{name}={value if isinstance(value, str) else json.dumps(value)}\n")


def summarize(title: str, *blocks: str) -> None:
    """The blocks are Markdown."""
    _append("GITHUB_STEP_SUMMARY", "\n\n".join([f"### {plain(title)}", *blocks]) + "\n\n")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(plain, heads), ["---"] * len(heads), *(map(plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plain(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(text.split()))


def _append(variable: str, text: str) -> None:
    if os.environ.get("JAXBAKE_GITHUB") == "1" and (path := os.environ.get(variable)):
        with writing(path), Path(path).open("a", encoding="utf-8") as file:
            file.write(text)

"""A step's outputs and job summary in GitHub Actions, for workflows that set JAXBAKE_GITHUB=1."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from jaxbake.cli.console import as_json
from jaxbake.errors import writing
from jaxbake.redaction import redact


def set_output(name: str, value: object) -> None:
    text = redact(value) if isinstance(value, str) else as_json(value)
    _append("GITHUB_OUTPUT", f"{name}={text}\n")


def summarize(title: str, *blocks: str) -> None:
    """The blocks are Markdown."""
    parts = [f"### {plain(title)}", *(redact(block, is_result=True) for block in blocks)]
    _append("GITHUB_STEP_SUMMARY", "\n\n".join(parts) + "\n\n")


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(plain, heads), ["---"] * len(heads), *(map(plain, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plain(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(redact(text).split()))


def _append(variable: str, text: str) -> None:
    if os.environ.get("JAXBAKE_GITHUB") == "1" and (path := os.environ.get(variable)):
        with writing(path), Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)

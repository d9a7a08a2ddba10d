"""YAML's syntax errors, told with the slip that usually causes them."""

import re
from pathlib import Path

import yaml

from jaxbake.errors import BadInput
from jaxbake.matrix.wording import at_line

QUOTE_RANGES = 'A range needs quotes, as in cudnn: ">=9.8,<9.11".'

# The first pattern that the line fits gives the advice.
_SLIPS = (
    (r"^(<{7}|={7}|>{7})", "Resolve the merge conflict."),
    (r"^ *```", "Remove the Markdown fence."),
    (r"^[ -]*\t", "Indent with spaces: YAML does not allow a tab here."),
    (r"[:\[,-] *(>|!=)=? *v?[0-9]", QUOTE_RANGES),
    (r"[\u2018\u2019\u201c\u201d]", "Replace the curly quotes with straight ones."),
    (r"\t", "Replace the tab with spaces."),
    (r"\w\[", 'Inside brackets, quote a requirement that has extras, as in ["flax[all]"].'),
    (r"^[ -]*\w+:\S", "Put a space after the colon."),
    (r"^ *-\w", "Put a space after the dash."),
    (r"^[ -]*\w+ *=", "Write `key: value`, not `key = value`."),
)
_GENERAL = "Check the indentation, colons, quotes and brackets on this line and the one above."


def syntax_error(path: Path, text: str, error: Exception) -> BadInput:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return BadInput(
            f"{path}: this is not valid YAML: {error}", "Check its `\\` and `%` escapes."
        )
    lines = text.rstrip("\n").split("\n")
    last = len(lines) - 1
    seen = min(error.problem_mark.line, last)
    begun = min(error.context_mark.line, last) if error.context_mark else seen
    context = error.context or ""
    # A scanner notices an open quote or a missing colon only on a later line.
    blamed = begun if "quoted scalar" in context or "simple key" in context else seen
    cause = f"this is not valid YAML: {error.problem}"
    if context:
        cause += f" {context}" + (f" that starts on line {begun + 1}" if begun != blamed else "")
    suspect = lines[blamed][:1000]
    advice = next((advice for slip, advice in _SLIPS if re.search(slip, suspect)), _GENERAL)
    return at_line(path, blamed + 1, cause, advice)

"""The Python version and the environment variables that a paste shows."""

import re

from jaxbake.compat.lookup import PYTHONS, USUAL_PYTHON
from jaxbake.doctor.paste.json_lists import listed_python
from jaxbake.doctor.probe import VARIABLES

_PYTHON = r"([23]\.\d{1,2}(?:\.\d{1,2})?)(?!\d)"
# The surest first.
_PYTHON_MENTIONS = (
    re.compile(
        rf"^[-*| ]{{0,4}}(?:[\w-]{{1,30}}::)?(?:Using )?(?:C?Python|python)(?: [Vv]ersion)?"
        rf"(?:[:=|][ =]{{0,40}}|[ \t|]{{1,80}})v?{_PYTHON}(?! (?:is|was|and|or|does|has|works)\b)",
        re.MULTILINE,
    ),
    re.compile(r"[/\\]python(3\.\d{1,2})t?[/\\](?:site|dist)-packages"),
    re.compile(rf"(?:, |\(|\bwith |\bon |\busing )Python {_PYTHON}(?![\d.]{{0,3}}(?:\+| or ))"),
)
_REQUIRED = re.compile(r'^(?:requires-python|python-versions) ?= ?"([^"\n]{1,80})"', re.MULTILINE)

_SETTING = re.compile(
    rf"\b(?:unset (?P<unset>[A-Z_ ]{{1,200}})|(?:echo \"?\$\{{?|printenv )(?P<shown>{VARIABLES})"
    rf"\}}?\"?:?$(?:\n```)*(?:\n(?P<output>[/:.\w-][^\s]{{0,8000}})$)?"
    rf"|(?<![$'\"{{-])(?P<name>{VARIABLES})(?:=|: |(?: is| set to:?| =)? (?=[\"']?/))"
    rf"(?P<value>\"[^\"\n]{{0,8000}}\"|'[^'\n]{{0,8000}}'|[^\n]{{0,8000}}))",
    re.MULTILINE,
)
_REFERENCE = re.compile(r"\$\{(\w{1,60})(?::[+-][^}]{0,60}\}?)?\}|\$(\w{1,60})")
_ADVICE = re.compile(r"\b(?:[Ss]et|setting|[Tt]ry|with|[Uu]se|add|pass(?:ing)?)(?: export)? $")
_SPACED = ("NVIDIA_REQUIRE_CUDA", "XLA_FLAGS")
_LONGEST_VALUE = 16000


def read_python(text: str) -> str | None:
    return listed_python(text) or next(
        (found[-1] for pattern in _PYTHON_MENTIONS if (found := pattern.findall(text))), None
    )


def presumed_python(text: str) -> str:
    """For a file that serves several Pythons: the one nearest to the usual that it admits."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    required = _REQUIRED.findall(text)
    # uv's is the first line of its kind, and Poetry's the last.
    wanted = required[0 if "requires-python" in text else -1] if required else ""
    try:
        admitted = SpecifierSet(wanted.replace("^", "~=").strip("*"))
    except InvalidSpecifier:
        admitted = SpecifierSet()
    usual = PYTHONS.index(USUAL_PYTHON)
    nearest = sorted(PYTHONS, key=lambda python: abs(PYTHONS.index(python) - usual))
    return next((python for python in nearest if f"{python}.9" in admitted), USUAL_PYTHON)


def read_variables(text: str) -> tuple[dict[str, str], int]:
    """Their last values, and where one that was known last changed."""
    variables: dict[str, str] = {}
    changed_at = 0
    for match in _SETTING.finditer(text):
        before = dict(variables)
        if match["unset"]:
            for name in match["unset"].split():
                variables.pop(name, None)
        elif match["shown"]:
            output = match["output"] or ""
            if "/" in output or (output and "PATH" not in match["shown"]):
                variables[match["shown"]] = output.strip(":")
            else:
                variables.pop(match["shown"], None)
        elif not _ADVICE.search(text[max(match.start() - 20, 0) : match.start()]):
            variables[match["name"]] = _value(match["name"], match["value"], variables)
        if before.items() - variables.items() or "LD_LIBRARY_PATH" in (match["unset"] or ""):
            changed_at = match.start()
    return variables, changed_at


def _value(name: str, written: str, variables: dict[str, str]) -> str:
    if written[:1] not in "\"'" and name not in _SPACED:
        written = re.split(r"[\s;]", written)[0]
    expanded = _REFERENCE.sub(
        lambda found: variables.get(found[1] or found[2], "")[:2000], written.strip("\"'")
    )
    return expanded[:_LONGEST_VALUE].strip(":")

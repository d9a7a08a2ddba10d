"""Versions as people write them, brought to one spelling."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from jaxbake.errors import BadValue
from jaxbake.text import quoted

AUTO = "auto"
NONE = "none"

_RELEASE = r"[0-9]{1,6}(?:\.[0-9]{1,6}){0,4}"
_VERSION = rf"{_RELEASE}(?:(?:a|b|rc)[0-9]{{1,4}})?(?:\.post[0-9]{{1,4}})?(?:\.dev[0-9]{{1,14}})?"
_CLAUSE = re.compile(rf"(<=|>=|==|!=|~=|<|>|=|) *v?({_VERSION})(?:\.[*x])?")
_OPERATOR_WORDS = {">=": "ge", ">": "gt", "!=": "ne", "<=": "le", "<": "lt"}
_LABELS = {
    "cuda": "cuda",
    "cudnn": "cudnn",
    "jax": "jax",
    "python": "python|py",
    "torch": "pytorch|torch",
}
_EXAMPLES = {"cudnn": "9.10", "jax": "0.6.2", "python": "3.12", "torch": "2.8.0"}


def is_nothing(text: str) -> bool:
    return text.lower() in ("", NONE, "null", "~", "false", "no", "off")


def cuda_prefix(text: str) -> str:
    """`12.3` for any spelling of that release; a bare major stays `12`, and so does `auto`."""
    bare = _without_label(text, "cuda")
    if bare == AUTO:
        return AUTO
    if wheel_style := re.fullmatch(r"cu(1[0-9])([0-9])", bare):
        return ".".join(wheel_style.groups())
    clause = _CLAUSE.fullmatch(bare)
    if not clause or clause[1] not in ("", "=", "==") or not re.fullmatch(_RELEASE, clause[2]):
        raise BadValue(
            f"{quoted(text)} is not a CUDA release",
            'Name one release, such as "12.8", or write `auto`.',
            as_list='["12.8", "12.9"]',
        )
    return ".".join(map(str, Version(clause[2]).release[:2]))


def cuda_release(text: str) -> str:
    release = cuda_prefix(text)
    if "." not in release and release != AUTO:
        raise BadValue(
            f"{quoted(text)} is not a CUDA release: the minor version is missing",
            'Write major.minor, such as "12.8".',
        )
    return release


def axis_version(text: str, axis: str) -> str:
    """`auto`, a prefix, a range with its clauses in order, or for torch `none`."""
    bare = _without_label(text, axis)
    if axis == "torch" and is_nothing(text):
        return NONE
    if not text or bare == AUTO:
        return AUTO
    if axis == "python" and (
        wheel_style := re.fullmatch(r"(?:cp|py)(3)([0-9]{1,2})", text.lower())
    ):
        bare = ".".join(wheel_style.groups())
    parts = re.split(r" *, *|(?<=[0-9*x]) +(?=[<>!])", bare)
    clauses = [clause for part in parts if (clause := _CLAUSE.fullmatch(part))]
    if len(clauses) == len(parts):
        if all(clause[1] not in ("", "=", "==") for clause in clauses):
            return _range([(clause[1], Version(clause[2])) for clause in clauses])
        if len(clauses) == 1:
            return str(Version(clauses[0][2]))
    raise _not_a_version(text, bare, axis)


def specifier(text: str) -> SpecifierSet:
    """The versions that an axis admits. In a range too, `9.10` stands for all of 9.10.x."""
    if text == AUTO:
        return SpecifierSet()
    return SpecifierSet(",".join(_pep440(part.strip()) for part in text.split(",")))


def id_spelling(text: str) -> str:
    """`>=9.8,<9.11` becomes `ge9.8lt9.11`."""
    return re.sub(r"[<>!]=?", lambda found: _OPERATOR_WORDS[found[0]], text).replace(",", "")


def prefixes(text: str) -> list[str]:
    """Each text that selects this value: `0`, `0.6` and `0.6.2`. Only itself for a range."""
    if not text[:1].isdigit():
        return [text]
    parts = text.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def _without_label(text: str, axis: str) -> str:
    return re.sub(rf"^(?:{_LABELS[axis]})[ _-]*", "", text.lower())


def _range(clauses: list[tuple[str, Version]]) -> str:
    bounds = []
    for operator, version in clauses:
        if operator == "~=":
            bounds += [(">=", version), ("<", _after(version.release[:-1] or version.release))]
        else:
            bounds.append((operator, version))
    order = list(_OPERATOR_WORDS)
    bounds.sort(key=lambda bound: (order.index(bound[0]), bound[1], str(bound[1])))
    return ",".join(dict.fromkeys(f"{operator}{version}" for operator, version in bounds))


def _pep440(part: str) -> str:
    clause = _CLAUSE.fullmatch(part)
    if not clause:
        raise BadValue(f"{quoted(part)} is not a version or a range")
    operator, version = clause[1] if clause[1] not in ("", "=") else "==", clause[2]
    if re.fullmatch(_RELEASE, version):
        if operator in ("==", "!="):
            return f"{operator}{version}.*"
        if operator in ("<=", ">"):
            return f"{'<' if operator == '<=' else '>='}{_after(Version(version).release)}"
    return operator + version


def _after(release: tuple[int, ...]) -> Version:
    return Version(".".join(map(str, (*release[:-1], release[-1] + 1))))


def _not_a_version(text: str, bare: str, axis: str) -> BadValue:
    cause = f"{quoted(text)} is not a version or a range"
    if local := re.fullmatch(rf"v?({_VERSION})\+[a-z0-9.]+", bare):
        advice = f'Write "{local[1]}": the build follows from `cuda` and `torch_mode`.'
        return BadValue(cause, advice)
    if bare in ("latest", "newest", "any", "*", "true", "yes", "on"):
        return BadValue(cause, "Did you mean `auto`, the newest that works?")
    example = _EXAMPLES[axis]
    words = "`auto` or `none`" if axis == "torch" else "or `auto`"
    advice = f'Write a version such as "{example}", a range such as ">={example}", {words}.'
    return BadValue(cause, advice, as_list="[a, b]")

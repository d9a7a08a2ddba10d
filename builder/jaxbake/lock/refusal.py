"""A cell that cannot be locked."""

from collections.abc import Callable, Iterable
from functools import cached_property

from jaxbake.compat import Finding


class Refusal(Exception):
    """Explaining can take many resolutions, and a search seldom asks, so it is put off."""

    def __init__(self, explain: Callable[[], Iterable[Finding]]) -> None:
        self._explain = explain

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._explain())


def refusal(rule: str, message: str, culprits: Iterable[str], fix: str, source: str) -> Refusal:
    return Refusal(lambda: [Finding(rule, "error", message, tuple(culprits), fix, source)])


def errors_in(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == "error")


def sentence(clause: str) -> str:
    return clause.rstrip(".") + "."

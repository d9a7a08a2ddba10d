"""From a stack to findings, each with its fix."""

from collections.abc import Iterable

from jaxbake.compat.advice import advice_for
from jaxbake.compat.claims import Pins, Problem
from jaxbake.compat.commands import command
from jaxbake.compat.inspection import Inspection, inspect
from jaxbake.compat.mending import Mend, apply_pins, local_pins, mend
from jaxbake.compat.model import Finding, Stack
from jaxbake.compat.moves import Move


def judge(stack: Stack) -> tuple[Finding, ...]:
    """Errors, the likeliest cause first, then warnings.

    The fixes agree with each other: where the errors carry pins, applying the pins of all findings
    leaves no error. For a cell, a fix that would change the entry is given in words only.
    """
    inspection = inspect(stack)
    mended = mend(inspection) if inspection.errors else Mend({})
    errors = inspection.errors
    shares = _shares(inspection, mended) if mended else [{} for _ in errors]
    move = mended.move if mended else Move()
    findings = [_finding(inspection, *pair, move) for pair in zip(errors, shares, strict=True)]

    taken = dict(mended.pins) if mended else {}
    for warning in inspection.problems[len(errors) :]:
        # A resolved cell's warnings are what its limits could not avoid.
        pins = local_pins(inspection, warning) if mended and not inspection.seen.cuda else {}
        if pins and (taken.keys() & pins or inspect(apply_pins(stack, {**taken, **pins})).errors):
            pins = {}
        taken |= pins
        findings.append(_finding(inspection, warning, pins, Move()))
    return tuple(findings)


def errors_in(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(finding for finding in findings if finding.severity == "error")


def _shares(inspection: Inspection, mended: Mend) -> list[Pins]:
    """The part of the mend that answers each error."""
    shares: list[Pins] = []
    for problem in inspection.errors:
        own = local_pins(inspection, problem)
        stands = own and own.items() <= mended.pins.items()
        shares.append(own if stands else mended.pins)
    if shares:
        given = {name for share in shares for name in share}
        rest = {name: pin for name, pin in mended.pins.items() if name not in given}
        shares[0] = {**shares[0], **rest}
    return shares


def _finding(inspection: Inspection, problem: Problem, pins: Pins, move: Move) -> Finding:
    return Finding(
        rule=problem.rule,
        severity=problem.severity,
        cause=f"{problem.cause}.",
        symptom=f"{problem.symptom}.",
        culprits=tuple(dict.fromkeys(problem.culprits)),
        fix=command(inspection.seen, pins, move) if pins else advice_for(inspection, problem),
        source=problem.source,
        pins=tuple(pins.items()),
        corrupts=problem.corrupts,
        aside=problem.aside,
    )

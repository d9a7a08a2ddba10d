"""Joins the error lines of a paste to the findings that explain them."""

from collections.abc import Sequence
from dataclasses import replace

from jaxbake.compat import COMPONENTS, Finding, Stack, component_versions, prose_name, wheel_name
from jaxbake.compat.inspection import inspect
from jaxbake.compat.versions import below, minor_of, numbers
from jaxbake.doctor.model import Symptom
from jaxbake.doctor.questions import EVERYTHING

_USUAL_MAJOR = 12
_FIRST_CUDNN_FOR_12 = "8.8"


def explain(
    findings: Sequence[Finding], symptoms: Sequence[Symptom], stack: Stack
) -> tuple[list[Finding], bool]:
    """Errors first, and of those first what was seen to happen. True if a sign has no cause."""
    rest, explaining, loose = list(findings), list[Finding](), list[Symptom]()
    # The most telling line first: a vague one usually follows from it.
    faults = [symptom for symptom in symptoms if symptom.weight in ("proof", "sign")]
    for symptom in sorted(faults, key=lambda each: (each.weight != "proof", not each.rules)):
        if any(f.rule in symptom.rules for f in explaining):
            continue
        causes = [each for rule in symptom.rules for each in rest if each.rule == rule]
        errors = [each for each in causes if each.severity == "error"]
        settled = explaining or any(each.severity == "error" for each in rest)
        # A warning is the cause only where nothing surer is.
        cause = next(iter(errors or ([] if settled and symptom.weight == "sign" else causes)), None)
        if cause:
            rest.remove(cause)
            shown = cause.with_note(f"The output shows it: `{symptom.quote}`.")
            explaining.append(replace(shown, severity="error"))
        elif symptom.weight == "proof":
            if all(each.rule != symptom.name for each in explaining):
                explaining.append(_alone(symptom, stack))
        elif not settled and not loose:
            loose.append(symptom)
    signs = [_alone(symptom, stack) for symptom in loose if not explaining]
    errors = [each for each in rest if each.severity == "error"]
    warnings = [each for each in rest if each.severity != "error"]
    return [*explaining, *errors, *signs, *warnings], bool(signs)


def _alone(symptom: Symptom, stack: Stack) -> Finding:
    """What a line says by itself, where the rules lack the versions to say more."""
    major = _major(symptom, stack)
    wheels = {component: wheel_name(component, major) for component in COMPONENTS}
    culprits = [wheels.get(name, name) for name in symptom.culprits]
    cause, fix = f"`{symptom.quote}`: {symptom.meaning}.", symptom.fix.format(**wheels)
    pins: tuple[tuple[str, str | None], ...] = ()
    if (copy := symptom.copy) and copy.needed:
        wheel, needed = wheels[copy.component], copy.needed
        floor = minor_of(needed) if copy.component == "cudnn" else needed
        kin = [v for v in component_versions(copy.component, major) if not below(v, floor)]
        pin = next((v for v in kin if numbers(v)[0] == numbers(needed)[0]), None)
        wanted = f"{wheel}=={pin}" if pin else f"'{wheel}>={floor}'"
        cause += f" {prose_name(copy.component)} is {copy.version}, and {floor} is needed."
        fix = f"pip install {wanted}  # and keep older copies off LD_LIBRARY_PATH"
        culprits, pins = [wheel, *culprits[1:]], ((wheel, pin),) if pin else ()
    return Finding(
        rule=symptom.name,
        severity="error" if symptom.weight == "proof" else "warning",
        cause=cause,
        culprits=tuple(culprits),
        fix=fix or EVERYTHING,
        source=symptom.source,
        pins=pins,
    )


def _major(symptom: Symptom, stack: Stack) -> int:
    seen, copy = inspect(stack).seen, symptom.copy
    if seen.jax_cuda_listed or not (copy and copy.needed):
        return seen.jax_major or next(iter(seen.majors), _USUAL_MAJOR)
    if copy.component in ("cudart", "cublas", "cusparse"):
        return numbers(copy.needed)[0]
    if copy.component == "cudnn" and below(copy.needed, _FIRST_CUDNN_FOR_12):
        return 11
    return next(iter(seen.majors), _USUAL_MAJOR)

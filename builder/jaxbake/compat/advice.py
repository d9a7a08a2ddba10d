"""The fix for a warning in words, held to what these GPUs and this driver can take."""

from jaxbake.compat import lookup
from jaxbake.compat.claims import Demand, Problem
from jaxbake.compat.components import COMPONENTS, prose_name
from jaxbake.compat.inspection import Inspection
from jaxbake.compat.reading import Reading
from jaxbake.compat.tables import facts
from jaxbake.compat.versions import below, outside


def advice_for(inspection: Inspection, problem: Problem) -> str:
    """A warning may ask for a library that the stack's CUDA does not have."""
    stuck = [
        demand
        for demand in problem.missed
        if demand.major and demand.subject in COMPONENTS and not inspection.good_versions(demand)
    ]
    if problem.severity == "error" or not stuck:
        return problem.advice
    first, seen = stuck[0], inspection.seen
    name, later = prose_name(first.subject), (first.major or 0) + 1
    if not all(_has_release(demand, later) for demand in stuck):
        return f"No {name} that suits the rest of this stack avoids it: only another CUDA does."
    if obstacle := _obstacle(seen, later):
        return f"None: {name} {first.specifier} takes CUDA {later}, which {obstacle}."
    return f"{problem.advice} That takes CUDA {later}."


def _has_release(demand: Demand, major: int) -> bool:
    versions = lookup.component_versions(demand.subject, major)
    return any(not outside(version, demand.specifier) for version in versions)


def _obstacle(seen: Reading, major: int) -> str:
    for gpu, architecture in seen.gpus:
        if architecture.last_cuda and below(architecture.last_cuda, str(major)):
            return f"does not run on {gpu.name}"
    floor = facts().cuda_majors[major].driver
    return f"needs driver {floor}" if below(seen.stack.driver or "", floor) else ""

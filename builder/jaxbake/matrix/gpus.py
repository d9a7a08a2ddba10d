"""GPU names, as the rule book knows them."""

import difflib
from collections.abc import Iterable

from jaxbake.compat import find_gpu, gpu_candidates, gpu_names
from jaxbake.compat.model import Gpu
from jaxbake.compat.versions import numbers
from jaxbake.errors import BadValue
from jaxbake.matrix.wording import listing
from jaxbake.text import quoted

_BY_ARCHITECTURE = "Any GPU can be named by its architecture, such as sm_80."


def named_gpu(text: str, flag: str = "") -> Gpu:
    if gpu := find_gpu(text):
        return gpu
    if candidates := gpu_candidates(text):
        raise BadValue(
            f"{quoted(text)} could be several GPUs",
            f"The choices are: {listing(gpu.name for gpu in candidates)}. {_BY_ARCHITECTURE}",
            flag,
        )
    by_upper = {name.upper(): name for name in gpu_names()}
    near = [by_upper[name] for name in difflib.get_close_matches(text.upper(), by_upper)]
    choices = (
        f"Did you mean {' or '.join(near)}?"
        if near
        else f"The choices are: {', '.join(gpu_names())}."
    )
    raise BadValue(f"{quoted(text)} is not a known GPU", f"{choices} {_BY_ARCHITECTURE}", flag)


def oldest_first(gpus: Iterable[Gpu]) -> tuple[Gpu, ...]:
    """One order, so that rearranging the list does not make a lock stale."""
    return tuple(sorted(set(gpus), key=lambda gpu: (numbers(gpu.compute_capability), gpu.name)))

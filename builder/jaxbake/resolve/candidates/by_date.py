"""`as_of` for JAX, torch and Python: the newest of the day first, then the earliest after it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from packaging.version import Version

from jaxbake.compat import JaxBuild, TorchBuild
from jaxbake.compat.versions import numbers
from jaxbake.matrix import Cell
from jaxbake.resolve.base import BaseSystem
from jaxbake.resolve.candidates.pairing import Candidate, pair_builds
from jaxbake.resolve.refusal import Refusal
from jaxbake.resolve.wheels.finder import Finder, WheelTarget


def is_late(finder: Finder, target: WheelTarget, package: str, version: str) -> bool:
    """Whether the release is known to have come after the target's `as_of`."""
    if not target.as_of:
        return False
    days = finder.release_days(replace(target, builds=()), package)
    return days.get(Version(version), "") > target.as_of


def pair_by_date(
    finder: Finder,
    target: WheelTarget,
    cell: Cell,
    system: BaseSystem,
    jaxes: Sequence[JaxBuild],
    torches: Sequence[TorchBuild | None],
) -> Iterator[Candidate]:
    """As `pair_builds`. A pair of the day wins even if it needs an external build."""
    late_jaxes = [jax for jax in jaxes if is_late(finder, target, "jax", jax.jax)]
    late_torches = [t for t in torches if t and is_late(finder, target, "torch", t.version)]
    jaxes = [jax for jax in jaxes if jax not in late_jaxes]
    torches = [torch for torch in torches if torch not in late_torches]
    early: Iterator[Candidate] = iter(())
    if jaxes and torches:
        with suppress(Refusal):
            early = pair_builds(cell, system, jaxes, torches)
    late_torches.sort(key=lambda torch: numbers(torch.version))
    every = pair_builds(cell, system, [*jaxes, *late_jaxes[::-1]], [*torches, *late_torches])
    return chain(early, (c for c in every if c.jax in late_jaxes or c.torch in late_torches))


def python_lateness(finder: Finder, target: WheelTarget, minor: str) -> tuple[int, ...]:
    """A sort key: empty for a Python that had a jaxlib on the day, else its version."""
    if not target.as_of:
        return ()
    tag = f"-cp{minor.replace('.', '')}-"
    days = [link.uploaded or "" for _, link in finder.files(target, "jaxlib") if tag in link.file]
    return numbers(minor) if days and min(days) > target.as_of else ()

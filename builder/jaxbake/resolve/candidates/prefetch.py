"""Fetching candidates' metadata in parallel, since a mirror can take half a second for each."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from packaging.version import Version

from jaxbake.errors import JaxbakeError
from jaxbake.resolve.candidates.pairing import Candidate, pins_of
from jaxbake.resolve.wheels.finder import Finder, WheelTarget
from jaxbake.threads import side_by_side

_LONGEST_BATCH = 8


def prefetching(
    finder: Finder, target: WheelTarget, found: Iterable[Candidate], pythons: Collection[str]
) -> Iterator[Candidate]:
    """Yield `found`, fetching its metadata in batches for what `pythons` then holds.

    A batch is no longer than the number of candidates that have failed, so little is wasted.
    """

    def read(wheel: tuple[str, str, str]) -> None:
        python, name, pin = wheel
        with suppress(JaxbakeError):  # it is raised again if the search comes that far
            if dist := finder.find(replace(target, python=python), name).get(Version(pin)):
                finder.client.metadata(dist.link)

    remaining, failed = iter(found), 0
    while batch := list(islice(remaining, min(max(failed, 1), _LONGEST_BATCH))):
        wheels = {
            (python, name, pin)
            for candidate in batch
            if not candidate.builds
            for python in pythons
            if python.rpartition(".")[0] in candidate.pythons
            for name, pin in pins_of(candidate.jax, candidate.torch).items()
            if names_nvidia_wheels(name)
        }
        side_by_side(read, sorted(wheels))
        yield from batch
        failed += len(batch)


def names_nvidia_wheels(package: str) -> bool:
    """Whether the metadata of this part of JAX or torch can name NVIDIA's wheels."""
    return package != "jaxlib" and not package.endswith("-pjrt")

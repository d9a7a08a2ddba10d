"""A search reads each candidate's metadata, and a mirror can take half a second for one."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from packaging.version import Version

from jaxbake.errors import JaxbakeError
from jaxbake.resolve.demands import pins_of, states_libraries
from jaxbake.resolve.offers import Offers, Target
from jaxbake.resolve.recipes import Recipe
from jaxbake.threads import side_by_side

_LONGEST_BATCH = 8


def reading_ahead(
    offers: Offers, target: Target, recipes: Iterable[Recipe], pythons: Collection[str]
) -> Iterator[Recipe]:
    """The same recipes, their metadata fetched in batches for the `pythons` of that moment.

    A batch is no longer than what has failed before it, so that little is read in vain.
    """

    def read(wheel: tuple[str, str, str]) -> None:
        python, name, pin = wheel
        with suppress(JaxbakeError):  # it is raised again if the search comes that far
            if offer := offers.of(replace(target, python=python), name).get(Version(pin)):
                offers.catalog.metadata(offer.link)

    remaining, failed = iter(recipes), 0
    while batch := list(islice(remaining, min(max(failed, 1), _LONGEST_BATCH))):
        wheels = {
            (python, name, pin)
            for recipe in batch
            if not recipe.builds
            for python in pythons
            if python.rpartition(".")[0] in recipe.pythons
            for name, pin in pins_of(recipe.jax, recipe.torch).items()
            if states_libraries(name)
        }
        side_by_side(read, sorted(wheels))
        yield from batch
        failed += len(batch)

"""`--upgrade-package`: reading the names, and saying what became of them."""

import re
from collections.abc import Iterator, Sequence, Set

from packaging.utils import canonicalize_name

from jaxbake.errors import BadInput
from jaxbake.lock.editing import versions_in
from jaxbake.lock.model import Lock
from jaxbake.text import quoted


def what_to_upgrade(everything: bool, packages: Sequence[str] | None) -> bool | Set[str]:
    names = [name.strip() for text in packages or () for name in text.split(",")]
    for name in names:
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise BadInput(
                f"--upgrade-package: {quoted(name)} is not the name of a package.",
                "Give the name alone. To ask for a version, write it in the entry's `packages`.",
            )
    return everything or frozenset(map(canonicalize_name, names)) or False


def describe_upgrade(old: Lock, new: Lock, names: Set[str]) -> Iterator[str]:
    before, after = versions_in(old), versions_in(new)
    held = {name: why for each in new.environments[::-1] for name, why in each.held.items()}
    for name in sorted(before | after, key=lambda each: (each not in names, each)):
        if before.get(name) != after.get(name):
            yield f"{name} {before.get(name, '(new)')} -> {after.get(name, '(removed)')}"
        elif name in names:
            yield f"{name} stays at {after[name]}. {held.get(name, 'No later release fits.')}"

"""The fix for demands that collide, by where each of them can be changed."""

from collections.abc import Iterator, Sequence

from jaxbake.resolve.wheels.constraint import Constraint


def ways_out(origins: Sequence[Constraint]) -> str:
    ways = list(dict.fromkeys(way for origin in origins for way in _ways(origin)))
    if any(origin.package == "torch" for origin in origins):
        ways.append("give torch its own environment with `torch_mode: separate`")
    text = ", or ".join(ways or ["name another `jax` or `cuda` in the entry"])
    return f"{text[0].upper()}{text[1:]}."


def _ways(origin: Constraint) -> Iterator[str]:
    """None for a rule, or for what every image has."""
    name = origin.package
    axis = "jax" if name == "jaxlib" or name.startswith("jax-cuda") else name
    if origin.key == "packages":
        yield f"{'loosen' if origin.requirement.specifier else 'leave out'} {name} in `packages`"
    elif origin.key == "project" and axis in ("jax", "torch"):
        yield f"name another `{axis}` in the entry, which outranks the project's"
    elif origin.key == "project":
        yield f"name another {name} in `packages`, which outranks the project's"
    elif origin.key:
        yield f"change `{origin.key}` in the entry"

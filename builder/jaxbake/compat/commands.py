"""Pins as the command that a person would type."""

import shlex

from jaxbake.compat.claims import Pins
from jaxbake.compat.components import component_of
from jaxbake.compat.moves import Move, brought_by
from jaxbake.compat.reading import Reading
from jaxbake.compat.versions import local_of


def command(seen: Reading, pins: Pins, move: Move) -> str:
    """Packages that `move` brings along by itself are left out."""
    stack = seen.stack
    packages = {n: v for n, v in pins.items() if not n.isupper() and n not in ("python", "driver")}
    removed = [name for name, version in packages.items() if version is None]
    wanted = {name: version for name, version in packages.items() if version}
    if move.torch and "torch" in wanted:
        brought = brought_by(move.torch, seen)
        wanted = {name: version for name, version in wanted.items() if brought.get(name) != version}
    # Uninstalling a wheel also deletes the files that it shares with its twin.
    gone = {key[0] for name in removed if (key := component_of(name))}
    damaged = [n for n in wanted if (key := component_of(n)) and key[0] in gone and not move.pins]

    steps = [_export(name, value) for name, value in pins.items() if name.isupper()]
    steps += [f"pip uninstall -y {' '.join(removed)}"] if removed else []
    if damaged:
        again = " ".join(f"{name}=={wanted.pop(name)}" for name in damaged)
        steps.append(f"pip install --force-reinstall --no-deps {again}")
    wanted = {n: v for n, v in wanted.items() if stack.packages.get(n) != v or n == "jax"}
    if wanted:
        steps.append(f"pip install {' '.join(map(shlex.quote, _requirements(wanted, move)))}")

    notes = [f"with Python {pins['python']}"] if "python" in pins else []
    notes += [f"with driver {pins['driver']}"] if "driver" in pins else []
    notes += ["from JAX's release page (-f)"] if local_of(wanted.get("jaxlib", "")) else []
    if variant := local_of(wanted.get("torch", "")):
        notes.append(f"from the {variant} folder of PyTorch's own index (--extra-index-url)")
    if not steps:
        return f"Run it {' and '.join(notes)}."
    return " && ".join(steps) + (f"  # {'; '.join(notes)}" if notes else "")


def _export(name: str, value: str | None) -> str:
    if name.startswith("NVIDIA_"):  # read when the container starts
        return f"docker run -e {shlex.quote(f'{name}={value}')} ..."
    return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"


def _requirements(wanted: dict[str, str], move: Move) -> list[str]:
    build = move.jax if "jax" in wanted else None
    if build is None:
        return [f"{name}=={version}" for name, version in wanted.items()]
    rest = [f"{name}=={version}" for name, version in wanted.items() if name not in build.pins]
    if build.extra and not build.extra_misspelt:
        return [f"jax[{build.extra}]=={build.jax}", *rest]
    libraries = [name for name in build.nvidia_wheels if name not in wanted] if build.wheels else []
    return [*(f"{name}=={version}" for name, version in build.pins.items()), *libraries, *rest]

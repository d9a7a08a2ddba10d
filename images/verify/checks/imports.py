"""Packages that build on JAX or torch import. Their metadata often admits too much."""

from __future__ import annotations

import importlib
import os
import signal
import tempfile
import time
from collections import Counter
from pathlib import PurePosixPath
from typing import NoReturn

from verify.frameworks import import_framework
from verify.installed import Distribution, dependents, distributions
from verify.lockfile import Lock
from verify.outcome import SKIPPED, Outcome, announce, verdict
from verify.versions import normalized

# jaxbake chooses the releases of these. Any other may want what no image has, such as a display.
_TORCHS_OWN = ("torchvision", "torchaudio")
_SECONDS_EACH, _SECONDS_IN_ALL = 45, 120


def dependents_import(lock: Lock | None) -> Outcome:
    modules = {each: module for each in dependents(lock) if (module := main_module(each))}
    if not modules:
        return Outcome(SKIPPED, "no package here builds on JAX or torch")
    needed = {requirement.name for each in modules for requirement in each.requirements()}
    for framework in sorted(needed & {"jax", "torch"} & distributions().keys()):
        import_framework(framework)  # once, for all the forks below
    imported: list[str] = []
    faults: list[str] = []
    warnings: list[str] = []
    deadline = time.monotonic() + _SECONDS_IN_ALL
    for each in sorted(modules, key=lambda each: each.name not in _TORCHS_OWN):
        announce(f"importing {modules[each]}")
        if time.monotonic() > deadline:
            warnings.append(f"{each} was not tried: the others took {_SECONDS_IN_ALL} s")
        elif error := _import_apart(modules[each]):
            is_ours = lock and each.name in lock.wheels and each.name in _TORCHS_OWN
            (faults if is_ours else warnings).append(f"`import {modules[each]}` of {each} {error}")
        else:
            imported.append(each.name)
    fix = "add what it lacks to `packages` or `apt`, or name the release that fits this torch"
    proved = f"{len(imported)} of {len(modules)} packages import: {', '.join(imported) or 'none'}"
    return verdict(proved, faults, fix, warnings)


def main_module(distribution: Distribution) -> str | None:
    """The one named like the package, else the largest. `orbax.checkpoint`, under a namespace."""
    prefix = f"{distribution.folder}/"
    inside = (
        file.path[len(prefix) :] for file in distribution.files if file.path.startswith(prefix)
    )
    sources = [PurePosixPath(path) for path in inside if path.endswith(".py")]
    packages = {source.parent for source in sources if source.name == "__init__.py"}
    sizes: Counter[str] = Counter()
    for source in sources:
        outermost = next((each for each in reversed(source.parents) if each in packages), None)
        parts = outermost.parts if outermost else source.with_suffix("").parts
        if (outermost or len(parts) == 1) and parts and all(map(str.isidentifier, parts)):
            sizes[".".join(parts)] += 1
    return max(
        sizes, key=lambda name: (normalized(name) == distribution.name, sizes[name]), default=None
    )


def _import_apart(module: str) -> str | None:
    """What went wrong. A crash or a hang of one import leaves the others to be tried."""
    with tempfile.TemporaryFile() as message, tempfile.TemporaryDirectory() as home:
        child = os.fork()
        if not child:
            _import_and_exit(module, home, message.fileno())
        status = os.waitpid(child, 0)[1]
        message.seek(0)
        said = " ".join(message.read().decode(errors="replace").split())[:400]
    if not os.WIFSIGNALED(status):
        return f"fails: {said or 'it ends the process'}" if status else None
    if os.WTERMSIG(status) == signal.SIGALRM:
        return f"does not end within {_SECONDS_EACH} s"
    return f"crashes: {signal.strsignal(os.WTERMSIG(status))}"


def _import_and_exit(module: str, home: str, descriptor: int) -> NoReturn:
    status = 1
    try:
        signal.alarm(_SECONDS_EACH)
        os.environ["HOME"] = home  # many write a cache or settings as they start
        os.chdir(home)
        importlib.import_module(module)
        status = 0
    except BaseException as error:
        os.write(descriptor, f"{type(error).__name__}: {error}".encode(errors="replace"))
    finally:
        os._exit(status)

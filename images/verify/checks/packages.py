"""What is installed, by its metadata."""

from __future__ import annotations

import platform
import re
from collections import defaultdict

from verify.installed import (
    all_distributions,
    cuda_major,
    distributions,
    needs,
    stack_names,
)
from verify.lockfile import MAIN, Lock
from verify.outcome import SKIPPED, Outcome, verdict
from verify.versions import numbers, same_version, satisfies

# Those in the image's constraints. A child may move helpers such as typing-extensions.
_CONSTRAINED = re.compile(r"jax(lib|-cuda.*)?|(nvidia|cuda)-.*|torch|triton|numpy|scipy|ml-dtypes")
REINSTALL = (
    "undo the step that changed it, or put the locked version back with "
    "`pip install --force-reinstall --no-deps NAME==VERSION`"
)


def equal_the_lock(lock: Lock) -> Outcome:
    stack = stack_names(lock)
    faults: list[str] = []
    warnings: list[str] = []
    if numbers(platform.python_version()) != numbers(lock.python):
        faults.append(f"python is {platform.python_version()}, but the lock has {lock.python}")
    for name, locked in sorted(lock.wheels.items()):
        copies = [each for each in all_distributions() if each.name == name]
        may_move = copies and not _CONSTRAINED.fullmatch(name)
        into = faults if name in stack and not may_move else warnings
        if not copies:
            into.append(f"{name} is missing; the lock has {locked}")
        into.extend(
            f"{copy} is installed in {copy.folder}, but the lock has {locked}"
            for copy in copies
            if not same_version(copy.version, locked)
        )
    added = len(set(distributions()) - set(lock.wheels))
    proved = f"Python {lock.python} and the stack equal the lock of {len(lock.wheels)} packages"
    return verdict(
        proved + (f"; {added} more are added" if added else ""), faults, REINSTALL, warnings
    )


def requirements_hold(lock: Lock | None) -> Outcome:
    stack = stack_names(lock)
    of_the_stack = set(needs(stack))
    faults: list[str] = []
    warnings: list[str] = []
    for needer, requirement in needs(distributions()):
        present = distributions().get(requirement.name)
        try:
            if present and satisfies(present.version, requirement.specifiers):
                continue
        except ValueError:
            continue  # a pre-standard version cannot be compared
        state = f"{present.version} is installed" if present else "it is missing"
        is_meant = lock and requirement.name in lock.overridden
        into = faults if (needer, requirement) in of_the_stack and not is_meant else warnings
        into.append(f"{needer} needs {requirement.name}{requirement.specifiers}, but {state}")
    fix = "install versions that satisfy both sides; `jaxbake plan` finds a set that does"
    return verdict("the requirements of the stack hold", faults, fix, warnings)


def one_cuda_major(lock: Lock | None) -> Outcome:
    by_major = defaultdict(list)
    for each in all_distributions():
        major = cuda_major(each)
        if major:
            by_major[major].append(each)
    if lock and lock.environment == MAIN:
        wanted = numbers(lock.cuda)[0]
    elif by_major:
        wanted = max(by_major, key=lambda major: len(by_major[major]))
    else:
        return Outcome(SKIPPED, "no package here is built for CUDA")
    faults = [
        f"{each} is for CUDA {major}, in a stack for CUDA {wanted}"
        for major in sorted(set(by_major) - {wanted})
        for each in by_major[major]
    ]
    fix = (
        f"uninstall these, then reinstall the CUDA {wanted} packages: wheels of two majors "
        "overwrite each other's files, and JAX may take the other major's ptxas"
    )
    return verdict(f"every CUDA package is for CUDA {wanted}", faults, fix)

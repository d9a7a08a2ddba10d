"""One run: look around, plan the checks, run them, report."""

from __future__ import annotations

import difflib
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from verify import found
from verify.gpu.blame import run_and_blame
from verify.gpu.discovery import discover
from verify.installed import dependents, distributions, torch_cuda_major
from verify.lockfile import TORCH, Lock
from verify.own_checks import OwnChecks
from verify.plan import Subject, plan_checks, plan_own_checks
from verify.process import Job, Launcher
from verify.report import Report
from verify.schedule import Check, run_checks
from verify.seal import BrokenSeal, sealed_fingerprint

_MOST_CHILDREN = 4  # each may hold a gigabyte


class UnknownCheck(Exception):
    pass


@dataclass(frozen=True)
class Request:
    lock: Lock | None
    only: tuple[str, ...] = ()
    require_gpu: bool = False
    fingerprint: str | None = None
    own: OwnChecks = field(default_factory=OwnChecks)


def verify(request: Request, launcher: Launcher) -> Report:
    lock = request.lock
    aside = ThreadPoolExecutor(1)
    versions = aside.submit(_found, lock, launcher)
    aside.shutdown(wait=False)
    machine = discover(launcher)
    shipped = bool(request.fingerprint or request.require_gpu or machine.gpus)
    subject = Subject(lock, _torch_mode(lock), shipped, bool(dependents(lock)))
    checks = [*plan_checks(subject, machine), *plan_own_checks(request.own, machine)]
    if request.only:
        checks = _chosen(checks, request.only)
    obstacle = _obstacle()
    if obstacle:
        checks = [replace(check, job="there is no writable folder") for check in checks]
    width = min(max(2, len(os.sched_getaffinity(0))), max(_MOST_CHILDREN, len(machine.gpus)))
    return Report(
        results=run_checks(checks, lambda check: run_and_blame(check, launcher, machine), width),
        machine=machine,
        found=versions.result(),
        cell=lock.id if lock else None,
        # A fingerprint ties a report to an image, and a partial report must earn that nothing.
        fingerprint=None if request.only else request.fingerprint or _own_fingerprint(),
        partial=bool(request.only),
        require_gpu=request.require_gpu,
        obstacle=obstacle,
    )


def _own_fingerprint() -> str | None:
    try:
        return sealed_fingerprint()
    except BrokenSeal as change:
        print(
            f"jaxbake-verify: this is no longer the image that jaxbake wrote: {change}. "
            "The report names no fingerprint, so `jaxbake attest` will not take it.",
            file=sys.stderr,
        )
        return None


def _torch_mode(lock: Lock | None) -> str | None:
    if lock and lock.torch_mode:
        return lock.torch_mode
    if "torch" in distributions():
        return "shared" if torch_cuda_major() else "cpu"
    return None


def _chosen(checks: list[Check], only: tuple[str, ...]) -> list[Check]:
    kinds = list(dict.fromkeys(check.name.partition(":")[0] for check in checks))
    for name in only:
        if not any(check.answers_to(name) for check in checks):
            close = difflib.get_close_matches(name, [*kinds, *(each.name for each in checks)], 1)
            hint = f"did you mean {close[0]}? " if close else ""
            raise UnknownCheck(
                f"there is no check {name!r} here; {hint}The checks: {', '.join(kinds)}"
            )
    return [
        check if any(map(check.answers_to, only)) else replace(check, job="left out by --only")
        for check in checks
    ]


def _obstacle() -> str | None:
    try:
        tempfile.gettempdir()
    except OSError:
        return "XLA needs a writable /tmp; start the container with `--tmpfs /tmp:exec`"
    return None


def _found(lock: Lock | None, launcher: Launcher) -> dict[str, str | None]:
    versions = {**dict.fromkeys(found.KEYS), **launcher.run(Job("found:read")).data}
    if lock and lock.torch_mode == "separate":
        versions["torch"] = launcher.run(Job("found:read", environment=TORCH)).data.get("torch")
    return versions

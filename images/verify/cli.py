"""Arguments, output and the exit code."""

from __future__ import annotations

import argparse
import json
import signal
import sys
from pathlib import Path

from verify import found
from verify.formats import as_junit, as_text
from verify.gpu.model import Machine
from verify.lockfile import IMAGE_FOLDER, DamagedLock, read_lock
from verify.outcome import FAILED, Outcome
from verify.own_checks import OwnChecks, read_own_checks
from verify.process import PROGRAM, Launcher
from verify.report import EXIT_TROUBLE, Report
from verify.schedule import Check, Result
from verify.session import Request, UnknownCheck, verify

_EXIT_INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxbake-verify",
        description="Check that JAX, torch and CUDA work in this Python, and on each GPU.",
        epilog="Exit codes: 0 fine; 1 a check failed; 2 bad arguments; 3 trouble with the machine.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--json", action="store_true", help="print the report as JSON")
    add("--require-gpu", action="store_true", help="end with 3 where there is no GPU")
    add(
        "--only",
        action="append",
        default=[],
        metavar="CHECK",
        help="run just this check; repeatable",
    )
    add("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    add(
        "--lock",
        type=Path,
        metavar="FILE",
        help=f"default: {IMAGE_FOLDER}/lock.json, if it is there",
    )
    add(
        "--timeout",
        type=_seconds,
        metavar="SECONDS",
        help="for each check (default: 300, and 1800 for the image's own commands)",
    )
    add("--fingerprint", help="the image's, for the report; a SIF or squashfs file has its own")
    return parser


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < 1e6:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.junit:
        try:
            options.junit.parent.mkdir(parents=True, exist_ok=True)
            options.junit.write_bytes(b"")  # an earlier run's result must not outlive this one
        except OSError as error:
            parser.error(f"cannot write {options.junit}: {error.strerror}; try a path in /tmp")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report = _report(options)
    except (DamagedLock, UnknownCheck) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        print("jaxbake-verify: interrupted; there is no report", file=sys.stderr)
        return _EXIT_INTERRUPTED
    document = report.document()
    text = json.dumps(document, indent=2) if options.json else as_text(document)
    print(text.encode("ascii", "backslashreplace").decode())
    if options.junit:
        try:
            options.junit.write_bytes(as_junit(document))
        except OSError as error:
            print(
                f"jaxbake-verify: cannot write {options.junit}: {error.strerror}", file=sys.stderr
            )
            return report.exit_code or EXIT_TROUBLE
    return report.exit_code


def _report(options: argparse.Namespace) -> Report:
    lock, own = None, OwnChecks()
    if options.lock:
        lock = read_lock(options.lock.resolve())
        own = read_own_checks(lock.path)
    elif PROGRAM.parent == IMAGE_FOLDER or (IMAGE_FOLDER / "lock.json").exists():
        try:
            lock = read_lock(IMAGE_FOLDER / "lock.json")
            own = read_own_checks(lock.path)
        except DamagedLock as error:
            # Losing its lock must not spare an image the checks that need one.
            outcome = Outcome(FAILED, f"{error}\nFix: leave {IMAGE_FOLDER} as jaxbake built it")
            results = [Result(Check("lock", ""), outcome)]
            return Report(results, Machine(), dict.fromkeys(found.KEYS), None, options.fingerprint)
    only = tuple(name for names in options.only for name in names.split(","))
    launcher = Launcher(lock, options.timeout)
    try:
        return verify(Request(lock, only, options.require_gpu, options.fingerprint, own), launcher)
    finally:
        launcher.stop()

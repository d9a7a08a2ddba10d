"""The child's side: run one job and write its outcome to a pipe that no library prints to."""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import resource
import sys
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from verify.lockfile import read_lock
from verify.outcome import FAILED, Fault, Outcome


def serve(request_text: str) -> NoReturn:
    request = json.loads(request_text)
    os.set_inheritable(request["pipe"], False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of this process is gigabytes
    faulthandler.enable(all_threads=False)
    outcome = _outcome(request)
    with os.fdopen(request["pipe"], "w") as pipe:
        json.dump(asdict(outcome), pipe)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # tearing down JAX and torch is slow, and is not what is being checked


def _outcome(request: dict[str, Any]) -> Outcome:
    module, function = request["entry"].split(":")
    try:
        lock = read_lock(Path(request["lock"]), request["environment"]) if request["lock"] else None
        check = getattr(importlib.import_module(f"verify.{module}"), function)
        outcome: Outcome = check(lock, **request["arguments"])
    except Fault as fault:
        return Outcome(FAILED, str(fault))
    except Exception:
        fix = "Fix: reinstall the package that these lines name, in its locked version"
        return Outcome(FAILED, traceback.format_exc(limit=-3)[-2000:] + fix)
    return outcome

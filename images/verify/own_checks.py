"""The user's `checks` and `gpu_checks`, which an image holds as a file."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from verify.lockfile import DamagedLock

FILE_NAME = "checks.json"  # beside the lock


@dataclass(frozen=True)
class OwnChecks:
    anywhere: tuple[str, ...] = ()
    on_gpus: tuple[str, ...] = ()
    folder: str = "/"


def read_own_checks(lock: Path) -> OwnChecks:
    path = lock.with_name(FILE_NAME)
    try:
        raw = json.loads(path.read_bytes())
        if raw["version"] != 1:
            raise ValueError(f"it has version {raw['version']}, not 1")
        anywhere, on_gpus = (tuple(map(str, raw[key])) for key in ("checks", "gpu_checks"))
        return OwnChecks(anywhere, on_gpus, str(raw["workdir"]))
    except FileNotFoundError:
        return OwnChecks()
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedLock(f"{path} cannot be read as the image's own checks: {error}") from error

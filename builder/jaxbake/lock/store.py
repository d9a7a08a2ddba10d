"""The lock as a file."""

import json
from pathlib import Path

from pydantic import ValidationError

from jaxbake.errors import BadInput, first_fault
from jaxbake.formats import parse_json
from jaxbake.limits import LOCK, read_limited
from jaxbake.lock.model import LOCK_VERSION, Lock

_RESTORE = LOCK.way_out


def dump_lock(lock: Lock) -> bytes:
    return (json.dumps(lock.model_dump(mode="json"), indent=2) + "\n").encode()


def read_lock(path: Path) -> Lock:
    try:
        content = parse_json(read_limited(path, LOCK))
    except OSError as error:
        raise BadInput(f"Cannot read the lock {path}: {error.strerror}.", _RESTORE) from None
    except ValueError as error:
        raise BadInput(f"The lock {path} is damaged: {error}.", _RESTORE) from None
    version = content.get("version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > LOCK_VERSION:
        raise BadInput(
            f"The lock {path} has version {version}, and this jaxbake reads {LOCK_VERSION}.",
            "Upgrade jaxbake.",
        )
    try:
        return Lock.model_validate(content)
    except ValidationError as error:
        raise BadInput(f"The lock {path} is damaged at {first_fault(error)}.", _RESTORE) from None

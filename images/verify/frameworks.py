"""Importing JAX or torch so that a failure, even a crash, names the versions at odds."""

from __future__ import annotations

import importlib
from typing import Any

from verify.installed import distributions
from verify.outcome import Fault, announce

_BINARY_PARTNERS = {"jax": ("jaxlib", "numpy", "scipy", "ml-dtypes"), "torch": ("numpy",)}
MISMATCH_FIX = (
    "install versions that belong together; JAX before 0.4.26 and torch before 2.3 need numpy<2"
)


def with_versions(name: str) -> str:
    present = (distributions().get(each) for each in (name, *_BINARY_PARTNERS[name]))
    return f"{name} ({', '.join(str(each) for each in present if each)})"


def import_framework(name: str) -> Any:
    what = f"importing {with_versions(name)}"
    announce(what)
    try:
        module = importlib.import_module(name)
    except Exception as error:
        raise Fault(
            f"{what} fails: {type(error).__name__}: {error}\nFix: {MISMATCH_FIX}"
        ) from error
    announce(f"starting {with_versions(name)}")
    return module

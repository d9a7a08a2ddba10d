"""The scripts of images/fetch whose rules both engines follow."""

import functools
from runpy import run_path
from types import SimpleNamespace

from jaxbake.places import shipped_dir


@functools.cache
def shipped_script(path: str) -> SimpleNamespace:
    return SimpleNamespace(**run_path(str(shipped_dir() / path)))

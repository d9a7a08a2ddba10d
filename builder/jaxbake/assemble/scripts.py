"""The scripts of images/fetch whose rules both engines follow."""

import functools
from runpy import run_path
from types import SimpleNamespace

from jaxbake.files import sha256_of
from jaxbake.places import shipped_dir


@functools.cache
def shipped_script(path: str) -> SimpleNamespace:
    """Its globals, and `checksum` for the identity of the parts that follow it."""
    file = shipped_dir() / path
    return SimpleNamespace(**run_path(str(file)), checksum=sha256_of(file))

"""Lock -> images/<id>/."""

from jaxbake.render.cell_files import base_reference, cell_files, script_files
from jaxbake.render.settings import lock_checksum
from jaxbake.render.store import (
    find_drift,
    find_orphans,
    is_fresh,
    remove_orphan,
    stored_locks,
    write_cell,
)

__all__ = [
    "base_reference",
    "cell_files",
    "find_drift",
    "find_orphans",
    "is_fresh",
    "lock_checksum",
    "remove_orphan",
    "script_files",
    "stored_locks",
    "write_cell",
]

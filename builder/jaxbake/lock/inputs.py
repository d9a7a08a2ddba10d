"""The checksum that binds a lock to its cell."""

import hashlib
import json
from dataclasses import fields

from jaxbake.matrix.cell import Cell
from jaxbake.pins.reading import project_checksum
from jaxbake.pins.requirements import package_lines


def inputs_checksum(cell: Cell) -> str:
    """The same on every machine. Defaults are left out, so that a new key stales no lock."""
    inputs: dict[str, object] = {
        field.name: getattr(cell, field.name)
        for field in fields(cell)
        if field.compare and field.name != "folder"
        if getattr(cell, field.name) != field.default
    }
    if cell.gpus:
        inputs["gpus"] = sorted([gpu.name, gpu.compute_capability] for gpu in cell.gpus)
    if cell.packages:
        inputs["packages"] = sorted(
            {
                ("-c" * item.only_constrains) + "".join(item.text.split())
                for item in package_lines(cell)
            }
        )
    if cell.project:
        inputs["project"] = project_checksum(cell)
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()

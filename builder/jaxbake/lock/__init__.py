"""Resolve a cell, explain a refusal, and find the nearest cell that works."""

from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.model import Lock
from jaxbake.lock.plan import Plan, plan_cells
from jaxbake.lock.store import dump_lock, read_lock

__all__ = ["Lock", "Plan", "dump_lock", "inputs_checksum", "plan_cells", "read_lock"]

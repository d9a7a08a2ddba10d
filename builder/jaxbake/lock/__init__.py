"""Resolve a cell, explain a refusal, and find the nearest cell that works."""

from jaxbake.lock.inputs import inputs_checksum
from jaxbake.lock.model import Lock
from jaxbake.lock.store import dump_lock, read_lock

__all__ = ["Lock", "dump_lock", "inputs_checksum", "read_lock"]

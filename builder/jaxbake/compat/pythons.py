"""The releases of Python, as major.minor and oldest first."""

from jaxbake.compat.tables import facts
from jaxbake.compat.versions import numbers

# It runs past the facts, since a JAX newer than they are is allowed on any later Python.
PYTHONS = tuple(f"3.{minor}" for minor in range(6, 31))
USUAL_PYTHON = "3.12"  # where nothing names one
_OLDEST_VERIFIED = (3, 8)  # `jaxbake-verify` runs on no older one


def suggested_pythons() -> list[str]:
    """Those fit to propose without asking an index: up to the newest that a known jaxlib has."""
    newest = max(numbers(row.last) for row in facts().jaxlib_pythons.values())
    return [python for python in PYTHONS if _OLDEST_VERIFIED <= numbers(python) <= newest]

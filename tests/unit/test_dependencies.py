"""pyproject.toml declares all that builder/ imports, even what another dependency brings along."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]


def imported_modules():
    for path in (ROOT / "builder").rglob("*.py"):
        if path.match("simulator/inside/*"):
            continue  # these run in an image, on its packages
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def test_every_distribution_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {canonicalize_name(Requirement(text).name) for text in project["dependencies"]}
    modules = {name.partition(".")[0] for name in imported_modules()}
    providers = packages_distributions()
    imported = {
        canonicalize_name(providers.get(module, [module])[0])
        for module in modules - sys.stdlib_module_names - {"jaxbake"}
    }
    assert {"httpx", "pyyaml"} < imported
    assert imported - declared == set()

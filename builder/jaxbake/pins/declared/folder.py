"""The package in a folder, of which each of three files may declare a part."""

from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from jaxbake.errors import BadInput
from jaxbake.pins.declared.package import DeclaredPackage, Unknown
from jaxbake.pins.declared.pyproject import read_pyproject
from jaxbake.pins.declared.setuptools_files import read_setup_file
from jaxbake.pins.requirements import SETUP_SUFFIXES, FileSet, shown

PACKAGE_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def read_package(folder: Path, files: FileSet, named: Path | None = None) -> DeclaredPackage | None:
    """The file `named` comes first. A later file is read only for what those before leave open."""
    beside = [folder / name for name in PACKAGE_FILES if files.has(folder / name)]
    package: DeclaredPackage | None = None
    for path in dict.fromkeys([named, *beside] if named else beside):
        if package and _is_settled(package):
            break
        is_setup = path.suffix.lower() in SETUP_SUFFIXES
        found = read_setup_file(path, files) if is_setup else read_pyproject(path, files)
        _check_python(found)
        package = _merged(package, found) if package else found
    return package


def _is_settled(package: DeclaredPackage) -> bool:
    return package.path.suffix.lower() == ".toml" and bool(package.requirements)


def _merged(first: DeclaredPackage, second: DeclaredPackage) -> DeclaredPackage:
    first.name, first.python = first.name or second.name, first.python or second.python
    first.extras, first.groups = second.extras | first.extras, second.groups | first.groups
    known = [each for each in first.requirements or () if not isinstance(each, Unknown)]
    if not known and (second.requirements or first.requirements is None):
        first.requirements = second.requirements
    return first


def _check_python(package: DeclaredPackage) -> None:
    text = str(package.python)
    try:
        # Old packages write `>=3.7.*` and a bare `3.10`, which pip once took.
        clauses = [each.strip() for each in text.split(",") if each.strip()]
        clauses = [f"=={c.removesuffix('.*')}.*" if c[0].isdigit() else c for c in clauses]
        clauses = [each.removesuffix(".*") if each[0] in "<>" else each for each in clauses]
        package.python = str(SpecifierSet(",".join(clauses)))
    except InvalidSpecifier:
        raise BadInput(
            f"`project`: {package.path} asks for Python {shown(text)}, which is no range.",
            'Write it like ">=3.11".',
        ) from None

"""Small projects, as the text of their files."""

from textwrap import dedent

from jaxbake.pins.reading import read_project
from jaxbake.platforms import AMD64
from support.world import cell

CHANNEL = "https://conda.example.org/conda-forge"


def project(folder, files, name=".", **keys):
    """A cell whose `project` is `name` among these files."""
    for file, text in files.items():
        (path := folder / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text))
    return cell("12.9", folder, project=name, **keys)


def read(folder, files, name=".", on="3.12.99", **keys):
    return read_project(project(folder, files, name, **keys)).on(on, AMD64)


def installed(pinned):
    """Pins as `name==version`, and the requirements that are not pinned."""
    return {f"{p.name}=={p.version}" for p in pinned.pins if p.installs} | set(pinned.unpinned)


def warnings(pinned):
    return {finding.rule: finding.message for finding in pinned.warnings}


def pyproject(*dependencies, rest=""):
    return f'[project]\nname = "app"\ndependencies = {list(dependencies)!r}\n{dedent(rest)}'


def poetry_package(name, version, *lines):
    return "\n".join(["[[package]]", f'name = "{name}"', f'version = "{version}"', *lines, ""])


def poetry_lock(*packages, version="2.1", python="^3.10", rest=""):
    metadata = f'[metadata]\nlock-version = "{version}"\npython-versions = "{python}"\n'
    return "\n".join([*packages, metadata, dedent(rest)])


def environment(*conda, pip=()):
    section = "".join(f"    - {line}\n" for line in pip)
    listed = "".join(f"  - {line}\n" for line in conda) + (section and f"  - pip:\n{section}")
    return f"name: app\nchannels: [conda-forge]\ndependencies:\n{listed}"


def pixi_lock(environments, records="", version=6):
    """Each package is a conda file's stem, or an entry such as `pypi: URL`."""
    text = f"version: {version}\nenvironments:\n"
    for name, packages in environments.items():
        text += f"  {name}:\n    packages:\n      linux-64:\n"
        text += "".join(f"      - {p if ': ' in p else conda_entry(p)}\n" for p in packages)
    return text + (records and f"packages:\n{dedent(records)}")


def conda_entry(stem):
    return f"conda: {CHANNEL}/linux-64/{stem}.conda"

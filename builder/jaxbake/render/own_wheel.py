"""The running jaxbake as a wheel.

It is packed from the files that run. Where they came from is no help to a CI runner: that may be a
local path, need a login, or lack the changes in a clone.
"""

import base64
import contextlib
import hashlib
import io
import zipfile
from pathlib import Path

import jaxbake
from jaxbake.errors import BadInput
from jaxbake.leftovers import temporary_folder
from jaxbake.places import is_installed, shipped_dir

_PACKAGE = Path(jaxbake.__file__).resolve().parent
# The other files in .dist-info are an installer's notes. direct_url.json can hold a token.
_METADATA = ("METADATA", "WHEEL", "entry_points.txt", "licenses/*")


class UnknownOrigin(BadInput):
    """There is nothing to make a wheel from."""


def own_wheel() -> tuple[str, bytes]:
    """Its file name and content. The same files give the same bytes, however they got here."""
    files = _installed_files() if is_installed(shipped_dir()) else _built_files(shipped_dir())
    [info] = {name.partition("/")[0] for name in files} - {"jaxbake"}
    record = [f"{name},sha256={_hash(files[name])},{len(files[name])}\n" for name in sorted(files)]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name in sorted(files, key=lambda name: (name.startswith(info), name)):
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16
            archive.writestr(member, files[name], zipfile.ZIP_DEFLATED)
    return f"{info.removesuffix('.dist-info')}-py3-none-any.whl", wheel.getvalue()


def holds_own_code(wheel: bytes) -> bool:
    """Whether the wheel has each module of the running jaxbake, unchanged."""
    modules = {f"jaxbake/{it.relative_to(_PACKAGE)}": it for it in _PACKAGE.rglob("*.py")}
    with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
        return all(
            sizes.get(name) == path.stat().st_size and archive.read(name) == path.read_bytes()
            for name, path in modules.items()
        )


def _installed_files() -> dict[str, bytes]:
    site = _PACKAGE.parent
    found = [path.parent for path in site.glob("jaxbake-*.dist-info/METADATA")]
    if len(found) != 1:
        raise UnknownOrigin(f"{site} holds {len(found)} .dist-info folders of jaxbake, not one.")
    paths = [*_PACKAGE.rglob("*"), *(path for name in _METADATA for path in found[0].glob(name))]
    return {
        path.relative_to(site).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file() and path.parent.name != "__pycache__"
    }


def _built_files(clone: Path) -> dict[str, bytes]:
    """By the clone's own pyproject.toml: an editable install's metadata may be out of date."""
    from hatchling.build import build_wheel

    if not (clone / "pyproject.toml").is_file():
        raise UnknownOrigin(f"jaxbake runs from {clone}, which has no pyproject.toml.")
    with temporary_folder() as scratch, contextlib.chdir(clone):
        try:
            built = Path(scratch, build_wheel(scratch))
        except (ValueError, TypeError, OSError) as error:
            raise UnknownOrigin(f"No wheel can be built in {clone}: {error}") from None
        with zipfile.ZipFile(built) as archive:
            names = [name for name in archive.namelist() if not name.endswith("-info/RECORD")]
            return {name: archive.read(name) for name in names}


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")

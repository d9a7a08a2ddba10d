"""What a Container Device Interface spec says that NVIDIA's GPUs need in a container."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from jaxbake.errors import OutsideTrouble, first_fault
from jaxbake.formats import parse_json, parse_yaml
from jaxbake.limits import HOST_FILE, read_limited
from jaxbake.text import as_text

FOLDERS = (Path("/var/run/cdi"), Path("/etc/cdi"))  # the first has precedence
REGENERATE = "Have an administrator write it anew with `nvidia-ctk cdi generate`"
_KIND = "nvidia.com/gpu"


class _Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


class _Node(_Model):
    path: str
    host_path: str | None = None


class _Mount(_Model):
    host_path: str
    container_path: str


class _Edits(_Model):
    """Hooks are left out. NVIDIA's make the libraries known to the loader, as jaxbake does."""

    env: list[str] | None = None
    device_nodes: list[_Node] | None = None
    mounts: list[_Mount] | None = None


class _Device(_Model):
    name: str
    container_edits: _Edits


class Spec(_Model):
    kind: str
    devices: list[_Device]
    container_edits: _Edits = _Edits()

    @property
    def environment(self) -> dict[str, str]:
        return dict(pair.partition("=")[::2] for it in self._edits() for pair in it.env or ())

    @property
    def mounts(self) -> dict[str, Path]:
        """A path in the container -> the host's."""
        found: dict[str, Path] = {}
        for edits in self._edits():
            found |= {it.path: Path(it.host_path or it.path) for it in edits.device_nodes or ()}
            found |= {it.container_path: Path(it.host_path) for it in edits.mounts or ()}
        return found

    def _edits(self) -> Iterator[_Edits]:
        yield self.container_edits
        every = [device for device in self.devices if device.name == "all"] or self.devices
        yield from (device.container_edits for device in every)


def find_spec() -> tuple[Path, Spec] | None:
    for file in (file for folder in FOLDERS for file in sorted(folder.glob("*"))):
        if file.suffix not in (".json", ".yaml"):
            continue
        try:
            content = read_limited(file, HOST_FILE)
        except OSError:  # root's alone, as `nvidia-ctk` once wrote them
            continue
        if _KIND.encode() in content and (spec := _parsed(file, content)).kind == _KIND:
            return file, spec
    return None


def _parsed(file: Path, content: bytes) -> Spec:
    try:
        is_json = file.suffix == ".json"
        return Spec.model_validate(parse_json(content) if is_json else parse_yaml(as_text(content)))
    except ValueError as error:
        fault = first_fault(error) if isinstance(error, ValidationError) else error
        raise OutsideTrouble(
            f"{file} is not a CDI spec: {fault}.", f"{REGENERATE}, or pass --no-gpu."
        ) from None

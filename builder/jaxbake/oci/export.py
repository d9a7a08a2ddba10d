"""Images as files, for Apptainer and for sites with no registry."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jaxbake.cache.leases import exclusive
from jaxbake.errors import BadInput
from jaxbake.files import replacing, sha256_of, write_atomically
from jaxbake.formats import parse_json
from jaxbake.limits import RECORD, read_limited
from jaxbake.oci.layout import (
    LAYOUT_MARK,
    TAG_ANNOTATION,
    TaggedImage,
    blob_files,
    index_document,
    index_entries,
    whole_archive,
)
from jaxbake.oci.tar import TarEntry, file_entries, stream_tar
from jaxbake.progress import Progress

LAYOUT, ARCHIVE = "oci", "docker-archive"


@dataclass(frozen=True)
class Output:
    kind: str
    path: Path

    def __str__(self) -> str:
        return f"{self.kind}:{self.path}"


def check_output(text: str) -> Output:
    """Parse --output. A place that cannot be written is refused now, before the slow build."""
    kind, _, place = text.partition(":")
    if kind not in (LAYOUT, ARCHIVE) or not place:
        raise BadInput(
            f"--output {text} is not understood.", f"Give {LAYOUT}:DIR or {ARCHIVE}:FILE."
        )
    path = Path(os.path.expanduser(place))  # noqa: PTH111 - Path's own raises for an unknown user
    if ":" in path.name:
        raise BadInput(
            f"--output {text} names a tag, but an image carries only the tags that it has earned.",
            "Give only the path.",
        )
    if kind == LAYOUT:
        _existing_entries(path)
    elif path.exists() and not path.is_file():
        raise BadInput(f"{path} is not a regular file.", f"Name a file, as in {ARCHIVE}:jax.tar.")
    folders = [path, *path.absolute().parents][kind == ARCHIVE :]
    nearest = next(folder for folder in folders if folder.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise BadInput(f"{nearest} is not a folder that you can write to.", "Name another place.")
    return Output(kind, path)


def export_images(images: Sequence[TaggedImage], output: Output, progress: Progress) -> None:
    """An archive is replaced. A layout keeps its other images, and shares their blobs."""
    members = file_entries(blob_files(images))
    with progress.step(f"Writing {output}", sum(m.size for m in members)) as advance:
        if output.kind == ARCHIVE:
            with replacing(output.path) as scratch, scratch.open("wb") as file:
                for chunk in stream_tar(file_entries(whole_archive(images))):
                    advance(file.write(chunk))
            return
        write_atomically(output.path / "oci-layout", LAYOUT_MARK)
        for member in members:
            _copy(member, output.path / member.path)
            advance(member.size)
        # Last, so that an interrupted export names no image that is not whole.
        with exclusive("export"):
            new = [entry for named in images for entry in index_entries(named)]
            tags = set(map(_tag, new))
            kept = [entry for entry in _existing_entries(output.path) if _tag(entry) not in tags]
            write_atomically(output.path / "index.json", index_document([*kept, *new]))


def _copy(member: TarEntry, target: Path) -> None:
    if not target.is_file() or sha256_of(target) != target.name:
        with replacing(target) as scratch, scratch.open("wb") as file:
            file.writelines(member.chunks())


def _existing_entries(folder: Path) -> list[dict[str, Any]]:
    way_out = "Name a new or empty folder."
    is_empty = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_empty and not (folder / "oci-layout").is_file():
        raise BadInput(f"{folder} exists and is not an OCI layout.", way_out)
    try:
        entries = parse_json(read_limited(folder / "index.json", RECORD))["manifests"] or []
        return [dict(entry) for entry in entries]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{folder / 'index.json'} is damaged.", way_out) from error


def _tag(entry: Mapping[str, Any]) -> object:
    return (entry.get("annotations") or {}).get(TAG_ANNOTATION)

"""What --output asks for, and images as an OCI layout or an archive."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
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

LAYOUT, ARCHIVE, SIF, SQUASHFS = "oci", "docker-archive", "sif", "squashfs"
_FILE_NAMES = {ARCHIVE: "jax.tar", SIF: "jax.sif", SQUASHFS: "jax.sqsh"}
KINDS_IN_WORDS = f"{LAYOUT}:DIR, {ARCHIVE}:FILE, {SIF}:FILE or {SQUASHFS}:FILE"


class Compression(StrEnum):
    ZSTD = "zstd"
    GZIP = "gzip"
    LZ4 = "lz4"


@dataclass(frozen=True)
class Output:
    kind: str
    path: Path
    compression: Compression = Compression.ZSTD  # of a SIF or a squashfs

    @property
    def is_squashed(self) -> bool:
        return self.kind in (SIF, SQUASHFS)

    def __str__(self) -> str:
        return f"{self.kind}:{self.path}"


def check_outputs(
    texts: Sequence[str], cell_ids: Sequence[str], compression: Compression | None
) -> list[Output]:
    outputs = list(map(check_output, texts))
    squashed = [output for output in outputs if output.is_squashed]
    if squashed and len(cell_ids) != 1:
        raise BadInput(
            f"{squashed[0]} holds one image, and {len(cell_ids)} cells are selected: "
            f"{', '.join(cell_ids)}.",
            "Select one with --id (ID=), or with --cuda (CUDA=) and the other selectors.",
        )
    if compression and not squashed:
        raise BadInput(
            f"--compression is only for --output {SIF}:FILE and {SQUASHFS}:FILE.",
            "Add one of them, or leave it out.",
        )
    kinds: dict[Path, str] = {}
    for output in outputs:
        if kinds.setdefault(output.path.resolve(), output.kind) != output.kind:
            raise BadInput(f"Two kinds of --output name {output.path}.", "Give each its own path.")
    return [replace(it, compression=compression or it.compression) for it in outputs]


def check_output(text: str) -> Output:
    """Parse --output. A place that cannot be written is refused now, before the slow build."""
    kind, _, place = text.partition(":")
    if kind not in (LAYOUT, *_FILE_NAMES) or not place:
        raise BadInput(f"--output {text} is not understood.", f"Give {KINDS_IN_WORDS}.")
    path = Path(os.path.expanduser(place))  # noqa: PTH111 - Path's own raises for an unknown user
    if ":" in path.name:
        raise BadInput(
            f"--output {text} names a tag, but an image carries only the tags that it has earned.",
            "Give only the path.",
        )
    if kind == LAYOUT:
        _existing_entries(path)
    elif path.exists() and not path.is_file():
        example = f"{kind}:{_FILE_NAMES[kind]}"
        raise BadInput(f"{path} is not a regular file.", f"Name a file, as in {example}.")
    folders = [path, *path.absolute().parents][kind != LAYOUT :]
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
    for named in images:  # Apptainer finds an image in a layout only by its digest
        progress.note(f"{named.references[0]} is {output}@{named.image.digest}")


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

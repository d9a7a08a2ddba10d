"""A job's changes, or its whole root, as a tar with true owners, even where there is only one UID.

The container itself lists and packs its files, under the job's fakeroot if it has one. So an
overlay and a copied folder give the same tar, and the launcher needs to know nothing of it.
"""

import os
import tarfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jaxbake.cache.leases import scratch_dir
from jaxbake.oci.tar import Files, file_entries, stream_tar
from jaxbake.runtime.model import Job, Outcome

# Path without the leading slash -> its header, for all that the unpacked image misrepresents.
Owners = Mapping[str, tarfile.TarInfo]

_SCRIPT = Path(__file__).with_name("changes.sh")
_FOLDER = "/.jaxbake-changes"
_BOUND = {"etc/hosts", "etc/hostname", "etc/resolv.conf"}  # the host may rewrite its own


def is_recorded(job: Job) -> bool:
    return job.keeps_changes or bool(job.changes) or "/" in job.outputs


def run_recorded(
    run: Callable[[Job], Outcome], job: Job, owners: Owners | None, tar: Path
) -> Outcome:
    """After status 0, `tar` holds the job's changes, or its whole root if it asks for that.

    `run` runs a job that is not recorded, in a root of the image that it may write to.
    `owners` is None where the container shows the true ones.
    """
    with scratch_dir() as folder:
        inputs = _inputs(job, owners or {}, folder)
        outputs = {path: file for path, file in job.outputs.items() if path != "/"}
        wrapped = replace(
            job,
            command=["/bin/sh", f"{_FOLDER}/{_SCRIPT.name}", *job.command],
            files={f"{_FOLDER}/{name}": it for name, it in inputs.items()},
            archive=None,
            outputs={**outputs, f"{_FOLDER}/out": folder / "out.tar"},
            keeps_changes=False,
            changes=None,
            fakeroot=None,
        )
        if (outcome := run(wrapped)).status == 0:
            _write_tar(folder / "out.tar", job, owners, tar)
        return outcome


def _inputs(job: Job, owners: Owners, folder: Path) -> Files:
    inputs: dict[str, bytes | Path] = {_SCRIPT.name: _SCRIPT}
    if "/" in job.outputs:
        inputs["whole"] = b""
    if job.archive:
        inputs["given/1.tar"] = job.archive
    if job.files:
        with (folder / "files.tar").open("wb") as file:
            file.writelines(stream_tar(file_entries(job.files)))
        inputs["given/2.tar"] = folder / "files.tar"
    if job.fakeroot:
        inputs["fakeroot.tar"] = job.fakeroot
        alike: dict[str, bytearray] = defaultdict(bytearray)
        for path, it in owners.items():
            if not it.isdev() and path.partition("/")[0] not in ("dev", "proc", "sys"):
                mode = "link" if it.issym() else f"{it.mode:04o}"
                alike[f"owned/{it.uid}:{it.gid},{mode}"] += os.fsencode(f"/{path}\0")
        inputs |= {name: bytes(paths) for name, paths in alike.items()}
    return inputs


def _write_tar(out: Path, job: Job, owners: Owners | None, tar: Path) -> None:
    with tarfile.open(out) as parts, tarfile.open(tar, "w") as target:
        before, after = (_listing(parts, name) for name in ("before", "after"))
        changed = {path for path in after if after[path] != before.get(path)} - _BOUND
        folders = {path for path, state in after.items() if state.startswith(b"d")} | {"."}
        removed = [path for path in before.keys() - after.keys() if _parent(path) in folders]
        if "/" in job.outputs:
            changed, removed = set(after), []
        wanted = changed | {above for path in (*changed, *removed) for above in _parents(path)}
        with tarfile.open(fileobj=parts.extractfile("out/files.tar"), mode="r:") as files:
            for member in (member for member in files if member.name in wanted):
                # With one UID it cannot have been given away.
                if owners is not None and not job.fakeroot and member.name in before:
                    old = owners.get(member.name, tarfile.TarInfo())
                    member.uid, member.gid = old.uid, old.gid
                target.addfile(member, files.extractfile(member) if member.isreg() else None)
        for path in map(PurePosixPath, sorted(removed)):
            target.addfile(tarfile.TarInfo(str(path.with_name(f".wh.{path.name}"))))


def _listing(parts: tarfile.TarFile, name: str) -> dict[str, bytes]:
    """Path -> its type, and all else that tells whether it has changed."""
    file = parts.extractfile(f"out/{name}")
    lines = file.read().split(b"\0")[:-1] if file else []
    return {os.fsdecode(line.split(b" ", 8)[8]): line for line in lines}


def _parent(path: str) -> str:
    return str(PurePosixPath(path).parent)


def _parents(path: str) -> Iterator[str]:
    return map(str, PurePosixPath(path).parents)

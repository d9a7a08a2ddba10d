"""Stack -> application. What an edit changes most often comes last."""

import functools
import hashlib
import json
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from jaxbake.assemble.application.credentials import suspect_files, suspect_variables
from jaxbake.assemble.application.installing import PackageInstaller
from jaxbake.assemble.application.jobs import layer_key
from jaxbake.assemble.application.package import find_package
from jaxbake.assemble.application.setup_layer import setup_layer
from jaxbake.assemble.application.source import read_source_tree
from jaxbake.assemble.inputs import BuildInputs
from jaxbake.assemble.layers.planning import engine_checksum
from jaxbake.assemble.layers.wheel import Scheme
from jaxbake.assemble.layers.writer import write_tar
from jaxbake.compat.versions import minor_of
from jaxbake.errors import BadInput
from jaxbake.lock.model import Lock
from jaxbake.matrix import Cell
from jaxbake.oci.blobs import find_layer, store_layer
from jaxbake.oci.image import Image, Layer
from jaxbake.oci.tar import EXECUTABLE, TarEntry, file_entries
from jaxbake.progress import Progress, format_size
from jaxbake.runtime.model import Job, Runtime
from jaxbake.spec.application import application_labels, application_spec, check_environment
from jaxbake.spec.image import ImageSpec
from jaxbake.spec.labels import SOURCE_LAYER_LABEL
from jaxbake.spec.paths import APP, OWN_CHECKS, PREFIX

_HOOK = Path(__file__).with_name("import_hook.py")
# A change to one of these costs no compilation.
_FOR_RUNNING = re.compile("(XLA|JAX|NCCL|TF)_.*")
_LISTED = 10


class Application:
    """Making one reads `source`, and refuses what is wrong before anything is downloaded."""

    def __init__(self, cell: Cell, lock: Lock, progress: Progress) -> None:
        self.cell, self.lock, self.progress = cell, lock, progress
        check_environment(cell, lock)
        self.tree = read_source_tree(cell) if cell.source else None
        self.package = find_package(self.tree) if self.tree else None
        self._warn()

    @functools.cached_property
    def checksum(self) -> str:
        """Of all that decides its layers and settings."""
        code = sorted(Path(__file__).parent.glob("*.py"))
        written_by = hashlib.sha256(b"".join(map(Path.read_bytes, code))).hexdigest()
        labels = application_labels(self.cell, self._source_checksum, "")
        return layer_key(labels, self.package and self.package.variables, written_by)

    def append_to(self, stack: Image, runtime: Runtime, inputs: BuildInputs) -> Image:
        cell, spec = self.cell, application_spec(self.cell, stack)
        below, generated = self._installed(stack, spec, runtime, inputs)
        below += self._folders_and_hook(spec)
        source = self._source(generated)
        changes = []
        if cell.setup:
            # Without the checks, the user and the command, whose edits are to run nothing again.
            image = _for_jobs(stack, spec.environment).append([*below, *source])
            changes = [setup_layer(runtime, image, inputs.base.image, cell, self.progress)]
        labels = application_labels(cell, self._source_checksum, inputs.recipe)
        labels |= {SOURCE_LAYER_LABEL: source[0].diff_id} if source else {}
        config = replace(spec, labels=labels).config(stack.config)
        image = stack.append([*below, *self._checks(config), *source, *changes], config)
        _check_user(runtime, image, cell.user or "")
        return image

    @property
    def _source_checksum(self) -> str:
        return self.tree.checksum if self.tree else ""

    def _installed(
        self, stack: Image, spec: ImageSpec, runtime: Runtime, inputs: BuildInputs
    ) -> tuple[list[Layer], frozenset[str]]:
        if not (self.tree and self.package):
            return [], frozenset()
        seen = {name: it for name, it in spec.environment.items() if not _FOR_RUNNING.match(name)}
        image = _for_jobs(stack, seen)
        installer = PackageInstaller(runtime, inputs, self.tree, self.package, image, self.progress)
        return installer.install()

    def _folders_and_hook(self, spec: ImageSpec) -> list[Layer]:
        workdir = PurePosixPath(spec.workdir or "/")
        folders = [APP] if self.cell.setup else []
        is_given = self.tree and f"{workdir}"[len(APP) + 1 :] in self.tree.files
        folders += [str(workdir)] if workdir.is_relative_to(APP) and not is_given else []
        site = Scheme(PREFIX, minor_of(self.lock.python.version)).site_packages
        hook = {
            f"{site}/_jaxbake_application.py": _HOOK.read_bytes(),
            # Its name comes after those of editable installs, whose finders go first.
            f"{site}/zz_jaxbake_application.pth": b"import _jaxbake_application\n",
        }
        return _small_layer(f"the way to {APP}", hook if self.tree else {}, folders)

    def _checks(self, config: dict[str, object]) -> list[Layer]:
        own = {"checks": self.cell.checks, "gpu_checks": self.cell.gpu_checks}
        document = {"version": 1, "workdir": config.get("WorkingDir", "/"), **own}
        files = {OWN_CHECKS: json.dumps(document, indent=2).encode() + b"\n"}
        return _small_layer("the application's checks", files if any(own.values()) else {})

    def _source(self, generated: frozenset[str]) -> list[Layer]:
        if (tree := self.tree) is None:
            return []

        def entries() -> Iterator[TarEntry]:
            sizes = [file.size for file in tree.files.values() if file.is_regular]
            size = format_size(sum(sizes))
            self.progress.note(f"Copying {len(sizes):,} files of {tree.root} to {APP}: {size}.")
            return tree.entries(but=generated)

        return [_layer("the source", [tree.checksum, sorted(generated)], entries)]

    def _warn(self) -> None:
        warn, public = self.progress.warn, "Everyone who gets the image can read"
        if self.tree and self.tree.links_out:
            warn(f"Left out, as links that lead out of `source`: {_listed(self.tree.links_out)}.")
        if self.tree and (files := list(suspect_files(self.tree))):
            warn(
                f"{public} these files of `source`, which look like credentials: {_listed(files)}. "
                "Name them in its .dockerignore, or its .gitignore if it has only that."
            )
        if names := suspect_variables(self.cell):
            warn(
                f"{public} these of `env`, which look like credentials: {_listed(names)}. "
                "Set them when it runs instead."
            )


def _for_jobs(stack: Image, variables: Mapping[str, str]) -> Image:
    config = ImageSpec("", variables).config(stack.config)
    return stack.append((), {"Env": config["Env"], "Labels": stack.labels})


def _small_layer(
    title: str, files: Mapping[str, bytes], folders: Sequence[str] = ()
) -> list[Layer]:
    made = [TarEntry(folder, EXECUTABLE, kind=tarfile.DIRTYPE) for folder in folders]
    identity = [folders, {path: content.decode() for path, content in files.items()}]
    return [_layer(title, identity, lambda: [*made, *file_entries(files)])] if files or made else []


def _layer(title: str, identity: object, entries: Callable[[], Iterable[TarEntry]]) -> Layer:
    key = layer_key(title, engine_checksum(), identity)
    cached = find_layer(key) or store_layer(lambda writer: write_tar(entries(), writer), key)
    return Layer.cached(cached, title)


def _check_user(runtime: Runtime, image: Image, user: str) -> None:
    """A name that the image lacks would keep every container of it from starting."""
    for name, kind in zip(user.split(":"), ("passwd", "group"), strict=False):
        if name and not name.isdecimal():
            job = Job("looking for the user", ["getent", kind, name], user="0")
            if runtime.run(image, job).status != 0:
                program = "useradd" if kind == "passwd" else "groupadd"
                raise BadInput(
                    f"user: the image's /etc/{kind} has no {name}.",
                    f'Give a number, as in "1000:1000", or put `{program} {name}` in `setup`.',
                )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more

"""How images/ differs from what a git commit holds."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.lock.model import Lock
from jaxbake.matrix import Matrix
from jaxbake.render.cell_files import LOCK_FILE, SCRIPT_FOLDERS


class BaseCommit:
    """The commit that the working tree is compared with."""

    def __init__(self, matrix: Matrix, revision: str) -> None:
        self.folder, self.images = matrix.path.parent, matrix.images_dir.name
        found = _git(
            self.folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
        if found is None:
            raise BadInput(
                f"git knows no commit {revision!r} in {self.folder.absolute()}.",
                "Name one that this checkout has; a shallow clone may have to fetch it.",
            )
        self.commit = found.strip()

    def changed_cells(self, ids: list[str]) -> set[str]:
        """The ids whose folder in images/ has changed; all of them if a shared script has."""
        folders = set()
        for question in (
            ("diff", "--name-only", "--relative", "--no-renames", "-z", self.commit),
            ("ls-files", "--others", "--exclude-standard", "-z"),
        ):
            names = _git(self.folder, *question, "--", self.images)
            if names is None:
                raise OutsideTrouble(f"git could not compare {self.images} with {self.commit}.")
            folders |= {name.split("/")[1] for name in names.split("\0") if "/" in name}
        return set(ids) if folders & set(SCRIPT_FOLDERS) else folders & set(ids)

    def lock(self, cell_id: str) -> Lock | None:
        text = _git(self.folder, "show", f"{self.commit}:./{self.images}/{cell_id}/{LOCK_FILE}")
        try:
            return Lock.model_validate_json(text) if text else None
        except ValidationError:
            return None


def lock_changes(before: Lock, after: Lock) -> list[tuple[str, str, str]]:
    """Each row that differs: its name, and both values, with `-` for one that is absent."""
    old, new = dict(_rows(before)), dict(_rows(after))
    names = [name for name in new | old if old.get(name) != new.get(name)]
    return [(name, old.get(name) or "-", new.get(name) or "-") for name in names]


def _rows(lock: Lock) -> Iterator[tuple[str, str]]:
    """The lock as (name, value) rows. The envelope is first, since it matters most."""
    yield "oldest driver", lock.envelope.driver
    yield "compute capabilities", ", ".join(lock.envelope.compute_capabilities)
    yield "base", "@".join(filter(None, (lock.base.reference, lock.base.digest)))
    for suffix, environment in zip(("", " (torch's own)"), lock.environments, strict=False):
        yield from ((name + suffix, version) for name, version in environment.versions.items())
    compilers = (*lock.toolchain, *lock.c_compiler)
    for kind, packages in (("conda", lock.python.packages), ("toolchain", compilers)):
        yield from ((f"{it.name} ({kind})", f"{it.version} {it.build}") for it in packages)
    yield from ((f"{name} (apt)", "installed") for name in lock.apt)


def _git(folder: Path, *words: str) -> str | None:
    try:
        run = subprocess.run(["git", *words], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise OutsideTrouble("Comparing with a commit needs git, which is not on PATH.") from None
    return None if run.returncode else run.stdout.decode(errors="replace")

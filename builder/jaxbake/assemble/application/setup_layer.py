"""`setup`: the user's commands, and what they change as one layer."""

import re
from dataclasses import replace
from pathlib import Path

from jaxbake.assemble.application.jobs import failure, layer_key, project_job, store_changes
from jaxbake.assemble.base.apt import obtain_fakeroot
from jaxbake.cache.leases import exclusive, scratch_dir
from jaxbake.matrix import Cell
from jaxbake.oci.blobs import find_config, find_layer, store_config
from jaxbake.oci.image import Image, Layer
from jaxbake.progress import Progress
from jaxbake.runtime.model import Runtime
from jaxbake.spec.paths import APP
from jaxbake.text import quoted

_FAILED = "jaxbake: setup failed at"
# The commands are its arguments, so none can reach into another.
_EACH = f"""
umask 022; exec 2>&1; number=0
for command; do
    (cd {APP} && exec /bin/sh -ec "$command"); status=$?
    [ $status = 0 ] || {{ echo "{_FAILED} $number"; exit $status; }}
    number=$((number + 1))
done
"""


def setup_layer(
    runtime: Runtime, image: Image, base: Image, cell: Cell, progress: Progress
) -> Layer:
    commands = cell.setup
    key = layer_key("setup", image.fingerprint, commands)
    with exclusive(key):
        if (layer := find_layer(key)) is None:
            with progress.step("Running setup"), scratch_dir() as folder:
                script = ["/bin/sh", "-c", _EACH, "setup", *commands]
                job = project_job("running setup", script, folder / "changes.tar", cell)
                fakeroot = _fakeroot(runtime, base, folder)
                outcome = runtime.run(image, replace(job, fakeroot=fakeroot))
                if outcome.status != 0:
                    found = re.search(rf"{_FAILED} (\d+)\n\Z", outcome.stdout)
                    said = outcome.stdout[: found.start()] if found else outcome.stdout
                    raise failure(
                        f"The setup command {quoted(commands[int(found[1])])}"
                        if found
                        else "setup",
                        replace(outcome, stdout=said),
                        "Mend it. It runs as root, without a GPU; programs come from `apt` and "
                        "`conda`, and Python packages from `packages`.",
                    )
                layer, _ = store_changes(folder / "changes.tar", key)
    return Layer.cached(layer, "setup")


def _fakeroot(runtime: Runtime, base: Image, folder: Path) -> Path | None:
    """Cached, since `setup` runs again after every edit."""
    if not runtime.has_one_uid:
        return None
    if kept := find_config(key := layer_key("fakeroot", base.fingerprint)):
        return kept.path
    tar = obtain_fakeroot(runtime, base, folder)
    return tar and store_config(tar.read_bytes(), key).path

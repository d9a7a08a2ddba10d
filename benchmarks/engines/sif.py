"""A built image as a SIF: by jaxbake in each compression, and by `apptainer build`."""

import json
import os
from functools import partial

from ours import rootless_user
from stage import run, seconds_of

from jaxbake.oci.export import Compression
from support.programs import conda_programs


def measure_sif(stage):
    programs = conda_programs("apptainer")
    with rootless_user(stage) as (base, options):
        home = stage.folder / "user"
        build = [*stage.jaxbake, "build", "--no-gpu", "--base", base, "--id", stage.locks[0].id]
        run([*build, "--output", f"oci:{home}/layout"], **options)
        file = home / "jax.sif"
        for compression in Compression:
            command = [*build, "--output", f"sif:{file}", "--compression", compression]
            yield f"{compression} seconds", seconds_of(partial(run, command, **options))
            yield f"{compression} megabytes", _taken_away(file)
        [entry] = json.loads((home / "layout/index.json").read_text())["manifests"]
        source = f"oci:{home}/layout@{entry['digest']}"
        folders = (f"APPTAINER_{name}DIR" for name in ("TMP", "CONFIG", "CACHE"))
        own = dict.fromkeys(folders, home) | {"PATH": f"{programs}:{os.environ['PATH']}"}
        command = [programs / "apptainer", "build", file, source]
        yield "apptainer seconds", seconds_of(partial(run, command, env=os.environ | own))
        yield "apptainer megabytes", _taken_away(file)


def _taken_away(file):
    megabytes = file.stat().st_size / 1e6
    file.unlink()
    return megabytes

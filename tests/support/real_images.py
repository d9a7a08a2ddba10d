"""Cells of the default matrix, on real wheels."""

import json
import subprocess
import sys
from contextlib import contextmanager
from uuid import uuid4

from support.images import get_image, remove_image
from support.small_project import ROOT, assert_ordinary


@contextmanager
def real_cell(client, reused, *selection):
    """The image that `reused` names, or else the one that `make build` gives for the selection."""
    if reused:
        yield get_image(client, reused)
        return
    variables = [*selection, "BASE=bootstrap", f"REPOSITORY=real-{uuid4().hex[:12]}"]
    command = ["make", "--silent", "build", *variables, "ARGS=--json --no-gpu"]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    [built] = json.loads(run.stdout)["images"]
    try:
        assert_ordinary(run.stderr)
        yield get_image(client, built["image_id"])
    finally:
        for tag in built["tags"]:  # not by id: the developer's own build is the same image
            remove_image(client, tag)


def verified(image, *flags):
    """The report of `jaxbake verify`, which also stores a whole one."""
    command = [sys.executable, "-m", "jaxbake", "verify", image.id, "--json", "--no-gpu", *flags]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    report = json.loads(run.stdout)
    assert run.returncode == (report.get("level") == "failed"), run.stderr
    return report

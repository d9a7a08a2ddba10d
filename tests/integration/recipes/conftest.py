import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pytest

from jaxbake.runtime.docker.store import get_image
from jaxbake.verify.store import standing_report
from support.images import remove_image, run_in
from support.index import Index


@dataclass
class Inspected:
    tag: str
    checks: dict
    run: partial


@pytest.fixture
def page(tmp_path):
    """JAX's release page and PyTorch's own index."""
    with Index(tmp_path / "published") as page:
        yield page
    for wheel in page.folder.iterdir():  # pytest would keep gigabytes
        wheel.unlink()


@pytest.fixture
def inspected(docker_client, bootstrap, page, tmp_path):
    """Builds an entry as a user would, and holds it to the level `inspected`."""

    @contextmanager
    def build(**entry):
        matrix = {"repository": f"recipe-{os.getpid()}", "images": [{"base": "bootstrap"} | entry]}
        (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
        command = [sys.executable, "-m", "jaxbake", "build", "--json", "--no-gpu"]
        env = os.environ | page.publishers
        run = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        print(run.stderr)
        [built] = json.loads(run.stdout)["images"]
        try:
            assert built["level"] == "inspected"
            checks = {check.name: check for check in standing_report(built["fingerprint"]).checks}
            image = get_image(docker_client, built["image_id"])
            yield Inspected(built["tags"][0], checks, partial(run_in, docker_client, image))
        finally:
            if built["image_id"]:
                remove_image(docker_client, built["image_id"])

    return build

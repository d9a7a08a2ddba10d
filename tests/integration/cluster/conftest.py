import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from jaxbake.oci.tar import file_entry
from jaxbake.spec.paths import PREFIX, VERIFIER
from support.host_image import host_image, layer_of
from support.internals import passing_cache
from support.registry import running_registry
from support.releases import MadeUpImage, gpu_report
from support.shelf import jaxbake, nothing_of_the_developers, shelf  # noqa: F401
from support.small_project import ROOT

# For tests of the scripts alone. It logs what it was given, and claims a pass on an H100.
_VERIFIER = """#!/bin/bash
echo "arguments: $*" >&2
printenv >&2
case $FATE in
    killed) kill -KILL $$ ;;
    slow) echo waiting >&2; sleep 900 ;;
esac
report='{report}'
echo "${{report/FINGERPRINT/$4}}"
"""


@pytest.fixture(scope="session")
def tiny_image(tmp_path_factory):
    """A shell with jaxbake's labels, and no JAX."""
    folder = tmp_path_factory.mktemp("tiny")
    script = _VERIFIER.format(report=json.dumps(gpu_report("FINGERPRINT"), indent=2))
    layer = layer_of(folder / "own.tar", [file_entry(VERIFIER, script.encode(), 0o755)])
    config = {"Env": [f"PATH={PREFIX}/bin:/usr/bin"], "Labels": MadeUpImage.of().labels}
    return host_image(folder).append([layer], config)


@dataclass
class JaxImage:
    registry: object
    reference: str
    fingerprint: str
    sif: Path


@pytest.fixture(scope="module")  # its 5 GB must be gone before the recipes are built
def jax_image(registry_program, tmp_path_factory):
    """The first default cell: pushed, and as a SIF. No other has much smaller wheels."""
    sif = tmp_path_factory.mktemp("jax") / "jax.sif"
    with running_registry(registry_program) as registry:
        flags = ["--cuda=12.3", "--base=bootstrap", "--no-gpu", "--push", "--json"]
        flags += [f"--repository={registry.host}/jax", f"--output=sif:{sif}", "--compression=lz4"]
        with passing_cache():
            command = [sys.executable, "-m", "jaxbake", "build", "--runtime=rootless", *flags]
            run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        [built] = json.loads(run.stdout)["images"]
        yield JaxImage(registry, built["tags"][0], built["fingerprint"], sif)
        sif.unlink()

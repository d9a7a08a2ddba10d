"""Recipes built on real wheels. Each takes minutes and gigabytes, so they run only when asked."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from jaxbake.build import get_image
from support.cuda_base import cuda_base
from support.images import remove_image, run_in

pytestmark = [
    *(pytest.mark.docker, pytest.mark.network, pytest.mark.real_wheels),
    pytest.mark.skipif(not os.getenv("JAXBAKE_TEST_RECIPES"), reason="set JAXBAKE_TEST_RECIPES=1"),
]
ENTRY = {"cuda": "12.3", "cudnn": "9.10", "jax": "0.6.2", "python": "3.12", "gpus": ["A100"]}
TRAIN = """
import flax.linen as nn, jax, optax
x = jax.numpy.linspace(-1, 1, 64)[:, None]
model, adam = nn.Sequential([nn.Dense(16), nn.tanh, nn.Dense(1)]), optax.adam(0.02)
weights = model.init(jax.random.key(0), x)
state = adam.init(weights)
gradient = jax.jit(jax.value_and_grad(lambda w: ((model.apply(w, x) - x**2) ** 2).mean()))
for _ in range(300):
    loss, slopes = gradient(weights)
    updates, state = adam.update(slopes, state)
    weights = optax.apply_updates(weights, updates)
print(loss)
"""


@pytest.fixture
def inspected(docker_client, bootstrap, tmp_path):
    @contextmanager
    def build(**keys):
        entry = ENTRY | {"base": "bootstrap"} | keys
        matrix = {"repository": f"recipe-{os.getpid()}", "images": [entry]}
        (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
        command = [sys.executable, "-m", "jaxbake", "build", "--json", "--no-gpu"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        [built] = json.loads(run.stdout)["images"]
        try:
            assert built["level"] == "inspected", run.stderr
            yield get_image(docker_client, built["image_id"]), built["tags"][0]
        finally:
            if built["image_id"]:
                remove_image(docker_client, built["image_id"])

    return build


def test_flax_and_optax_train_a_model(docker_client, inspected):
    with inspected(packages=["flax", "optax"]) as (image, _):
        outcome = run_in(docker_client, image, f"JAX_PLATFORMS=cpu python -c '{TRAIN}'")
    assert float(outcome.stdout) < 0.01


def test_a_separate_torch_has_another_cudnn_major(docker_client, inspected):
    program = "import torch, torchvision; print(torch.backends.cudnn.version())"
    keys = {"torch": "2.1.2", "torch_mode": "separate", "packages": ["torchvision"]}
    with inspected(python="3.10", **keys) as (image, tag):
        assert run_in(docker_client, image, f"python-torch -c '{program}'").stdout == "8902\n"
    assert "cudnn9.10" in tag


def test_a_system_cell_is_tagged_with_what_its_base_holds(docker_client, bootstrap, inspected):
    with cuda_base(docker_client, bootstrap) as base:
        docker_client.api.tag(base.id, reference := f"site-{os.getpid()}")
        with inspected(libraries="system", cudnn="auto", base=reference) as (_, tag):
            assert ":cuda12.3-cudnn9.10-" in tag

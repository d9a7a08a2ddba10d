"""What jaxbake writes, against the OCI image specification. test_layers.py has the other engine."""

import os
import shutil

import pytest
from jsonschema import ValidationError

from jaxbake.publish.receipts import RECEIPT_TYPE
from support.images import get_image
from support.oci_schemas import (
    CONFIG,
    INDEX,
    LAYOUT,
    MANIFEST,
    validate,
    validate_layout,
    validate_repository,
)

pytestmark = [pytest.mark.docker, pytest.mark.network]
SBOM = "application/vnd.cyclonedx+json"
BLOB = {"mediaType": CONFIG, "digest": "sha256:" + "0" * 64, "size": 1}
IMAGE = {"schemaVersion": 2, "config": BLOB, "layers": [BLOB]}
SETTINGS = {"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": []}}


def test_a_release_and_its_layout_conform(docker_client, built, registry, tmp_path):
    state = shutil.copytree(os.environ["JAXBAKE_STATE"], tmp_path / "state")
    places = [f"--repository={registry.host}/jax", f"--output=oci:{tmp_path}/layout"]
    run = built.project.run("build", "--push", *places, STAND_IN_GPU="1", JAXBAKE_STATE=str(state))
    docker_client.api.tag(built.image.id, built.image.tags[0])  # a release loses its candidate tag
    for tag in set(get_image(docker_client, built.image.id).tags) - set(built.image.tags):
        docker_client.api.remove_image(tag)
    assert run.returncode == 0, run.stderr
    image = {INDEX: 1, MANIFEST: 1, CONFIG: 1}  # in the registry, the index lists the referrers
    assert validate_layout(tmp_path / "layout") == image
    assert validate_repository(registry, "jax") == image | {RECEIPT_TYPE: 1, SBOM: 1}


@pytest.mark.parametrize(
    ("media_type", "sound", "fault"),
    [
        (MANIFEST, IMAGE, {"layers": [BLOB | {"digest": "0"}]}),
        (MANIFEST, IMAGE, {"subject": {"digest": BLOB["digest"]}}),
        (INDEX, {"schemaVersion": 2, "manifests": [BLOB]}, {"annotations": {"a": 1}}),
        (CONFIG, SETTINGS, {"created": "2026-01-01 00:00"}),
        (LAYOUT, {"imageLayoutVersion": "1.0.0"}, {"imageLayoutVersion": "1"}),
    ],
)
def test_the_schemas_can_refuse(media_type, sound, fault):
    validate(sound, media_type)
    with pytest.raises(ValidationError):
        validate(sound | fault, media_type)

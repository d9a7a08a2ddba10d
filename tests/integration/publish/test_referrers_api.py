"""Releasing on a real registry with the referrers API, which lists the config's type for each."""

import httpx
import pytest

from support.releases import A100, STEM, MadeUpImage, gpu_report
from support.shelf import Shelf

pytestmark = [pytest.mark.network, pytest.mark.exhaustive]
IMAGE = MadeUpImage.of()


@pytest.fixture
def shelf(referrers_registry, name, tmp_path, jaxbake):
    return Shelf(referrers_registry, name, tmp_path, jaxbake)


def remove_receipt_tags(shelf):
    """As a clean-up rule would. Only the API then leads to the receipts."""
    for tag in shelf.receipts():
        address = f"http://{shelf.registry.host}/v2/{shelf.name}/manifests/{tag}"
        httpx.delete(address, trust_env=False).raise_for_status()
    assert shelf.receipts() == []


def test_the_registry_lists_a_releases_receipt(shelf):
    reference = shelf.released(IMAGE)
    assert shelf.held() == dict.fromkeys(["cuda12.3", STEM, IMAGE.twin], reference)
    listed = shelf.registry.get(f"{shelf.name}/referrers/{reference.partition('@')[2]}").json()
    [receipt] = shelf.receipts()
    assert shelf.registry.digest(shelf.name, receipt) in [m["digest"] for m in listed["manifests"]]


def test_a_pass_counts_without_its_tag(shelf):
    reference = shelf.attested(IMAGE)
    remove_receipt_tags(shelf)
    assert shelf.jaxbake("promote", reference).returncode == 0
    assert shelf.held()[STEM] == reference


def test_a_failure_stands_without_its_tag(shelf):
    reference = shelf.attested(IMAGE, failing="gpu-jax:0")
    remove_receipt_tags(shelf)
    assert shelf.attest(reference, gpu_report(IMAGE.fingerprint, [A100])).returncode == 0
    run = shelf.jaxbake("promote", reference)
    assert (run.returncode, "has failed on H100" in run.stderr) == (1, True)
    assert shelf.held() == {}

"""jaxbake's own store, filled from a registry."""

import pytest

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.platforms import AMD64
from jaxbake.progress import Progress
from jaxbake.runtime.errors import RegistryUnreachable
from jaxbake.runtime.local.store import LocalStore
from support.registry import free_port
from support.served_images import FORMS, serve
from support.tars import member, tar_of

pytestmark = pytest.mark.network


@pytest.fixture
def store(tmp_path, monkeypatch, own_registry_settings):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    return LocalStore(Progress())


@pytest.mark.parametrize("form", FORMS)
def test_a_pulled_image_keeps_its_blobs_and_its_origin(store, shared_registry, name, form):
    served = serve(f"{shared_registry.host}/{name}", form=form, platforms=["arm64", "amd64"])
    image = store.pull(served.reference, AMD64)
    assert [blob.digest for blob in image.pack(Progress()).layers] == served.blobs
    assert (image.tags, image.size) == ((served.reference,), sum(map(len, served.tars)))
    assert store.origin(image, served.reference) == served.pinned
    assert store.find(served.pinned).id == store.find(f"{served.reference}@{served.digest}").id
    moved = serve(f"{shared_registry.host}/{name}")
    assert store.registry_digest(served.reference) == moved.digest
    assert store.pull(served.reference, AMD64).id == image.id
    assert store.pull(moved.pinned, AMD64).tags == ()


def test_an_image_with_a_refused_member_is_not_kept(store, shared_registry, name):
    served = serve(f"{shared_registry.host}/{name}", [tar_of(member("../out"))])
    with pytest.raises(BadInput, match="outside"):
        store.pull(served.reference, AMD64)
    assert store.find(served.reference) is None


def test_only_a_registry_that_is_silent_is_unreachable(store, shared_registry, waits):
    for ask in (lambda reference: store.pull(reference, AMD64), store.registry_digest):
        with pytest.raises(RegistryUnreachable):
            ask(f"127.0.0.1:{free_port()}/image:1")
        with pytest.raises(OutsideTrouble) as refusal:
            ask(f"{shared_registry.host}/absent:1")
        assert not isinstance(refusal.value, RegistryUnreachable)

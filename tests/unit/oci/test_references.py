from contextlib import suppress

import pytest
from docker.auth import resolve_repository_name
from docker.utils import parse_repository_tag
from hypothesis import given
from hypothesis import strategies as st

from jaxbake.errors import BadInput
from jaxbake.oci.references import (
    Reference,
    check_pushable,
    check_reference,
    check_repository,
    is_image_id,
)

DIGEST = "sha256:" + "a" * 64
HOSTS = st.sampled_from(["localhost", "store:5000", "[::1]:5000", "Example.org", "10.0.0.1:80"])
PARTS = st.from_regex(r"[a-z0-9]{1,8}((_|__|-|--)[a-z0-9]{1,8})?", fullmatch=True)
TAGS = st.from_regex(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}", fullmatch=True)
DIGESTS = st.binary(min_size=32, max_size=32).map(lambda hashed: f"sha256:{hashed.hex()}")


@given(
    st.none() | HOSTS,
    st.lists(PARTS.filter(lambda part: part != "localhost"), min_size=1, max_size=4),
    st.none() | TAGS,
    st.none() | DIGESTS,
)
def test_a_reference_is_read_as_it_was_put_together(host, parts, tag, digest):
    repository = "/".join(filter(None, [host, *parts]))
    text = repository + (f":{tag}" if tag else "") + (f"@{digest}" if digest else "")
    named = Reference.parse(text, "--base")
    assert (named, str(named)) == (Reference(repository, tag, digest), text)
    assert named.registry == (host or "docker.io") == resolve_repository_name(repository)[0]
    assert named.path == "/".join(parts if host or parts[1:] else ["library", *parts])
    assert named.version == (parse_repository_tag(text)[1] or "latest")
    again = Reference.parse(named.full_name, "--base")
    assert (again.full_name, again.path) == (named.full_name, named.path)


@given(st.text("aZ0._-:/@[] \n", max_size=12) | st.text())
def test_any_text_is_refused_or_kept_whole(text):
    with suppress(BadInput):
        assert check_reference(text, "--base") == text
        assert text.isascii() and text.split() == [text] and not text.startswith("-")


@pytest.mark.parametrize(
    ("text", "full_name", "api_host"),
    [
        ("ubuntu:22.04", "docker.io/library/ubuntu:22.04", "registry-1.docker.io"),
        ("ubuntu", "docker.io/library/ubuntu:latest", "registry-1.docker.io"),
        ("example.org:5000", "docker.io/library/example.org:5000", "registry-1.docker.io"),
        (f"team/jax@{DIGEST}", f"docker.io/team/jax@{DIGEST}", "registry-1.docker.io"),
        ("index.docker.io/jax:1", "docker.io/library/jax:1", "registry-1.docker.io"),
        ("localhost/jax:1", "localhost/jax:1", "localhost"),
        (f"store:5000/a/b:1@{DIGEST}", f"store:5000/a/b:1@{DIGEST}", "store:5000"),
    ],
)
def test_a_name_is_completed_as_docker_does_it(text, full_name, api_host):
    named = Reference.parse(text, "--base")
    assert (named.full_name, named.api_host) == (full_name, api_host)


def test_a_pushed_image_needs_a_registry_and_a_tag_or_digest():
    pushed = Reference.parse_pushed(f"docker://store:5000/jax:tag@{DIGEST}")
    assert (pushed.repository, pushed.version) == ("store:5000/jax", DIGEST)
    with pytest.raises(BadInput, match="`store:5000/jax` has no tag"):
        Reference.parse_pushed("store:5000/jax")
    with pytest.raises(BadInput, match="`jax:tag` is a local name"):
        Reference.parse_pushed("jax:tag")
    with pytest.raises(BadInput, match="`jax` is a local name"):
        check_pushable("jax")


def test_an_image_id_is_whole_or_has_twelve_digits():
    assert all(map(is_image_id, [DIGEST, "a" * 64, "0123456789ab"]))
    assert not any(map(is_image_id, ["cafe", "a" * 65, f"jax@{DIGEST}", "0123456789ab:1"]))


@pytest.mark.parametrize(
    "text", ["jax", "localhost:5000/jax", "[::1]:5000/a/b", "Example.org/a__b"]
)
def test_a_repository(text):
    assert check_repository(text, "--repository") == text
    with pytest.raises(BadInput, match=r"^--repository: .* tag or digest"):
        check_repository(f"{text}:Tag_1.0@{DIGEST}", "--repository")


@pytest.mark.parametrize(
    "text",
    ["", "JAX", "jax\n", "a//b", "../a", "a AS b", "a:" + "t" * 129, "a" * 256, "u:hunter2@a.b/c"],
    ids=lambda text: repr(text[:20]),
)
def test_not_a_reference(text):
    with pytest.raises(BadInput, match=r"^--base: ") as caught:
        Reference.parse(text, "--base")
    assert "hunter2" not in str(caught.value)

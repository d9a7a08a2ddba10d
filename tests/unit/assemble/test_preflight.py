import pytest

from jaxbake.assemble.base.preflight import check_can_run, read_probe
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.runtime.docker.store import RegistryUnreachable, fingerprint, registry_trouble
from support.small_project import default_lock

DISK = "disk overlay 100 40 60 40% /\n"


@pytest.mark.parametrize(
    ("output", "error", "named"),
    [
        ("exec /bin/sh: exec format error", OutsideTrouble, "linux/amd64"),
        (f"glibc 2.36\n{DISK}", OutsideTrouble, "AVX"),
        (f"flags\t: sse2 avx_vnni\nglibc 2.36\n{DISK}", OutsideTrouble, "AVX"),
        (f"flags\t: avx\nglibc 2.17\n{DISK}", BadInput, "has glibc 2.17"),
        (f"flags\t: avx\n{DISK}", BadInput, "no glibc"),
        ("sh: df: not found\ndisk\n", BadInput, "df: not found"),
    ],
)
def test_a_machine_that_cannot_run_the_image_is_explained(output, error, named):
    with pytest.raises(error, match=named):
        check_can_run(read_probe(output), default_lock())


@pytest.mark.parametrize(
    ("said", "unreachable"),
    [
        ('Get "https://r.test/v2/": dial tcp: lookup r.test: no such host', True),
        ("net/http: request canceled while waiting for connection", True),
        ("net/http: TLS handshake timeout", True),
        ("toomanyrequests: You have reached your pull rate limit", False),
        ("manifest for r.test/cuda:1 not found: manifest unknown", False),
        ("unauthorized: authentication required", False),
        ("x509: certificate signed by unknown authority", False),
    ],
)
def test_only_a_registry_that_never_answered_allows_a_fallback(said, unreachable):
    assert isinstance(registry_trouble("pulling", said), RegistryUnreachable) == unreachable


def test_a_fingerprint_follows_layers_and_runtime_settings_only():
    config = {"Env": ["A=1"], "Cmd": ["python"]}
    original = fingerprint(["sha256:a"], config)
    assert fingerprint(["sha256:a"], config | {"Hostname": "x", "User": ""}) == original
    assert fingerprint(["sha256:a", "sha256:b"], config) != original
    assert fingerprint(["sha256:a"], config | {"Env": ["A=2"]}) != original
    assert fingerprint(["sha256:a"], config | {"Labels": {"a": "b"}}) != original

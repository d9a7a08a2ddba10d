"""Docker's config.json and credential helpers, read without the Docker SDK."""

import base64
import json
import os
import traceback

import pytest
from docker.auth import load_config

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.oci.registry.logins import Login, find_login

HUB = "https://index.docker.io/v1/"


def entry(text):
    return {"auth": base64.b64encode(text.encode()).decode()}


@pytest.fixture
def configure(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    helpers = {
        "echo": """printf '{"Username": "%s", "Secret": "%s"}' "$1" "$(cat)" """,
        "token": """echo '{"Username": "<token>", "Secret": "refresh"}'""",
        "lacking": "echo credentials not found in native keychain; exit 1",
        "blank": """echo '{"Username": "", "Secret": ""}'""",
        "locked": "echo hunter2; exit 1",
        "talkative": 'echo hunter2 >&2; echo \'{"Username": "me", "Secret": "hunter2"}\'',
        "garbled": "echo hunter2",
        "partial": """echo '{"Secret": "hunter2"}'""",
    }
    for name, script in helpers.items():
        (tmp_path / f"docker-credential-{name}").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / f"docker-credential-{name}").chmod(0o755)
    return lambda config: (tmp_path / "config.json").write_text(json.dumps(config))


STORED = {"auths": {"store.test": entry("me:filed")}}


@pytest.mark.parametrize(
    ("config", "registry", "login"),
    [
        ({"auths": {HUB: entry("me:a:secret")}}, "docker.io", Login("me", "a:secret")),
        ({"auths": {"http://store.test/v2/": entry("me:url")}}, "store.test", Login("me", "url")),
        (
            {"auths": {"https://store.test": entry("me:url"), "store.test": entry("me:exact")}},
            "store.test",
            Login("me", "exact"),
        ),
        (STORED, "store.test:5000", None),
        ({"auths": {"": entry("me:nameless")}}, "store.test", None),
        ({"auths": {"store.test": {}}}, "store.test", None),
        ({"auths": {"a.test": entry("me:") | {"identitytoken": "t"}}}, "a.test", Login(None, "t")),
        (STORED | {"credsStore": "echo"}, "store.test", Login("get", "store.test")),
        ({"credsStore": "echo"}, "docker.io", Login("get", HUB)),
        (
            {"credsStore": "echo", "credHelpers": {HUB: "token"}},
            "docker.io",
            Login(None, "refresh"),
        ),
        (STORED | {"credHelpers": {"other.test": "locked"}}, "store.test", Login("me", "filed")),
        (STORED | {"credsStore": "lacking"}, "store.test", Login("me", "filed")),
        (STORED | {"credsStore": "blank"}, "store.test", Login("me", "filed")),
    ],
)
def test_a_login_is_the_one_that_the_docker_sdk_finds(configure, config, registry, login):
    configure(config)
    assert find_login(registry) == login
    theirs = load_config().resolve_authconfig(registry) or {}
    secrets = [theirs[key] for key in ("IdentityToken", "Password", "password") if key in theirs]
    assert secrets == ([login.secret] if login else [])


def test_podmans_file_serves_where_dockers_has_no_login(configure, tmp_path):
    configure({"auths": {"a.test": entry("me:secret"), "b.test": {"auth": ""}}})
    others = {"a.test": entry("you:other"), "b.test": entry("you:other")}
    (tmp_path / "auth.json").write_text(json.dumps({"auths": others}))
    assert [find_login(host).user for host in others] == ["me", "you"]
    assert "secret" not in repr(find_login("a.test"))


@pytest.mark.parametrize("helper", ["absent", "locked", "garbled", "partial"])
def test_a_failed_helper_is_named_and_not_quoted(configure, helper):
    configure(STORED | {"credsStore": helper})
    with pytest.raises(OutsideTrouble, match=f"docker-credential-{helper}") as caught:
        find_login("store.test")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"auths": {"a": 1}}', json.dumps({"auths": {"a": entry("no colon")}})]
)
def test_a_damaged_file(configure, tmp_path, text):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(BadInput, match="damaged"):
        find_login("store.test")


def test_what_a_helper_prints_on_the_side_reaches_no_log(configure, capfd):
    configure({"credsStore": "talkative"})
    assert find_login("store.test") == Login("me", "hunter2")
    assert capfd.readouterr() == ("", "")

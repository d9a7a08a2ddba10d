"""No password is printed or stored, wherever it comes from, and none spoils a result."""

import base64
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from rich.table import Table

from jaxbake import redaction
from jaxbake.cli import github
from jaxbake.cli.console import console, print_document, print_json, say, say_quickly
from jaxbake.cli.main import main
from jaxbake.cli.progress import TerminalProgress
from jaxbake.errors import BadInput
from jaxbake.net.http import netrc_logins
from jaxbake.oci.registry.logins import find_login
from jaxbake.redaction import redact
from jaxbake.sources.client import IndexClient
from jaxbake.sources.git import parse_git_source
from jaxbake.sources.settings import conda_channel
from support.index import Index
from support.world import isolate

# Any piece that gets out is recognised by these letters, in either case.
PIECES = ["Zq7x", "zq7", "9ZQ7", "zq7.io"]
ODD = [*"/+=#@?%:, []&'\"\\é密", "%2F", "%41", "//", "==", "123"]
raw = st.lists(st.sampled_from(PIECES + ODD), max_size=5).map("".join)
passwords = st.builds("{}Zq7x{}zq7".format, st.sampled_from(["", "123/", "/", "@", "#"]), raw)
passwords |= passwords.map(lambda each: quote(each, safe=""))
DIGEST = "sha256:" + "0123456789abcdef" * 4
TAG = "cuda12.3-cudnn9.10-jax0.6.2-py3.12"
shared_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_clean(text):
    assert "zq7" not in text.lower(), text


@pytest.fixture
def fresh(tmp_path, monkeypatch, waits):
    """Gives each example a home of its own. A misread password must reach no name server."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            raise socket.gaierror("no such host")
        return look_up(host, *rest, **options)

    def start():
        monkeypatch.undo()
        monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
        monkeypatch.setattr("jaxbake.net.retry._is_stopped_within", lambda *_: False)
        redaction._secrets.clear()
        redaction._logins.clear()
        isolate(monkeypatch, home := Path(tempfile.mkdtemp(dir=tmp_path)))
        return home

    return start


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    with Index(tmp_path_factory.mktemp("refusing")) as index:
        index.status = 401
        yield index


def run(*arguments):
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
        pytest.raises(SystemExit) as ended,
    ):
        main(arguments)
    return ended.value.code, out.getvalue(), errors.getvalue()


VARIABLES = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "PIP_FIND_LINKS", "UV_FIND_LINKS"]
VARIABLES += ["HTTP_PROXY", "PIP_PROXY"]
FILES = {
    "pip.conf": lambda url: f"[global]\nindex-url = {url}\n",
    "uv.toml": lambda url: f"[[index]]\nurl = {json.dumps(url)}\ndefault = true\n",
    "requirements.txt": lambda url: f"acme @ {url}/acme-1.0-py3-none-any.whl\n",
    "included.txt": lambda url: f"-r {url}/more.txt\n",
}
KEYS = {
    "packages": lambda url: [f"acme @ {url}/acme-1.0-py3-none-any.whl"],
    "indexes": lambda url: [url],
    "project": lambda url: url,
    "base": lambda url: url,
}


@pytest.mark.parametrize("source", [*VARIABLES, *FILES, *KEYS, "argument"])
@settings(shared_fixtures, max_examples=int(os.environ.get("EXAMPLES", 3)))
@given(password=passwords)
@example(password="Zq7x/zq7+=")
@example(password="Zq7x#zq7")
def test_a_failing_command_shows_and_stores_no_password(
    fresh, refusing, monkeypatch, source, password
):
    home = fresh()
    url = refusing.url.replace("//", f"//ci:{password}@")
    entry = {"cuda": "12.8"}
    if source not in ("pip.conf", "uv.toml"):
        monkeypatch.setenv("PIP_INDEX_URL", refusing.url)
    monkeypatch.setenv("PIP_CONFIG_FILE", "pip.conf")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", refusing.root)
    for name, value in refusing.publishers.items():
        monkeypatch.setenv(name, value)
    if source in VARIABLES:
        monkeypatch.setenv(source, url)
    elif source in FILES:
        Path(source).write_text(FILES[source](url))
        entry |= {"project": source} if source.endswith(".txt") else {}
    elif source in KEYS:
        entry[source] = KEYS[source](url)
    Path("matrix.yaml").write_text(json.dumps({"images": [entry]}))

    code, out, errors = run("plan", "--json", *([url] if source == "argument" else []))

    assert code in (2, 3)
    assert_clean(out + "".join(errors.replace("│", "").split()))
    assert source == "argument" or json.loads(out)["error"]
    for file in filter(Path.is_file, (home / "cache").rglob("*")):
        assert_clean(file.read_text(errors="replace"))


@pytest.mark.parametrize("password", ["Zq7x/zq7+=", "Zq7x#zq7", "zq7?Zq7x", "123/zq7", "[zq7"])
@pytest.mark.parametrize("source", ["PIP_INDEX_URL", "HTTPS_PROXY", "UV_INDEX"])
def test_a_password_that_is_not_encoded_is_called_so(
    fresh, refusing, monkeypatch, source, password
):
    fresh()
    monkeypatch.setenv("PIP_INDEX_URL", refusing.url)
    monkeypatch.setenv(source, refusing.url.replace("//", f"//ci:{password}@"))
    Path("matrix.yaml").write_text('images: [{cuda: "12.8"}]')
    code, _, errors = run("plan")
    assert code == 2
    assert "address of 127.0.0.1" in errors and "percent-encode the password" in errors


@pytest.mark.parametrize("source", ["CONDA_CHANNEL_ALIAS", ".condarc", "git"])
@settings(shared_fixtures, max_examples=int(os.environ.get("EXAMPLES", 10)))
@given(password=passwords)
def test_nor_does_a_conda_mirror_or_a_git_pin(fresh, refusing, monkeypatch, source, password):
    fresh()
    url = refusing.root.replace("//", f"//ci:{password}@") + "/t/tk-zq7zq7"
    if source == ".condarc":
        Path(source).write_text(json.dumps({"channels": [f"{url}/conda-forge"]}))
    elif source != "git":
        monkeypatch.setenv(source, url)

    def facts():
        if source == "git":  # git itself is not started, since it would look up any host
            raise BadInput(f"Cannot fetch {parse_git_source(f'git+{url}/a@main', '').url} now.")
        with IndexClient() as sources:
            sources.check_reachable(conda_channel())

    monkeypatch.setattr("jaxbake.cli.facts.facts", facts)
    code, _, errors = run("facts")
    assert code in (2, 3)
    assert_clean(errors)


def from_netrc(password):
    escaped = password.replace("\\", "\\\\").replace('"', '\\"')
    Path("netrc").write_text(f'machine wheels.test login ci password "{escaped}"')
    netrc_logins()


def from_docker(password):
    auth = base64.b64encode(f"ci:{password}".encode()).decode()
    Path("config.json").write_text(json.dumps({"auths": {"registry.test": {"auth": auth}}}))
    assert find_login("registry.test").secret == password


@pytest.mark.parametrize(
    "source", ["COSIGN_PASSWORD", "UV_INDEX_A_PASSWORD", from_netrc, from_docker]
)
@settings(shared_fixtures, max_examples=10)
@given(password=passwords)
def test_a_secret_that_is_repeated_to_us_leaves_by_no_way(fresh, monkeypatch, source, password):
    home = fresh()
    variables = {"NETRC": "netrc", "DOCKER_CONFIG": str(home), "UV_INDEX_A_USERNAME": "ci"}
    variables |= {"JAXBAKE_GITHUB": "1", "GITHUB_OUTPUT": "out", "GITHUB_STEP_SUMMARY": "out"}
    for name, value in (variables | ({} if callable(source) else {source: password})).items():
        monkeypatch.setenv(name, value)
    basic = base64.b64encode(f"ci:{password}".encode()).decode()
    said = f"It refused {password} and {quote(password, safe='')} and {password!r}"
    said += "" if source == "COSIGN_PASSWORD" else f" in Basic {basic}"

    def facts():
        if callable(source):
            source(password)
        print_json({"error": said})
        say(said, stderr=True)
        say_quickly(said)
        print_document(said)
        table = Table("said")
        table.add_row(said)
        console().print(table, width=12)
        github.summarize(said, github.table(["said"], [[said]]))
        github.set_output("said", [said])
        with (progress := TerminalProgress()).step(said):
            progress.detail(said)
        print(said, file=sys.stderr)

    monkeypatch.setattr("jaxbake.cli.facts.facts", facts)
    code, out, errors = run("facts")

    everything = out + errors + Path("out").read_text()
    assert code == 0 and everything.count("It refused") >= 9
    assert_clean(everything)
    assert basic not in everything
    assert json.JSONDecoder().raw_decode(out)[0]["error"].startswith("It refused ***")


def test_a_traceback_holds_no_password():
    program = """if True:
        import os, threading, jaxbake.cli.facts, jaxbake.cli.main
        def fail():
            raise ValueError(f"no {os.environ['PIP_INDEX_URL']}, {os.environ['COSIGN_PASSWORD']}")
        def facts():
            (thread := threading.Thread(target=fail)).start()
            thread.join()
            fail()
        jaxbake.cli.facts.facts = facts
        jaxbake.cli.main.main()
    """
    secrets = {"PIP_INDEX_URL": "https://ci:zq7/x@wheels.test", "COSIGN_PASSWORD": "Zq7x Zq7x"}
    command = [sys.executable, "-c", program, "facts"]
    ran = subprocess.run(command, env=os.environ | secrets, capture_output=True, text=True)
    assert ran.stderr.count("ValueError: no https://wheels.test, ***") == 2
    assert_clean(ran.stderr)


@given(passwords, st.sampled_from(["wheels.example.org", "127.0.0.1:8080", "nexus:8081"]))
def test_a_login_that_no_setting_holds_is_found_by_its_place(password, server):
    if " " not in password:
        said = f"Cannot fetch https://ci:{password}@{server}/a.git@main (refused)."
        assert redact(said) == f"Cannot fetch https://{server}/a.git@main (refused)."


@pytest.mark.parametrize(
    "url",
    [
        "https://token@host.test/a",
        "https://host.test/t/tk-123/a",
        "https://host.test/a?X-Amz-Date=1&X-Amz-Signature=abc",
    ],
)
def test_tokens_and_signatures_are_found_too(url):
    assert redact(f"GET {url} failed") == "GET https://host.test/a failed"


@pytest.mark.parametrize(
    "password",
    ["1", "jax", "12.3", "0.6.2", "verified", "research", '"', "error", TAG, DIGEST[7:23]],
)
def test_no_password_spoils_a_result(capsys, password):
    redaction.remember_address(f"https://ci:{password}@wheels.test/simple")
    words = [
        *("1", "12.3", "0.6.2", "verified", DIGEST, f"ghcr.io/research/jax:{TAG}"),
        f"docker://127.0.0.1:5000/research/jax@{DIGEST}",
        "https://ci:${TOKEN}@wheels.test/links?page=1",
        "https://pkgs.example.org/_packaging/feed@Release/simple",
        "git+ssh://git@example.org/research/jax@v1.0",
    ]
    print_json({"error": words})
    assert json.loads(capsys.readouterr().out) == {"error": words}
    print_document(document := "namespace: research\n" + " ".join(words))
    assert capsys.readouterr().out == document
    say(message := f"Pushed {words[5]} as {DIGEST}, with jax 0.6.2 and CUDA 12.3.")
    assert capsys.readouterr().out == message + "\n"

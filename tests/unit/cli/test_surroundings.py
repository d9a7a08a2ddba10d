"""Signals, full disks, missing homes and terminals that are not UTF-8."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jaxbake.errors import from_os_error, writing
from jaxbake.files import replacing
from jaxbake.oci.registry.logins import find_login
from support.index import Index
from support.world import fill_index, isolate, make_channel

STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
FULL = Path("/dev/full")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    isolate(monkeypatch, tmp_path / "home")


def jaxbake(*arguments, before="", stdout=subprocess.PIPE, **variables):
    program = f"import os, signal, sys\n{before}\nfrom jaxbake.cli.main import main\nmain()"
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    command = [sys.executable, "-c", program, *arguments]
    ran = subprocess.run(command, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True)
    assert "Traceback" not in ran.stderr and "Exception" not in ran.stderr
    return ran


def names_here():
    return sorted(path.name for path in Path().iterdir())


def as_facts(body):
    return f"def facts():\n    {body}\nimport jaxbake.cli.facts as it\nit.facts = facts"


@pytest.mark.parametrize("stop", STOPS)
@pytest.mark.parametrize("module", ["typer", "jaxbake.compat"])
def test_a_stop_during_an_import_is_130(module, stop):
    on_import = f"event == 'import' and about[0] == {module!r} and signal.raise_signal({stop})"
    ran = jaxbake("facts", before=f"sys.addaudithook(lambda event, about: {on_import})")
    assert ran.returncode == 130


@pytest.mark.parametrize("stop", STOPS)
def test_each_stop_cleans_up_even_if_a_library_garbles_it(stop):
    body = f"""try: signal.raise_signal({stop})
    except KeyboardInterrupt as error: raise RuntimeError from error
    finally: signal.raise_signal(signal.SIGHUP); open('cleaned', 'w').close()"""
    ran = jaxbake("facts", before=as_facts(body))
    assert (ran.returncode, names_here()) == (130, ["cleaned"])
    assert "Interrupted" in ran.stderr


def test_nohup_is_obeyed():
    nohup = "signal.signal(signal.SIGHUP, signal.SIG_IGN)\n"
    ran = jaxbake("facts", before=nohup + as_facts("signal.raise_signal(signal.SIGHUP)"))
    assert ran.returncode == 0


@pytest.mark.parametrize(("encoding", "shown"), [("ascii", r"\u5bc6"), ("utf-8", "密")])
def test_a_terminal_gets_what_it_can_show(encoding, shown):
    folder = "密" + os.fsdecode(b"\xff")
    ran = jaxbake("cache", PYTHONIOENCODING=encoding, JAXBAKE_CACHE=folder)
    assert ran.returncode == 0
    assert shown in ran.stdout


@pytest.mark.skipif(not FULL.exists(), reason=f"needs {FULL}")
@pytest.mark.parametrize("arguments", [["cache", "--json"], ["cache"], ["--version"]], ids=str)
def test_output_to_a_full_disk_is_trouble(arguments):
    with FULL.open("w") as full:
        ran = jaxbake(*arguments, stdout=full)
    assert ran.returncode == 3
    assert "The disk is full (standard output)" in ran.stderr
    assert "JAXBAKE" not in ran.stderr


@pytest.mark.parametrize(
    ("file", "variables"),
    [
        ("cache/blobs/a", ["JAXBAKE_CACHE"]),
        ("cache/state/reports/a", ["JAXBAKE_STATE"]),
        ("project/images/a/lock.json", []),
        ("jaxbake-plan-1/a.txt", ["TMPDIR"]),
    ],
)
@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EROFS])
def test_the_advice_fits_the_place(tmp_path, monkeypatch, file, variables, number):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("JAXBAKE_STATE", str(tmp_path / "cache/state"))
    with pytest.raises(OSError) as raised, writing("an outer place"), replacing(tmp_path / file):
        raise OSError(number, os.strerror(number))
    trouble = from_os_error(raised.value)
    assert trouble.exit_code == 3
    assert f"({tmp_path / file})" in trouble.cause
    all_three = ["JAXBAKE_CACHE", "JAXBAKE_STATE", "TMPDIR"]
    assert [name for name in all_three if name in trouble.way_out] == variables


def test_a_broken_connection_is_not_blamed_on_the_file():
    with pytest.raises(OSError) as raised, writing("file"):
        raise ConnectionResetError(errno.ECONNRESET, "Connection reset")
    assert raised.value.filename is None


def test_a_user_without_a_home_has_no_registry_login(monkeypatch):
    monkeypatch.delenv("HOME")
    monkeypatch.delenv("DOCKER_CONFIG", raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    assert find_login("registry.test") is None


def test_no_home_is_needed_once_the_two_folders_are_set(tmp_path):
    nobody = "import pwd\ndef unknown(uid): raise KeyError(uid)\npwd.getpwuid = unknown"
    homeless = {"before": nobody, "HOME": "", "PIP_CONFIG_FILE": "", "XDG_CACHE_HOME": ""}
    ran = jaxbake("cache", "--json", JAXBAKE_CACHE="", **homeless)
    assert ran.returncode == 3
    assert "JAXBAKE_CACHE and JAXBAKE_STATE" in json.loads(ran.stdout)["fix"]

    (tmp_path / "home/matrix.yaml").write_text('images: [{cuda: "12.9", jax: "0.7.0"}]')
    with Index(tmp_path / "index") as index:
        fill_index(index)
        sources = index.environment | {"CONDA_CHANNEL_ALIAS": make_channel(tmp_path / "conda")}
        ran = jaxbake("lock", **homeless, **sources)
    assert ran.returncode == 0, ran.stderr
    assert names_here() == ["cache", "images", "matrix.yaml"]

"""What is particular to the `rootless` runtime. test_contract.py has the rest."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.leftovers import sweep
from jaxbake.oci.tar import TarEntry, file_entries, link_entry
from jaxbake.places import cache_dir
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.local.fetching import fetched_program
from jaxbake.runtime.local.rootless.namespaces import no_namespaces
from jaxbake.runtime.model import Job
from support.host_image import layer_of
from support.namespace import wait_until

pytestmark = pytest.mark.network
only_rootless = pytest.mark.parametrize("row", ["rootless"], indirect=True)
both_roots = pytest.mark.parametrize(
    "row", ["rootless", "rootless_without_overlays"], indirect=True
)

# Arguments: `run` or `launch`, the image, and a script for it.
PROGRAM = """
import pathlib, sys
from jaxbake.errors import JaxbakeError
from jaxbake.progress import Progress
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.model import Job, Launch
Progress.warn = Progress.note = lambda _, text: print(text)
try:
    runtime = open_runtime(name="rootless")
    image, command = runtime.store.find(sys.argv[2]), ["bash", "-c", sys.argv[3]]
    if sys.argv[1] == "launch":
        sys.exit(runtime.launch(image, Launch(command, pathlib.Path.cwd())))
    print(runtime.run(image, Job("testing", command)).output, end="")
except JaxbakeError as error:
    sys.exit(str(error))
"""
FETCHING = "jaxbake.runtime.local.fetching"
ROOT_TYPE = "stat --file-system --format %T /"


def program(how, made, script):
    return [sys.executable, "-c", PROGRAM, how, made.name, script]


def shell(script, **options):
    return Job("testing", ["sh", "-c", script], **options)


def in_user_namespace(setting, command):
    """Its limits are its own, and end with it."""
    words = ["unshare", "--map-root-user", "--mount", "sh", "-ec", f'{setting}; exec "$@"', "sh"]
    return subprocess.run([*words, *command], capture_output=True, text=True)


@only_rootless
def test_a_list_of_layers_too_long_to_mount_still_runs(runtime, image, tmp_path):
    layers = [layer_of(tmp_path / f"{n}.tar", file_entries({"n": b"%d" % n})) for n in range(40)]
    tall = image.append(layers)
    assert runtime.run(image, shell(ROOT_TYPE)).stdout == "overlayfs\n"
    assert runtime.run(tall, shell(f"echo >>/n; cat /n; {ROOT_TYPE}")).stdout == "39\noverlayfs\n"
    assert runtime.run(tall, shell("cat /n", read_only=True)).stdout == "39"


@both_roots
def test_a_read_only_root_cannot_be_mounted_again(runtime, image):
    script = "mount -o remount,rw,bind /; echo x >>/etc/os-release; cat /etc/os-release"
    assert runtime.run(image, shell(script, read_only=True)).stdout == "ID=debian\n"


@both_roots
def test_an_images_links_never_lead_to_the_hosts_files(runtime, image, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("the host's")
    links = [link_entry("out", str(outside)), link_entry("etc/hosts", f"../../..{outside}/hosts")]
    image = image.append([layer_of(tmp_path / "links.tar", links)])
    job = shell("grep -c localhost /etc/hosts", files={"/out/given": b"1"})
    assert runtime.run(image, job).stdout == "2\n"
    with pytest.raises(FileNotFoundError, match="/out/secret in the container"):
        runtime.run(image, shell("true", outputs={"/out/secret": tmp_path / "out.tar"}))
    assert [file.name for file in outside.iterdir()] == ["secret"]


@both_roots
def test_a_path_comes_out_as_the_job_saw_it(runtime, image, tmp_path):
    lower = file_entries({"d/kept": b"1", "d/removed": b"2", "d/anew/old": b"3", "d/hidden": b""})
    layers = [lower, [TarEntry("d/.wh.hidden")]]
    image = image.append(layer_of(tmp_path / f"{n}.tar", it) for n, it in enumerate(layers))
    script = "cd /d && rm -r removed anew && mkdir anew && ln -s /etc anew/link"
    assert runtime.run(image, shell(script, outputs={"/d": tmp_path / "d.tar"})).status == 0
    with tarfile.open(tmp_path / "d.tar") as tar:
        assert tar.getnames() == ["d", "d/anew", "d/anew/link", "d/kept"]


@both_roots
def test_a_job_leaves_no_process_and_no_closed_folder(runtime, image, made):
    script = "mkdir -p /a/b; touch /a/b/c; chmod 0 /a/b/c /a/b /a; sleep 600 &"
    assert runtime.run(image, shell(script)).status == 0
    wait_until(lambda: not made.containers())


@only_rootless
def test_settings_that_no_container_can_have_are_refused(runtime, image):
    with pytest.raises(BadInput, match="`ghost`, which its /etc/passwd lacks"):
        runtime.run(image, shell("true", user="ghost"))
    for settings in ({"Env": ["A=1\0--share-net"]}, {"WorkingDir": "/\0--share-net"}):
        with pytest.raises(BadInput, match="NUL"):
            runtime.run(image.append((), {**image.config, **settings}), shell("true"))


@only_rootless
def test_a_killed_run_takes_its_job_along_and_the_next_clears_its_files(runtime, made):
    with subprocess.Popen(program("run", made, "chmod 0 /var; touch /on; sleep 600")) as run:
        wait_until(lambda: any(cache_dir().glob("scratch/*/*/root/on")), run)
        run.kill()
    wait_until(lambda: not any(it.is_relative_to("/proc") for it in made.containers()))
    assert made.containers()
    sweep()
    assert not made.containers()


@only_rootless
def test_a_launched_command_decides_what_a_signal_means(made, tmp_path):
    script = """
        trap 'touch interrupted' INT; trap 'exit 7' TERM; touch ready
        while :; do sleep 0.05; done
    """
    keyboard, terminal = pty.openpty()
    command = ["setsid", "--ctty", *program("launch", made, script)]
    with subprocess.Popen(command, cwd=tmp_path, stdin=terminal) as run:
        try:
            wait_until((tmp_path / "ready").exists, run)
            os.write(keyboard, b"\x03")
            wait_until((tmp_path / "interrupted").exists, run)
            run.send_signal(signal.SIGTERM)
            assert run.wait(timeout=120) == 7
        finally:
            run.kill()
            os.close(keyboard), os.close(terminal)


@only_rootless
def test_it_works_in_another_user_namespace_that_forbids_network_namespaces(made):
    setting = "echo 0 >/proc/sys/user/max_net_namespaces"
    warning, *said = in_user_namespace(setting, program("run", made, "id -u")).stdout.splitlines()
    assert ("not cut off" in warning, said[-1]) == (True, "0")


@only_rootless
def test_forbidden_user_namespaces_are_named_before_any_download(made, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBAKE_CACHE", str(tmp_path))
    setting = "echo 0 >/proc/sys/user/max_user_namespaces"
    said = in_user_namespace(setting, program("run", made, "true")).stderr
    assert "user.max_user_namespaces = 0" in said and "--runtime apptainer, podman" in said
    assert not list(tmp_path.iterdir())


def test_ubuntus_setting_is_named(tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/unprivileged_userns_clone").write_text("1\n")
    assert "seccomp" in no_namespaces("Operation not permitted", tmp_path).cause
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    way_out = no_namespaces("Operation not permitted", tmp_path).way_out
    assert "sysctl kernel.apparmor_restrict_unprivileged_userns=0" in way_out


@pytest.fixture
def hosts_bubblewrap(runtime, image, tmp_path, monkeypatch):
    """Puts a `bwrap` with these lines on PATH, or none, and leaves no channel to fetch from."""
    real, which = fetched_program("bubblewrap"), shutil.which
    monkeypatch.setattr("jaxbake.lock.locate.conda_channel", (tmp_path / "empty").as_uri)

    def install(lines=None, is_cached=False):
        if lines:
            (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{lines}\nexec '{real}' \"$@\"\n")
            (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setattr(shutil, "which", lambda it: which(Path(it).name, path=tmp_path))
        if not is_cached:
            monkeypatch.setattr(f"{FETCHING}.cache_dir", lambda: tmp_path / "cache")

    return install


@only_rootless
def test_a_warm_cache_needs_no_channel_and_a_cold_one_says_so(hosts_bubblewrap, image):
    hosts_bubblewrap(is_cached=True)
    assert open_runtime(name="rootless").run(image, shell("true")).status == 0
    hosts_bubblewrap()
    runtime = open_runtime(name="rootless")
    with pytest.raises(OutsideTrouble, match="install the package `bubblewrap`"):
        runtime.run(image, shell("true"))


@only_rootless
def test_the_hosts_bubblewrap_is_used_even_without_overlays(hosts_bubblewrap, image, progress):
    hosts_bubblewrap(": as it is")
    assert open_runtime(progress, "rootless").run(image, shell(ROOT_TYPE)).stdout == "overlayfs\n"
    hosts_bubblewrap('case "$*" in --help | *--overlay*) exit 1 ;; esac')
    outcome = open_runtime(progress, "rootless").run(image, shell("touch /new"))
    assert (outcome.status, "it has no overlays" in progress.notes.pop()) == (0, True)

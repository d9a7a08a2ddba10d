"""jaxbake as a user runs it: without Docker, with it, and as it was first released."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from stage import IMAGES, run, seconds_of

from jaxbake.cache.stamps import DOWNLOADS
from support.small_project import ROOT

RELEASE = "e3944b0"
_PULL = """
import sys
from jaxbake.platforms import AMD64
from jaxbake.runtime.choice import open_runtime
from jaxbake.runtime.local.fetching import fetched_program
open_runtime().store.pull(sys.argv[1], AMD64)
fetched_program("bubblewrap")
"""


@contextmanager
def rootless_user(stage):
    """A base that the user has pulled, with bubblewrap downloaded too, and options for `run`."""
    with stage.new_base() as base, new_user(stage, JAXBAKE_RUNTIME="rootless") as options:
        run([sys.executable, "-c", _PULL, base := stage.served(base)], **options)
        yield base, options


def measure_rootless(stage):
    with rootless_user(stage) as (base, options):
        yield from _measure(stage, stage.jaxbake, base, options)


def measure_docker(stage):
    with stage.new_base() as base, new_user(stage, JAXBAKE_RUNTIME="docker") as options:
        yield from _measure(stage, stage.jaxbake, base, options)


def measure_release(stage):
    """The first image only."""
    (source := stage.folder / "release").mkdir()
    run(["git", "-C", ROOT, "archive", "--output", source / "source.tar", RELEASE])
    run(["tar", "-xf", "source.tar"], cwd=source)
    if stage.is_small:
        shutil.rmtree(source / "images/verify")
        shutil.copytree(stage.project / "package/shipped/images/verify", source / "images/verify")
    jaxbake = [sys.executable, "-m", "jaxbake"]
    with stage.new_base() as base, new_user(stage, PYTHONPATH=str(source / "builder")) as options:
        options["cwd"] = shutil.copytree(stage.project, source / "project")
        with stage.new_registry() as registry:
            build = build_command(jaxbake, base, registry, stage.locks[0])
            for figure, value in timed(build, options, registry).items():
                yield f"first {figure}", value


@contextmanager
def new_user(stage, **variables):
    """Options for `run`, with a cache that holds the downloads and nothing else."""
    home = stage.folder / "user"
    shutil.copytree(stage.downloads, home / "cache" / DOWNLOADS, copy_function=os.link)
    places = {"JAXBAKE_CACHE": str(home / "cache"), "JAXBAKE_STATE": str(home / "state")}
    stage.warm_page_cache()
    try:
        yield {"cwd": stage.project, "env": stage.environment | places | variables}
    finally:
        run(["chmod", "-R", "u+rwX", home])  # an overlay leaves folders that nobody may read
        shutil.rmtree(home)


def _measure(stage, jaxbake, base, options):
    with stage.new_registry() as registry:
        for which, lock in zip(IMAGES, stage.locks, strict=True):
            build = build_command(jaxbake, base, registry, lock)
            for figure, value in timed(build, options, registry).items():
                yield f"{which} {figure}", value
        # Looking for a GPU is part of the usual command.
        again = [word for word in build if word not in ("--no-gpu", "--push")]
        times = [seconds_of(lambda: run(again, **options)) for _ in range(3)]
        yield "unchanged", statistics.median(times)


def build_command(jaxbake, base, registry, lock):
    flags = ["--json", "--no-gpu", "--push", "--base", base, "--id", lock.id]
    return [*jaxbake, "build", *flags, "--repository", f"{registry.host}/bench"]


def timed(command, options, registry):
    """A second of verification in which a layer is still on its way counts as pushing too."""
    os.sync()
    before, log, memory = registry.megabytes(), [], []
    started, verifying, verified = time.time(), None, None
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options, **pipes) as process:
        threading.Thread(target=_watch_memory, args=(process.pid, memory), daemon=True).start()
        for line in process.stderr:
            log.append(f"{time.time() - started:6.1f} {line}")
            if line.startswith("  Verifying"):
                verifying = time.time()
            elif verifying and not verified and ("done in" in line or not line.startswith("    ")):
                verified = time.time()
        document = process.stdout.read()
    whole = time.time() - started
    print("".join(log), file=sys.stderr, flush=True)
    if process.returncode or not verified:
        raise RuntimeError(f"{command} ended with status {process.returncode}: {document}")
    [image] = json.loads(document)["images"]
    only_verifying = max(0, verified - max(verifying, registry.last_layer_time(image["digest"])))
    return {
        "build": verifying - started,
        "push": whole - (verifying - started) - only_verifying,
        "verification": verified - verifying,
        "whole": whole,
        "memory": max(memory),
        "megabytes": registry.megabytes() - before,
    }


def _watch_memory(pid, peaks):
    with suppress(OSError, IndexError):  # it has ended
        while True:
            status = Path(f"/proc/{pid}/status").read_text()
            peaks.append(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)
            time.sleep(0.1)

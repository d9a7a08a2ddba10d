"""The usual ways, each on a base that has Python."""

import functools
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from uuid import uuid4

from docker.errors import APIError
from stage import IMAGES, run, say, seconds_of, serving
from uv import find_uv_bin

from jaxbake.assemble.conda import write_python_tar
from jaxbake.spec.paths import PREFIX
from support.registry import free_port

# As one would split them by hand: what changes least comes first, in layers that push side by side.
_SPLIT = ("nvidia-cublas", "nvidia-cudnn", "nvidia-", "", "jax")
_UV = (
    "RUN --mount=source=uv,target=/usr/bin/uv uv pip install --system --compile-bytecode --no-cache"
)


def measure_pip(stage):
    def steps(wheels, source):
        return [f"RUN python -m pip install --no-cache-dir {source} {_pins(wheels)}"]

    return _measure(stage, steps)


def measure_uv(stage):
    def steps(wheels, source):
        return [f"{_UV} {source} {_pins(group)}" for group in _split(wheels)]

    return _measure(stage, steps)


def measure_crane(stage):
    """uv installs on the host, pigz compresses at crane's own level, and crane pushes."""
    crane = shutil.which("crane") or stage.from_conda_forge("crane")
    pigz = shutil.which("pigz") or stage.from_debian("pigz")
    base = stage.served(_base_with_python(stage))
    (folder := stage.folder / "by-hand").mkdir()
    run(["tar", "-xf", stage.folder / "python.tar"], cwd=folder)
    install = [find_uv_bin(), "pip", "install", "--python", f"{folder}{PREFIX}/bin/python"]
    install += ["--no-config", "--compile-bytecode", "--no-cache", "--no-deps", "--no-index"]
    install += ["--find-links", stage.wheels]

    def layer(wheels):
        root = folder / uuid4().hex
        own = ["--prefix", f"{root}{PREFIX}", *_pins(wheels).split()]
        run([*install, *own], env=os.environ | {"TMPDIR": str(folder)})  # so that it can link
        run(["tar", "-cf", f"{root}.tar.gz", "-I", f"{pigz} --fast", "-C", root, "opt"])
        return f"{root}.tar.gz"

    def build(groups):
        with ThreadPoolExecutor() as pool:
            made[:] = pool.map(layer, groups)

    def push(tag):
        if made[:-1]:
            run([crane, "append", "-b", base, "-f", ",".join(made[:-1]), "-t", libraries])
        run([crane, "append", "-b", libraries, "-f", made[-1], "-t", tag])

    with stage.new_registry() as registry:
        libraries, made = f"{registry.host}/bench:libraries", []
        stage.warm_page_cache()
        for which, lock in zip(IMAGES, stage.locks, strict=True):
            groups = _split(_wheels(lock))[-1 if made else 0 :]
            tag, before = f"{registry.host}/bench:{which}", registry.megabytes()
            yield f"{which} build", seconds_of(functools.partial(build, groups))
            yield f"{which} push", seconds_of(functools.partial(push, tag))
            yield f"{which} megabytes", registry.megabytes() - before
    shutil.rmtree(folder)


def _wheels(lock):
    return [wheel for wheel in lock.main.wheels if wheel.name != "pip"]  # the base has it


def _split(wheels):
    groups = {start: [] for start in _SPLIT}
    for wheel in wheels:
        groups[max(filter(wheel.name.startswith, _SPLIT), key=len)].append(wheel)
    return list(filter(None, groups.values()))


def _pins(wheels):
    return " ".join(f"{wheel.name}=={wheel.version}" for wheel in wheels)


def _measure(stage, steps):
    context, index = stage.folder / "context", f"http://127.0.0.1:{free_port()}/"
    context.mkdir(exist_ok=True)
    shutil.copy(find_uv_bin(), context / "uv")
    base = _base_with_python(stage)
    server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "-d", stage.wheels]
    with (
        removing_build_cache(stage.client),
        stage.new_registry() as registry,
        serving([*server, index.strip("/").rpartition(":")[2]], index),
    ):
        docker = docker_with_buildkit(stage, base, f"{registry.host}/bench:trial")
        stage.warm_page_cache()
        for which, lock in zip(IMAGES, stage.locks, strict=True):
            lines = steps(_wheels(lock), f"--no-deps --no-index --find-links {index}")
            if stage.is_small:  # its two cells have the same pins
                lines[-1] += f" && echo {which} >/opt/cell"
            (context / "Dockerfile").write_text("\n".join([f"FROM {base}", *lines, ""]))
            tag, before = f"{registry.host}/bench:{which}", registry.megabytes()
            build = functools.partial(docker, "build", "--network=host", "--tag", tag, context)
            yield f"{which} build", seconds_of(build)
            yield f"{which} push", seconds_of(functools.partial(docker, "push", tag))
            yield f"{which} megabytes", registry.megabytes() - before


@functools.cache
def _base_with_python(stage):
    write_python_tar(stage.locks[0], stage.folder / "python.tar")
    files = {"/python.tar": (stage.folder / "python.tar").read_bytes()}
    script = f"tar -xf /python.tar -C /; rm /python.tar; {PREFIX}/bin/python -m ensurepip"
    changes = [f"ENV PATH={PREFIX}/bin:/usr/bin:/bin"]
    return stage.enter_context(stage.new_base(files, script, changes))


def docker_with_buildkit(stage, base, tag):
    """A `docker` on PATH that has BuildKit, if need be through a buildx that is fetched for it."""
    settings, trial = stage.folder / "docker", stage.folder / "trial"
    trial.mkdir(exist_ok=True)
    (trial / "Dockerfile").write_text(f"FROM {base}\nRUN --mount=type=tmpfs,target=/mnt true\n")
    programs = dict.fromkeys(
        filter(None, (shutil.which("docker", path=p) for p in os.get_exec_path()))
    )

    def runner(program, **variables):
        environment = os.environ | {"DOCKER_BUILDKIT": "1"} | variables
        return lambda *words: run([program, *words], env=environment)

    for program in programs:
        with suppress(RuntimeError):
            runner(program)("build", "--network=host", "--tag", tag, trial)
            say(f"Building with {program}")
            return runner(program)
    if not (plugin := settings / "cli-plugins/docker-buildx").exists():
        plugin.parent.mkdir(parents=True)
        plugin.symlink_to(_fetch_buildx(stage))
    return runner("docker", DOCKER_CONFIG=str(settings))


def _fetch_buildx(stage):
    if not shutil.which("micromamba"):
        return stage.from_debian("docker-buildx")
    return stage.from_conda_forge("docker-buildx")


@contextmanager
def removing_build_cache(client):
    """Only what is added meanwhile. A record goes only after those that are built on it."""

    def records():
        return {record["ID"] for record in client.df().get("BuildCache") or ()}

    before = records()
    try:
        yield
    finally:
        left = None
        while (added := records() - before) and added != left:
            left = added
            for record in added:
                with suppress(APIError):
                    client.api.prune_builds(filters={"id": record}, all=True)

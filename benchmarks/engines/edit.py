"""Building and pushing again after an edit of one source file: by jaxbake and by BuildKit."""

import functools
import json
import shutil
import statistics
import sys
from uuid import uuid4

from ours import build_command, new_user, rootless_user, timed
from peers import docker_with_buildkit, removing_build_cache
from stage import run, seconds_of
from uv import find_uv_bin

from support.small_project import ROOT

EDITS = 3
_PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "sample"
version = "1"
"""
_INSTALL = (
    "RUN --mount=source=tools,target=/tools PYTHONPATH=/tools "
    "/tools/uv pip install --no-cache --no-deps --no-build-isolation --editable /app"
)
# The usual way installs the package. The fastest only copies it.
_DOCKERFILES = {"install": ["COPY source /app", _INSTALL], "copy": ["COPY source /app"]}


def measure_edit(stage):
    context = stage.folder / "edit"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "builder/jaxbake", context / "source/sample", ignore=ignored)
    (context / "source/pyproject.toml").write_text(_PYPROJECT)
    document = json.loads((stage.project / "matrix.yaml").read_text())
    document["images"] = [document["images"][0] | {"source": str(context / "source")}]
    (stage.project / "edit.yaml").write_text(json.dumps(document))

    with rootless_user(stage) as (base, options), stage.new_registry() as registry:
        yield from _ours(stage, "rootless", base, options, registry)
    with (
        stage.new_base() as base,
        new_user(stage, JAXBAKE_RUNTIME="docker") as options,
        stage.new_registry() as registry,
    ):
        yield from _ours(stage, "docker", base, options, registry)
        # BuildKit starts from the same stack, which the same registry has already.
        plain = run(build_command(stage.jaxbake, base, registry, stage.locks[0]), **options)
        with removing_build_cache(stage.client):
            yield from _buildkit(stage, json.loads(plain)["images"][0]["tags"][0], registry)


def _ours(stage, name, base, options, registry):
    command = build_command(stage.jaxbake, base, registry, stage.locks[0])
    command += ["--matrix", "edit.yaml"]
    run(command, **options)

    def rebuild():
        figures = timed(command, options, registry)
        return figures["build"], figures["push"]

    return _after_edits(stage, name, registry, rebuild)


def _buildkit(stage, stack, registry):
    context, tag = stage.folder / "edit", f"{registry.host}/bench:edited"
    install = ["pip", "install", "--python", sys.executable, "--target", context / "tools"]
    run([find_uv_bin(), *install, "--system-certs", "hatchling", "editables"])
    shutil.copy(find_uv_bin(), context / "tools/uv")
    docker = docker_with_buildkit(stage, stack, f"{registry.host}/bench:trial")
    steps = (functools.partial(docker, "build", "--tag", tag, context), lambda: docker("push", tag))

    def rebuild():
        return tuple(map(seconds_of, steps))

    for name, lines in _DOCKERFILES.items():
        (context / "Dockerfile").write_text("\n".join([f"FROM {stack}", *lines, ""]))
        rebuild()
        yield from _after_edits(stage, name, registry, rebuild)


def _after_edits(stage, name, registry, rebuild):
    """The medians, and the most layers that one edit sent."""
    times, layers = [], []
    for _ in range(EDITS):
        with (stage.folder / "edit/source/sample/errors.py").open("a") as file:
            file.write(f"# {uuid4()}\n")
        before = _layers(registry)
        times.append(rebuild())
        layers.append(len(_layers(registry) - before))
    for figure, values in zip(("build", "push"), zip(*times, strict=True), strict=True):
        yield f"{name} {figure}", statistics.median(values)
    yield f"{name} layers", max(layers)


def _layers(registry):
    def is_gzip(blob):
        with blob.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    return set(filter(is_gzip, registry.folder.glob("**/blobs/**/data")))

"""The `dockerfile` engine: the runtime builds the generated Dockerfile from files handed to it."""

import re
from collections.abc import Mapping

from jaxbake.assemble.base.apt import install_packages, unknown_packages
from jaxbake.assemble.base.preflight import BaseProbe, check_room
from jaxbake.assemble.conda import write_python_tar
from jaxbake.assemble.downloads import cached_path, download, locked_wheels, missing_files
from jaxbake.assemble.from_source import git_archives, needs_compiler, source_failure
from jaxbake.assemble.inputs import BuildInputs
from jaxbake.cache.leases import scratch_dir
from jaxbake.oci.tar import Files
from jaxbake.progress import Progress, format_size
from jaxbake.render.stages import without_gpu
from jaxbake.runtime.errors import BuildFailed
from jaxbake.runtime.model import DockerfileBuild, Runtime, StoredImage

# At its peak a build holds the wheels once and their contents three times: in the `fetch`
# stage's layer, in the last stage's container and in the layer made from that.
_PEAK_BYTES_PER_WHEEL_BYTE = 7.5
_APT_FIRST = re.compile(
    rb"AS system\n(#.*\n|ENV NVIDIA_VISIBLE_DEVICES=void\n)*USER root\n(#.*\n)*"
    rb"RUN apt-get install [^\n]*--no-download"
)


def build_with_dockerfile(
    runtime: Runtime, inputs: BuildInputs, probe: BaseProbe, progress: Progress
) -> StoredImage:
    lock = inputs.lock
    with progress.step("Checking the download cache"):
        missing = missing_files([*lock.conda_packages, *locked_wheels(lock)])
    to_download = sum(file.size for file in missing)
    progress.note(f"To download: {format_size(to_download)} of {format_size(lock.download_size)}.")
    check_room(probe, to_download, lock.download_size * _PEAK_BYTES_PER_WHEEL_BYTE)
    download(missing, inputs.cell, progress)
    handed = {wheel.file: cached_path(wheel) for wheel in locked_wheels(lock)}
    handed |= git_archives(lock, inputs.cell)
    with scratch_dir() as folder:
        with progress.step(f"Unpacking Python {lock.python.version}"):
            write_python_tar(lock, folder / "python.tar", whole=True)
        handed["python.tar"] = folder / "python.tar"
        downloads = {f"{lock.id}/downloads/{name}": path for name, path in handed.items()}
        return _build(runtime, inputs, {**inputs.files, **downloads}, inputs.labels, None, progress)


def build_system_stage(runtime: Runtime, inputs: BuildInputs, progress: Progress) -> StoredImage:
    return _build(runtime, inputs, inputs.files, {}, "system", progress)


def _build(
    runtime: Runtime,
    inputs: BuildInputs,
    context: Files,
    labels: Mapping[str, str],
    target: str | None,
    progress: Progress,
) -> StoredImage:
    lock, base = inputs.lock, inputs.base.image
    # An edited template may have steps that must come before apt's.
    if lock.apt and _APT_FIRST.search(inputs.files[inputs.dockerfile]):
        with progress.step(f"Installing {', '.join(lock.apt)}"):
            base = install_packages(runtime, base, lock.apt)
    # Only apt uses the network, so no other build is given a proxy's password.
    network = bool(lock.apt) or needs_compiler(lock)
    context = {**context, inputs.dockerfile: without_gpu(inputs.files[inputs.dockerfile])}
    try:
        return runtime.build(
            DockerfileBuild(context, inputs.dockerfile, base, labels, target, network)
        )
    except BuildFailed as failure:
        known = unknown_packages(failure.output) or source_failure(failure.status, failure.output)
        raise known or failure from None

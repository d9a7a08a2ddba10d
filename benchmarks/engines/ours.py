"""jaxbake as a user runs it, and the floor beneath it."""

import hashlib
import json
import os
import statistics
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from isal import isal_zlib
from stage import run, seconds_of

from jaxbake.oci.compression import inflate_file, read_chunks
from jaxbake.oci.image import shared_layers
from jaxbake.oci.layout import blob_name, load_manifest
from jaxbake.oci.manifest import canonical_json
from jaxbake.oci.tar import TarEntry, file_entry, stream_tar
from support.images import get_image, remove_image


def measure_jaxbake(stage):
    stage.warm_page_cache()
    with stage.new_base() as base, stage.new_registry() as registry:
        build = [*stage.jaxbake, "build", "--json", "--no-gpu", "--base", base]
        build += ["--repository", f"{registry.host}/bench"]
        images = []
        for which, lock in zip(("first", "second"), stage.locks, strict=True):
            before = registry.megabytes()
            image, built, verified, pushed, memory = _timed(
                stage, [*build, "--id", lock.id, "--push"]
            )
            images.append(image)
            yield f"{which} build", built
            yield f"{which} push", pushed
            yield f"{which} verification", verified
            yield f"{which} memory", memory
            yield f"{which} megabytes", registry.megabytes() - before
        again = [*build, "--id", stage.locks[0].id]
        again.remove("--no-gpu")  # looking for one is part of the usual command
        options = {"cwd": stage.project, "env": stage.environment}
        times = [seconds_of(lambda: run(again, **options)) for _ in range(3)]
        yield "unchanged", statistics.median(times)

        stage.remove_images(f"{registry.host}/bench")
        run([*stage.jaxbake, "cache", "--prune"], **options)
        try:
            yield from _floors(stage, registry, images, len(get_image(stage.client, base).layers))
        finally:
            for image in images:
                remove_image(stage.client, image["image_id"])


def _floors(stage, registry, images, base_layers):
    """Of each image, only what the one before it has not brought."""
    wheels, layers = [], []
    for which, lock, image in zip(("first", "second"), stage.locks, images, strict=True):
        new = [wheel for wheel in lock.main.wheels if wheel not in wheels]
        yield f"{which} floor inflate", seconds_of(partial(_inflate_and_hash, stage, new))
        manifest = json.loads(_from_registry(registry, image["digest"]).read_bytes())
        held = max(base_layers, shared_layers(layers, manifest["layers"]))
        archive = _plain_archive(stage, registry, manifest, held)
        yield f"{which} floor load", seconds_of(partial(run, ["docker", "load", "-i", archive]))
        archive.unlink()
        wheels, layers = lock.main.wheels, manifest["layers"]


def _timed(stage, command):
    """The whole command's seconds, split at the moments at which it reports on verifying."""
    os.sync()
    started, verifying, verified, log = time.monotonic(), None, None, []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=stage.project, env=stage.environment, **pipes) as process:
        for line in process.stderr:
            log.append(f"{time.monotonic() - started:6.1f} {line}")
            if line.startswith("  Verifying"):
                verifying, memory = time.monotonic(), _peak_megabytes(process.pid)
            elif verifying and not verified and ("done in" in line or not line.startswith("    ")):
                verified = time.monotonic()
        document = process.stdout.read()
    ended = time.monotonic()
    print("".join(log), flush=True)
    if process.returncode or not verified:
        raise RuntimeError(f"{command} ended with status {process.returncode}")
    [image] = json.loads(document)["images"]
    return image, verifying - started, verified - verifying, ended - verified, memory


def _peak_megabytes(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def _inflate_and_hash(stage, wheels):
    """Every member once, on all cores."""

    def one(path, member):
        lengths = b"".join(read_chunks(path, member.header_offset + 26, 4))
        skipped = int.from_bytes(lengths[:2], "little") + int.from_bytes(lengths[2:], "little")
        inflater, digest = isal_zlib.decompressobj(-15), hashlib.sha256()
        for chunk in read_chunks(path, member.header_offset + 30 + skipped, member.compress_size):
            digest.update(inflater.decompress(chunk) if member.compress_type else chunk)

    members = []
    for wheel in wheels:
        with zipfile.ZipFile(stage.wheels / wheel.file) as archive:
            members += [(stage.wheels / wheel.file, member) for member in archive.infolist()]
    members.sort(key=lambda pair: -pair[1].file_size)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda pair: one(*pair), members))


def _from_registry(registry, digest):
    return next(registry.folder.glob(f"**/blobs/sha256/*/{digest.partition(':')[2]}/data"))


def _plain_archive(stage, registry, manifest, held):
    """The cheapest thing that Docker can load: no compression, and no layer that it holds."""
    config = manifest["config"]["digest"]
    digests = [layer["digest"] for layer in manifest["layers"]]
    members = [
        file_entry(blob_name(config), _from_registry(registry, config)),
        file_entry("manifest.json", canonical_json([load_manifest(config, digests)])),
    ]
    for digest in digests[held:]:
        blob = _from_registry(registry, digest)
        size = sum(map(len, inflate_file(blob)))
        members.append(TarEntry(blob_name(digest), size=size, chunks=partial(inflate_file, blob)))
    with (stage.folder / "plain.tar").open("wb") as file:
        file.writelines(stream_tar(members))
    return stage.folder / "plain.tar"

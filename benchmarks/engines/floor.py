"""The work that no way of building can leave out, with nothing around it."""

import hashlib
import marshal
import os
import shutil
import socket
import warnings
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context

import httpx
from isal import igzip_lib
from stage import IMAGES, seconds_of

from jaxbake.oci.compression import CHUNK, read_chunks


def measure_floor(stage):
    """Of each image, only the wheels that the one before it has not brought."""
    stage.warm_page_cache()
    (folder := stage.folder / "floor").mkdir()
    with stage.new_registry() as registry:
        before = []
        for which, lock in zip(IMAGES, stage.locks, strict=True):
            new = sorted((it for it in lock.main.wheels if it not in before), key=lambda w: -w.size)
            yield f"{which} write", seconds_of(partial(_inflate_hash_write, stage, new, folder))
            yield f"{which} intake", seconds_of(partial(_send, stage, new, registry))
            yield f"{which} blobs", seconds_of(partial(_check_and_copy, stage, new, folder))
            yield f"{which} bytecode", seconds_of(partial(_compile, stage, new))
            before = lock.main.wheels
    shutil.rmtree(folder)


def _inflate_hash_write(stage, wheels, folder):
    """Every member once, on all cores."""

    def one(wheel, member):
        path = stage.wheels / wheel.file
        lengths = b"".join(read_chunks(path, member.header_offset + 26, 4))
        skipped = int.from_bytes(lengths[:2], "little") + int.from_bytes(lengths[2:], "little")
        chunks = read_chunks(path, member.header_offset + 30 + skipped, member.compress_size)
        digest = hashlib.sha256()
        with (folder / f"{wheel.sha256}-{member.header_offset}").open("wb") as file:
            for plain in _inflated(chunks) if member.compress_type else chunks:
                digest.update(plain)
                file.write(plain)

    members = []
    for wheel in wheels:
        with zipfile.ZipFile(stage.wheels / wheel.file) as archive:
            members += [(wheel, member) for member in archive.infolist()]
    members.sort(key=lambda pair: -pair[1].file_size)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda pair: one(*pair), members))


def _inflated(chunks):
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    for chunk in chunks:
        yield inflater.decompress(chunk, CHUNK)
        while not (inflater.needs_input or inflater.eof):
            yield inflater.decompress(b"", CHUNK)


def _check_and_copy(stage, wheels, folder):
    """A wheel's hash is checked, and a blob as large is hashed and written."""

    def one(wheel):
        digests = hashlib.sha256(), hashlib.sha256()
        with (folder / wheel.sha256).open("wb") as file:
            for chunk in read_chunks(stage.wheels / wheel.file):
                file.write(chunk)
                for digest in digests:
                    digest.update(chunk)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(one, wheels))


def _compile(stage, wheels):
    """With the host's Python, on all cores."""
    sources = []
    for wheel in wheels:
        with zipfile.ZipFile(stage.wheels / wheel.file) as archive:
            sources += [archive.read(name) for name in archive.namelist() if name.endswith(".py")]
    with ProcessPoolExecutor(mp_context=get_context("fork")) as pool:
        list(pool.map(_bytecode_size, sources, chunksize=32))


def _bytecode_size(source):
    with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
        return len(marshal.dumps(compile(source, "", "exec", dont_inherit=True)))


def _send(stage, wheels, registry):
    """The wheels themselves as blobs, by sendfile, so that only the registry works."""

    def one(wheel):
        begun = client.post(f"http://{registry.host}/v2/bench/blobs/uploads/")
        place = begun.url.join(begun.headers["Location"])
        head = (
            f"PUT {place.raw_path.decode()}&digest=sha256:{wheel.sha256} HTTP/1.1\r\n"
            f"Host: {registry.host}\r\nContent-Length: {wheel.size}\r\n\r\n"
        )
        with (
            socket.create_connection((place.host, place.port)) as line,
            (stage.wheels / wheel.file).open("rb") as file,
        ):
            line.sendall(head.encode())
            line.sendfile(file)
            if not (answer := line.recv(4096)).startswith(b"HTTP/1.1 201"):
                raise RuntimeError(f"The registry refused {wheel.file}: {answer}")

    with httpx.Client(trust_env=False, verify=False) as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(one, wheels))

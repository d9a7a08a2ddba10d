"""Wheels of a lock's sources, built in a container of the image's own stack and then cached."""

import hashlib
import io
import shutil
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import docker
from docker.errors import APIError
from docker.models.containers import Container
from packaging.utils import parse_wheel_filename
from pydantic import TypeAdapter

from jaxbake.assemble.base.apt import install_packages
from jaxbake.assemble.downloads import cached_path, download, missing_files
from jaxbake.cache.scratch import exclusive, scratch_dir
from jaxbake.cache.stamps import admit
from jaxbake.errors import BadInput, CheckFailed, JaxbakeError, OutsideTrouble
from jaxbake.files import sha256_of, write_atomically
from jaxbake.lock.model import Environment, Lock, SourceBuild, Wheel
from jaxbake.matrix import Cell
from jaxbake.oci.manifest import canonical_json
from jaxbake.oci.tar import Context, stream_context
from jaxbake.pins.reading import read_project
from jaxbake.places import cache_dir
from jaxbake.progress import Progress
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble, finish, scratch_container
from jaxbake.sources.git import GitSource, archive_of

Built = dict[str, list[Wheel]]  # "main" or "torch" -> its new wheels

_BUILT = TypeAdapter(Built)
_SCRIPT = ["/opt/python/bin/python", "-I", "-B", "/build/fetch/build_sources.py"]
_FIND_COMPILER = ["/bin/sh", "-c", "command -v gcc && command -v g++"]
_NO_GPU = {"NVIDIA_VISIBLE_DEVICES": "void"}  # the default runtime may be NVIDIA's
_SECONDS = 12 * 3600  # flash-attn takes hours on a few cores
_DOING = "building from source"


def source_builds(lock: Lock) -> list[SourceBuild]:
    return [build for environment in lock.environments for build in environment.from_source]


def needs_compiler(lock: Lock) -> bool:
    return any(build.compiles for build in source_builds(lock))


def git_archives(lock: Lock, cell: Cell) -> dict[str, Path]:
    """File name -> each locked commit as a tar. The addresses are the project's own."""
    commits = {build.name: build.commit for build in source_builds(lock) if build.commit}
    pins = read_project(cell).on(lock.python.version, lock.platform).pins if commits else ()
    urls = {pin.name: pin.git.url for pin in pins if pin.git}
    if unknown := commits.keys() - urls.keys():
        raise BadInput(
            f"The project names no repository for {', '.join(sorted(unknown))}.",
            "Run `jaxbake lock --upgrade`.",
        )
    return {f"{c}.tar": archive_of(GitSource(urls[name], c))[1] for name, c in commits.items()}


def source_failure(output: str) -> JaxbakeError | None:
    """What the output of images/fetch/build_sources.py comes to, if it has failed."""
    if "No space left on device" in output:
        return daemon_trouble(_DOING, output)
    if "and apt could not install" in output:
        return OutsideTrouble(
            output.strip(), "Use a base with gcc and g++, or let containers reach its mirror."
        )
    if "did not build from its source" in output:
        return CheckFailed(
            output.strip(),
            "Put what its build lacks in `packages` or `apt`; CUDA code needs `flavor: devel`. "
            "A build cannot download. Or put a wheel of it in a `find_links` folder.",
        )
    return None


@contextmanager
def with_built_wheels(
    client: docker.DockerClient,
    cell: Cell,
    lock: Lock,
    files: Mapping[str, bytes],
    system: object,
    load_stack: Callable[[], str],
    progress: Progress,
) -> Iterator[Lock]:
    """The lock with a wheel for each source. `load_stack` gives an image that lacks only those.

    That image lasts until the block ends, so that the real one finds its layers in the daemon.
    """
    if not source_builds(lock):
        yield lock
        return
    script = {f"fetch/{n}": files[f"fetch/{n}"] for n in ("build_sources.py", "locked_pip.py")}
    script |= {f"cell/{n}": files[f"{lock.id}/{n}"] for n in ("lock.json", "variables.json")}
    inputs = [system, {name: content.decode() for name, content in script.items()}]
    key = hashlib.sha256(canonical_json(inputs)).hexdigest()
    memo = cache_dir() / "metadata" / "built-v1" / key
    with exclusive(key), ExitStack() as images:
        if (built := _recalled(memo)) is None:
            needed = [file for build in source_builds(lock) for file in build.files]
            download(missing_files(needed), cell, progress)
            given = {file.file: cached_path(file) for file in needed} | git_archives(lock, cell)
            context: Context = {
                **{f"build/{name}": content for name, content in script.items()},
                **{f"build/cell/downloads/{name}": path for name, path in given.items()},
            }
            image = load_stack()
            images.callback(_remove, client, image)
            with daemon_errors(_DOING):
                if needs_compiler(lock) and not _has_compiler(client, image):
                    with progress.step("Installing a compiler, which will not ship"):
                        image = install_packages(client, image, ["build-essential"])
                    images.callback(_remove, client, image)
                names = ", ".join(build.name for build in source_builds(lock))
                with progress.step(f"Building {names} from source"):
                    built = _build(client, image, context)
            write_atomically(memo, _BUILT.dump_json(built))
        yield lock.model_copy(
            update={name: _with(getattr(lock, name), wheels) for name, wheels in built.items()}
        )


def _recalled(memo: Path) -> Built | None:
    try:
        built = _BUILT.validate_json(memo.read_bytes())
    except (OSError, ValueError):
        return None
    return None if missing_files(wheel for wheels in built.values() for wheel in wheels) else built


def _with(environment: Environment, wheels: list[Wheel]) -> Environment:
    return environment.model_copy(update={"wheels": (*environment.wheels, *wheels)})


def _has_compiler(client: docker.DockerClient, image: str) -> bool:
    with scratch_container(client, image, _FIND_COMPILER, environment=_NO_GPU) as container:
        return finish(container, seconds=120).status == 0


def _build(client: docker.DockerClient, image: str, context: Context) -> Built:
    built: Built = {}
    with _finished(client, image, context) as container, scratch_dir() as folder:
        with (folder / "built.tar").open("wb") as file:
            file.writelines(container.get_archive("/build/built")[0])
        with tarfile.open(folder / "built.tar") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                _, environment, name = member.name.split("/")
                with (folder / "wheel").open("wb") as file:
                    shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)
                built.setdefault(environment, []).append(_stored(name, folder / "wheel"))
    return built


def _stored(file: str, path: Path) -> Wheel:
    name, version, *_ = parse_wheel_filename(file)
    size, sha256 = path.stat().st_size, sha256_of(path)
    wheel = Wheel(name=name, version=str(version), file=file, sha256=sha256, size=size)
    admit(path, cached_path(wheel))
    return wheel


@contextmanager
def _finished(client: docker.DockerClient, image: str, context: Context) -> Iterator[Container]:
    with scratch_container(client, image, _SCRIPT, user="0", environment=_NO_GPU) as container:
        container.put_archive("/", stream_context(context, lambda _: None))
        outcome = finish(container, _SECONDS)
        if outcome.status != 0:
            said = "\n".join((outcome.stdout + outcome.stderr).splitlines()[-40:])
            raise source_failure(said) or daemon_trouble(_DOING, said)
        yield container


def _remove(client: docker.DockerClient, image: str) -> None:
    with suppress(APIError):
        client.api.remove_image(image)

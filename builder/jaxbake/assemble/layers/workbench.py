"""What the parts of a layer work with: downloads, scratch space and the image's own Python."""

import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker

from jaxbake.assemble.python_tar import PREFIX
from jaxbake.cache.scratch import scratch_dir
from jaxbake.lock.model import LockedFile
from jaxbake.oci.tar import Context, stream_context
from jaxbake.runtime.docker.daemon import daemon_errors, daemon_trouble, finish, scratch_container

WORK = "/jaxbake-work"
_SECONDS = 1800
# Nothing of the base's environment may reach Python, and -I would discard the seed.
_PYTHON = ("env", "-i", "PYTHONHASHSEED=0", f"{PREFIX}/bin/python", "-B", "-s", "-S")


@dataclass(frozen=True)
class Workbench:
    client: docker.DockerClient
    folder: Path  # lasts for the whole build
    downloaded: Callable[[LockedFile], Path]  # waits for the file
    python_image: Callable[[], str]  # waits for an image of the system stage and Python

    @contextmanager
    def run_python(
        self, doing: str, arguments: Sequence[str], files: Context, result: str
    ) -> Iterator[tarfile.TarFile]:
        """Run the image's Python with `files` in WORK, and read the path `result` afterwards.

        Files travel through the API, since the daemon may be on another machine.
        """
        image = self.python_image()
        with scratch_dir() as folder:
            with (
                daemon_errors(doing),
                scratch_container(
                    self.client, image, [*_PYTHON, *arguments], user="0"
                ) as container,
            ):
                if files:
                    named = {f"{WORK[1:]}/{name}": content for name, content in files.items()}
                    container.put_archive("/", stream_context(named, lambda _: None))
                outcome = finish(container, _SECONDS)
                if outcome.status != 0:
                    said = (outcome.stdout + outcome.stderr)[-1500:]
                    raise daemon_trouble(
                        doing, f"Python ended with status {outcome.status}. {said}"
                    )
                with (folder / "result.tar").open("wb") as file:
                    file.writelines(container.get_archive(result)[0])
            with tarfile.open(folder / "result.tar", encoding="utf-8") as archive:
                yield archive

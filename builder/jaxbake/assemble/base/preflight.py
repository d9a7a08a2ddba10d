"""Finding out before gigabytes move that a build cannot end well."""

import re
import shutil
from dataclasses import dataclass

import docker

from jaxbake.assemble.base.choice import BaseImage
from jaxbake.errors import BadInput, OutsideTrouble
from jaxbake.lock.model import Lock
from jaxbake.places import cache_dir
from jaxbake.progress import format_size
from jaxbake.runtime.docker.daemon import daemon_errors, finish, scratch_container

# At its peak a build holds the wheels once and their contents three times: in the `fetch`
# stage's layer, in the last stage's container and in the layer made from that.
_DOCKER_BYTES_PER_WHEEL_BYTE = 7.5
_PROBE = (
    "grep -m1 '^flags' /proc/cpuinfo; getconf GNU_LIBC_VERSION; echo disk $(df -Pk / | tail -1)"
)
_OTHER_DAEMON = "Build on an x86-64 machine: DOCKER_HOST=ssh://HOST uses a remote daemon."


@dataclass(frozen=True)
class Machine:
    """The daemon's machine, as a container of the base sees it."""

    cpu_flags: frozenset[str]
    glibc: tuple[int, int] | None
    disk_total: int
    disk_free: int


def probe(client: docker.DockerClient, base: BaseImage) -> Machine:
    with (
        daemon_errors(f"trying {base.name}"),
        scratch_container(client, base.image.id, ["/bin/sh", "-c", _PROBE]) as container,
    ):
        outcome = finish(container, seconds=120)
    return read_probe(outcome.stdout + outcome.stderr)


def read_probe(output: str) -> Machine:
    disk = re.search(r"^disk \S+ (\d+) \d+ (\d+)", output, re.MULTILINE)
    if "exec format error" in output:
        raise OutsideTrouble("This Docker daemon cannot run linux/amd64 programs.", _OTHER_DAEMON)
    if disk is None:
        raise BadInput(
            f"The base lacks the usual shell tools: {output.strip()[-300:]}",
            "Use a base of an ordinary Linux distribution.",
        )
    flags = re.search(r"^flags\s*:(.*)", output, re.MULTILINE)
    glibc = re.search(r"^glibc (\d+)\.(\d+)", output, re.MULTILINE)
    return Machine(
        cpu_flags=frozenset(flags[1].split() if flags else ()),
        glibc=(int(glibc[1]), int(glibc[2])) if glibc else None,
        disk_total=int(disk[1]) * 1024,
        disk_free=int(disk[2]) * 1024,
    )


def check_can_run(machine: Machine, lock: Lock) -> None:
    if "avx" not in machine.cpu_flags:
        raise OutsideTrouble(
            "jaxlib needs an x86-64 CPU with AVX, and containers of this Docker daemon have none "
            "(usual under emulation on Arm, and in virtual machines with a generic CPU type). "
            "The image could not be verified.",
            _OTHER_DAEMON,
        )
    for wheel in (wheel for environment in lock.environments for wheel in environment.wheels):
        floors = [(2, int(minor)) for minor in re.findall(r"manylinux_2_(\d+)_", wheel.file)]
        if floors and (machine.glibc is None or machine.glibc < min(floors)):
            has = "glibc {}.{}".format(*machine.glibc) if machine.glibc else "no glibc"
            raise BadInput(
                f"{wheel.file} needs glibc 2.{min(floors)[1]}, and the base has {has}.",
                "Use a newer base, such as Ubuntu 22.04 or Debian 12.",
            )


def check_disk(machine: Machine, lock: Lock, to_download: int) -> None:
    """For the dockerfile engine."""
    check_room(machine, to_download, lock.download_size * _DOCKER_BYTES_PER_WHEEL_BYTE)


def check_room(machine: Machine, for_cache: float, for_docker: float) -> None:
    cache_dir().mkdir(parents=True, exist_ok=True)
    cache = shutil.disk_usage(cache_dir())
    if cache.free < for_cache:
        raise OutsideTrouble(
            f"Building adds {format_size(for_cache)} to the cache, and the disk of {cache_dir()} "
            f"has {format_size(cache.free)} free.",
            "Free some space (`jaxbake cache --prune`), or move the cache with JAXBAKE_CACHE.",
        )
    needed = for_docker + (for_cache if cache.total == machine.disk_total else 0)  # one disk
    if machine.disk_free < needed:
        raise OutsideTrouble(
            f"Building takes about {format_size(needed)} at its peak, and Docker's disk has "
            f"{format_size(machine.disk_free)} free.",
            "Free some space (`docker system df` shows what takes it) and try again.",
        )

"""Simulating corners on this machine. A job that was run before is answered from its record."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from corners import Corner
from host import STARTUP, HostEnvironment, UnpackedWheels

from jaxbake.files import write_atomically
from jaxbake.lock.model import Lock, Python
from jaxbake.progress import Progress
from jaxbake.runtime.model import Job, Outcome
from jaxbake.spec.environment import image_environment
from jaxbake.verify.report import Check
from jaxbake.verify.simulator.simulation import SimulatedMachine, simulate


class Trials:
    def __init__(self, records: Path, scratch: Path, wheels: UnpackedWheels) -> None:
        self.records, self.scratch, self.wheels = records, scratch, wheels
        self.jobs_run = self.jobs_remembered = 0
        self._environments: dict[Python, HostEnvironment] = {}

    def checks(self, corners: Sequence[Corner]) -> Iterator[tuple[Corner, list[Check]]]:
        """Corners with the same wheels share one simulation, and so one import of JAX."""
        for wheels in dict.fromkeys(corner.lock.main.wheels for corner in corners):
            alike = [corner for corner in corners if corner.lock.main.wheels == wheels]
            lock = alike[0].lock
            host = self._environment(lock)
            checks = simulate(
                partial(self._run, host, lock),
                [SimulatedMachine(corner.gpu, corner.driver) for corner in alike],
                lock.platform,
                Progress(),
                str(host.python),
                str(self.scratch / "simulator"),
            )
            for corner in alike:
                yield corner, [it for it in checks if it.name.split(":")[1] == corner.gpu.name]

    def _environment(self, lock: Lock) -> HostEnvironment:
        folder = self.scratch / f"python{len(self._environments)}"
        return self._environments.setdefault(
            lock.python, HostEnvironment(folder, self.wheels, lock)
        )

    def _run(self, host: HostEnvironment, lock: Lock, job: Job) -> Outcome:
        record = self.records / f"{self._key(host, lock, job)}.json"
        if record.exists():
            self.jobs_remembered += 1
            return Outcome(**json.loads(record.read_bytes()))
        outcome = host.run(lock, job)
        self.jobs_run += 1
        if outcome.status == 0:  # any other end may be this machine's doing
            write_atomically(record, json.dumps(asdict(outcome)).encode())
        return outcome

    def _key(self, host: HostEnvironment, lock: Lock, job: Job) -> str:
        """The stack and the whole job, whose files hold the machines and the simulator itself."""
        stack = [file.sha256 for file in (*lock.python.packages, *lock.main.wheels)]
        settings = [stack, image_environment(lock), list(job.command), dict(job.environment)]
        parts = [json.dumps(settings).encode(), *map(Path.read_bytes, sorted(STARTUP.glob("*.py")))]
        for name, content in sorted(job.files.items()):
            parts += [name.encode(), content.read_bytes() if isinstance(content, Path) else content]
        digest = hashlib.sha256()
        for part in parts:  # the scratch folders' names differ from run to run
            bare = part.replace(bytes(host.folder), b"").replace(bytes(self.scratch), b"")
            digest.update(hashlib.sha256(bare).digest())
        return digest.hexdigest()

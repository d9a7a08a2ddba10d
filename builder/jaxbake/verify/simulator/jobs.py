"""The two jobs in the image: a survey of its libraries, and the trial."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from jaxbake.oci.tar import Files
from jaxbake.places import shipped_dir
from jaxbake.runtime.model import Job, Outcome
from jaxbake.verify.simulator.drivers import release_of_driver
from jaxbake.verify.simulator.model import (
    CannotSimulate,
    ImageContents,
    SimulatedMachine,
    TrialResult,
)
from jaxbake.verify.simulator.stand_ins import (
    NVML,
    PRELOAD,
    VARIABLE,
    StandIns,
    library_settings,
    machine_settings,
)

_INSIDE = Path(__file__).with_name("inside")
_SECONDS = 600  # for each machine; a workload has its own limit inside

Trials = Sequence[tuple[SimulatedMachine, Sequence[str]]]  # each machine with its workloads


@dataclass(frozen=True)
class SimulatorJobs:
    run: Callable[[Job], Outcome]
    stand_ins: StandIns
    python: str
    folder: str

    def survey(self, machines: Sequence[SimulatedMachine]) -> ImageContents:
        files = {"fatbin.py": shipped_dir() / "images/verify/fatbin.py"}
        architectures = [str(machine.sm) for machine in machines]
        outcome = self._run(["survey.py", *architectures], files, {}, _SECONDS)
        for line in outcome.stdout.splitlines():
            with suppress(ValidationError):  # something in the image may print too
                return ImageContents.model_validate_json(line)
        raise CannotSimulate(f"the image's libraries could not be read: {_ending(outcome)}")

    def trial(self, contents: ImageContents, trials: Trials) -> list[dict[str, TrialResult]]:
        """For each machine, the results by workload. Those that were not reached have none."""
        libraries = {
            real.soname: self.stand_ins.library(family, real)
            for family, real in contents.libraries.items()
        } | {NVML: self.stand_ins.nvml()}
        files = {**libraries, PRELOAD: self.stand_ins.preload()}
        machines = []
        for machine, workloads in trials:
            settings = machine_settings(machine)
            driver = f"libcuda.so.{settings[VARIABLE + 'DRIVER']}"  # XLA reads the version there
            files[driver] = self.stand_ins.driver(release_of_driver(machine.driver))
            machines.append(
                {
                    "sm": machine.sm,
                    "settings": settings,
                    "libraries": [f"{self.folder}/{driver}"],
                    "workloads": list(workloads),
                }
            )
        preload = contents.variables.get("LD_PRELOAD", "")
        request = {
            "preload": preload,
            "settings": library_settings(contents.libraries),
            "libraries": [f"{self.folder}/{soname}" for soname in libraries],
            "machines": machines,
        }
        outcome = self._run(
            ["trial.py"],
            {
                **files,
                "workloads.py": _INSIDE / "workloads.py",
                "request.json": json.dumps(request).encode(),
            },
            {"LD_PRELOAD": f"{self.folder}/{PRELOAD} {preload}".strip()},
            _SECONDS * len(trials),
        )
        return _results(outcome, len(trials))

    def _run(
        self, command: Sequence[str], files: Files, environment: Mapping[str, str], seconds: int
    ) -> Outcome:
        script, *arguments = command
        named = {**files, script: _INSIDE / script}
        job = Job(
            "simulating a GPU",
            [self.python, f"{self.folder}/{script}", *arguments],
            seconds,
            environment=environment,
            user="12345:12345",
            tmp=True,
            files={f"{self.folder}/{name}": content for name, content in named.items()},
        )
        return self.run(job)


def _results(outcome: Outcome, machines: int) -> list[dict[str, TrialResult]]:
    results: list[dict[str, TrialResult]] = [{} for _ in range(machines)]
    for line in outcome.stdout.splitlines():
        with suppress(ValidationError):
            result = TrialResult.model_validate_json(line)
            # XLA asks only once, so what it was refused earlier still holds.
            earlier = (line for it in results[result.machine].values() for line in it.journal)
            refused = (line for line in earlier if line.startswith(("missing ", "attribute ")))
            result.journal = list(dict.fromkeys([*refused, *result.journal]))
            results[result.machine][result.workload] = result
    if not any(results):
        raise CannotSimulate(f"the trial did not start: {_ending(outcome)}")
    return results


def _ending(outcome: Outcome) -> str:
    if outcome.status is None:
        return "it ran out of time"
    return outcome.stderr.strip().rpartition("\n")[2][-400:] or f"status {outcome.status}"

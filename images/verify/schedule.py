"""Runs checks side by side, each once those that it rests on have ended."""

from __future__ import annotations

import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Callable

from verify.outcome import FAILED, SKIPPED, TROUBLE, Outcome
from verify.process import Job


@dataclass(frozen=True)
class Check:
    name: str  # "kind", or "kind:which" where there are several
    job: Job | str  # or the reason why it cannot run
    after: tuple[str, ...] = ()  # names or kinds of earlier checks, none of which may have failed
    needs_gpu: bool = False
    gpus: frozenset[str] = frozenset()  # taken for itself: a GPU may admit one process only
    only_measures: bool = False  # whatever happens to it is no verdict
    takes_turns: bool = False  # such checks run one at a time, in their order

    def answers_to(self, name: str) -> bool:
        return name in (self.name, self.name.partition(":")[0])


@dataclass(frozen=True)
class Result:
    check: Check
    outcome: Outcome
    seconds: float = 0.0
    blocked_by: str | None = None


def run_checks(checks: list[Check], run: Callable[[Check], Outcome], width: int) -> list[Result]:
    def timed(check: Check) -> Result:
        start = time.monotonic()
        return Result(check, run(check), time.monotonic() - start)

    results: dict[str, Result] = {}
    running: dict[Future[Result], Check] = {}
    pool = ThreadPoolExecutor(width)
    try:
        while len(results) < len(checks):
            for index, check in enumerate(checks):
                if check.name in results or check in running.values():
                    continue
                earlier = [
                    each for each in checks[:index] if any(map(each.answers_to, check.after))
                ]
                ended = [results[each.name] for each in earlier if each.name in results]
                blocker = next(filter(None, map(_blocker, ended)), None)
                if isinstance(check.job, str):
                    results[check.name] = Result(check, Outcome(SKIPPED, check.job))
                elif len(ended) < len(earlier) or _waits_its_turn(checks[: index + 1], results):
                    continue
                elif blocker:
                    outcome = Outcome(SKIPPED, f"`{blocker}` did not pass")
                    results[check.name] = Result(check, outcome, blocked_by=blocker)
                elif len(running) < width and not any(
                    check.gpus & each.gpus for each in running.values()
                ):
                    running[pool.submit(timed, check)] = check
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                results[running.pop(future).name] = future.result()
    finally:
        pool.shutdown(wait=False)
    return [results[check.name] for check in checks]


def _waits_its_turn(checks: list[Check], results: dict[str, Result]) -> bool:
    *earlier, last = checks
    return last.takes_turns and any(it.takes_turns and it.name not in results for it in earlier)


def _blocker(result: Result) -> str | None:
    return result.check.name if result.outcome.status in (FAILED, TROUBLE) else result.blocked_by

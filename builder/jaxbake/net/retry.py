"""The one retry policy: which failures get another try, and how long to wait for it."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from jaxbake.errors import OutsideTrouble

TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
# Numbers of tries. The pauses between them grow from 0.2 s, and add up to about 5 s or 30 s.
BRIEF, PATIENT = 5, 7
_LONGEST_WAIT = 300

Result = TypeVar("Result")


class TransientFailure(OutsideTrouble):
    """A cut connection, or a busy server whose answer had these `headers`."""

    def __init__(self, cause: str, way_out: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause, way_out)
        self.has_answered = headers is not None
        self.retry_after = seconds_asked(headers.get("Retry-After", "")) if headers else 0.0


def retrying(
    attempt: Callable[[], Result],
    tries: int,
    tell: Callable[[str], None] | None = None,
    stop: threading.Event | None = None,
    longest_silence: float = math.inf,
) -> Result:
    """Call `attempt` until it raises no TransientFailure, or raise the last one.

    Setting `stop` ends a wait, and the tries. A server that does not answer gets a second try, and
    more only within `longest_silence` seconds. Without `tell`, long waits are logged to stderr.
    """
    import stamina  # slow to import, and `lock --check` makes no request

    stamina.instrumentation.set_on_retry_hooks(())  # the default ones log each retry
    started = time.monotonic()

    def back_off(failure: BaseException) -> bool | float:
        if not isinstance(failure, TransientFailure) or current.num >= tries:
            return False
        is_silent = not failure.has_answered and time.monotonic() - started >= longest_silence
        if is_silent and current.num > 1:
            return False
        if failure.retry_after > _LONGEST_WAIT:
            way_out = f"It asks for {failure.retry_after / 60:.0f} minutes: try again then."
            raise OutsideTrouble(failure.cause, way_out)
        # Jitter keeps requests that failed together from returning together.
        seconds = max(failure.retry_after, current.next_wait * random.uniform(0.7, 1.3))
        if seconds >= (1 if tell else 5):
            note = f"Trying again in {seconds:.0f} s: {failure.cause}"
            (tell or logging.getLogger("jaxbake").warning)(note)
        # The wait is here, and stamina's own is zero, since another thread cannot end that one.
        return False if _is_stopped_within(seconds, stop) else 0.0

    for current in stamina.retry_context(
        back_off, tries, timeout=None, wait_initial=0.2, wait_exp_base=2.5, wait_max=20
    ):
        with current:
            result = attempt()
    return result


def _is_stopped_within(seconds: float, stop: threading.Event | None) -> bool:
    return (stop or threading.Event()).wait(seconds)


def seconds_asked(retry_after: str) -> float:
    """Retry-After holds seconds or a date."""
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        date = parsedate_to_datetime(retry_after)
        return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0

"""Which of a registry's failures are worth another attempt, and when."""

import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import TypeVar

from jaxbake.errors import OutsideTrouble

PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
PAUSES = (0.2, 0.5, 1.5, 4.0, 10.0, 20.0)
_LONGEST_WAIT = 300

Result = TypeVar("Result")


class Refused(OutsideTrouble):
    """Asking again would change nothing."""


class Passing(OutsideTrouble):
    """A cut connection or a busy server."""

    wait = 0.0  # the least that the server asked for
    has_answered = False


def retrying(
    attempt: Callable[[], Result], tell: Callable[[str], None], first_contact: bool = False
) -> Result:
    """An address that has never answered is more likely mistyped than busy: it gets two tries."""
    for count, pause in enumerate(PAUSES):
        try:
            return attempt()
        except Passing as failure:
            if first_contact and count and not failure.has_answered:
                raise
            if failure.wait > _LONGEST_WAIT:
                raise Refused(
                    failure.cause, f"It asks for {failure.wait / 60:.0f} minutes: try again then."
                ) from None
            # Jitter keeps uploads that failed together from returning together.
            seconds = max(failure.wait, pause * random.uniform(0.7, 1.3))
            if seconds >= 1:
                tell(f"Trying again in {seconds:.0f} s: {failure.cause}")
            time.sleep(seconds)
    return attempt()


def seconds_asked(retry_after: str) -> float:
    """Retry-After holds seconds or a date."""
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        date = parsedate_to_datetime(retry_after)
        return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0

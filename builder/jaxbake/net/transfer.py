"""Receiving a file of known hash and size, over as many connections as it takes."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from jaxbake.errors import OutsideTrouble, writing
from jaxbake.net.retry import TransientFailure, retrying
from jaxbake.progress import Advance

# Answers with the whole file, with the range that was asked for, or that there is no such range.
CONTENT_STATUSES = (200, 206, 416)


class Transfer:
    """Appends to the file `part`, so that a later try or run goes on where this one ended."""

    def __init__(self, part: Path, sha256: str, size: int, advance: Advance) -> None:
        self._part, self._sha256, self._size, self._advance = part, sha256, size, advance
        self.received, self._hash, self._is_resumed = 0, hashlib.sha256(), False

    @property
    def headers(self) -> dict[str, str]:
        """For the next request."""
        rest = {"Range": f"bytes={self.received}-"} if self.received else {}
        return {"Accept-Encoding": "identity"} | rest

    def run(
        self,
        request: Callable[[], object],
        tries: int,
        tell: Callable[[str], None] | None = None,
        stop: threading.Event | None = None,
    ) -> bool:
        """Whether the right file arrived; a wrong one is removed. `request` calls `receive`."""
        furthest = 0

        def attempt() -> bool:
            nonlocal furthest
            try:
                request()
            except TransientFailure:
                if self.received <= furthest:
                    raise
            # Progress has the tries counted anew. A body may also end early without an error.
            has_ended, furthest = self.received <= furthest, max(furthest, self.received)
            return has_ended

        with suppress(FileNotFoundError), self._part.open("rb") as kept:
            while chunk := kept.read(1 << 20):
                self._is_resumed = True
                self._count(chunk)
        for _ in range(2):
            furthest, has_ended = self.received, False
            while self.received < self._size and not has_ended:
                has_ended = retrying(attempt, tries, tell, stop)
            if (self._hash.hexdigest(), self.received) == (self._sha256, self._size):
                self._part.touch()  # an empty file takes no request
                self._check_length(self._part.stat().st_size)
                return True
            was_resumed = self._is_resumed
            self._start_over()
            if not was_resumed:  # else the fault may lie in what was kept
                break
        return False

    def receive(self, status: int, chunks: Iterable[bytes]) -> None:
        """Take the body of an answer that has one of CONTENT_STATUSES."""
        if status == 200:
            self._start_over()
        self._is_resumed = status != 200
        with writing(self._part), self._part.open("ab") as part:
            self._check_length(part.tell())
            for chunk in () if status == 416 else chunks:
                part.write(chunk)
                self._count(chunk)
                if self.received > self._size:
                    return  # it cannot have the hash any more

    def _check_length(self, length: int) -> None:
        """The hash is of what arrived, so it says nothing of a file that another has written."""
        if length != self.received:
            raise OutsideTrouble(
                f"Something else changed {self._part} while it was being downloaded.",
                "Try again. Machines can share a cache only where file locks reach them all; "
                "elsewhere, give each its own JAXBAKE_CACHE.",
            )

    def _count(self, chunk: bytes) -> None:
        self.received += len(chunk)
        self._hash.update(chunk)
        self._advance(len(chunk))

    def _start_over(self) -> None:
        self._part.unlink(missing_ok=True)
        self._advance(-self.received)
        self.received, self._hash, self._is_resumed = 0, hashlib.sha256(), False

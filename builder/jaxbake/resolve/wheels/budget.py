"""A limit on a search's work. It counts and does not time, so every machine gets one answer."""

from collections.abc import Hashable

# In runs of the resolver on a few lines.
_PER_LINE = 0.005
_PER_REPEAT = 0.1


class BudgetExhausted(Exception):
    """The search has done as much as it may."""


class Budget:
    def __init__(self) -> None:
        self.spent = 0.0
        self.limit = float("inf")
        self._asked: set[Hashable] = set()

    def spend(self, question: Hashable, lines: int) -> None:
        """An answer that another cell has already got costs the same."""
        if self.spent >= self.limit:
            raise BudgetExhausted
        self.spent += _PER_REPEAT if question in self._asked else 1 + lines * _PER_LINE
        self._asked.add(question)

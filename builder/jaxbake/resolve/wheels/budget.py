"""A search's budget of resolver runs. Counting, unlike timing, is the same on every machine."""

from collections.abc import Hashable

# A run costs 1, plus this for each line. A query that the search repeats costs little.
_PER_LINE = 0.005
_PER_REPEAT = 0.1


class BudgetExhausted(Exception):
    """The search has spent its budget."""


class Budget:
    def __init__(self) -> None:
        self.spent = 0.0
        self.limit = float("inf")
        self._asked: set[Hashable] = set()

    def spend(self, query: Hashable, lines: int) -> None:
        """Charge a query, even if another cell has cached it: results must not depend on that."""
        if self.spent >= self.limit:
            raise BudgetExhausted
        self.spent += _PER_REPEAT if query in self._asked else 1 + lines * _PER_LINE
        self._asked.add(query)

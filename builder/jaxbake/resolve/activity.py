"""Telling what the cells that are being planned side by side are each doing."""

from jaxbake.progress import Progress

_MOST_AT_ONCE = 3


class Activity:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._doing: dict[str, str] = {}

    def update(self, cell_id: str, text: str) -> None:
        self._doing[cell_id] = text
        self._tell()

    def finish(self, cell_id: str) -> None:
        self._doing.pop(cell_id, None)
        self._tell()

    def _tell(self) -> None:
        busy = [f"{cell_id}: {text}" for cell_id, text in self._doing.copy().items()]
        self._progress.doing("; ".join(busy[:_MOST_AT_ONCE]))

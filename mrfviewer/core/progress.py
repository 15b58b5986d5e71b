"""Progress reports, which are also the points where long work can be cancelled."""

from collections.abc import Callable, Iterator, Sequence
from time import monotonic
from typing import TypeVar

# Called with the stage's name and its finished fraction; raises `Cancelled` to stop the work.
Progress = Callable[[str, float], None]
Item = TypeVar("Item")
_REPEAT_S = 0.05


def silent(stage: str, fraction: float) -> None:
    """The progress callback of callers who do not watch."""


def paced(items: Sequence[Item], progress: Progress, stage: str = "") -> Iterator[Item]:
    """`items`, with a report before each."""
    for done, item in enumerate(items):
        progress(stage, done / len(items))
        yield item


class Steady:
    """A `Progress` for the parts of a `stage`, on any thread: they can be cancelled, but do not move its bar."""

    def __init__(self, progress: Progress, stage: str) -> None:
        self._progress = progress
        self._stage = stage
        self.reach(0.0)

    def reach(self, fraction: float) -> None:
        self._fraction = fraction
        self._progress(self._stage, fraction)
        self._reported_s = monotonic()

    def __call__(self, stage: str = "", fraction: float = 0.0) -> None:
        if monotonic() - self._reported_s > _REPEAT_S:
            self._progress(self._stage, self._fraction)
            self._reported_s = monotonic()

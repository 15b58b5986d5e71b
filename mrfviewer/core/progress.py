"""Progress reports, which are also the points where long work can be cancelled."""

from collections.abc import Callable

# Called with the stage's name and its finished fraction; raises `Cancelled` to stop the work.
Progress = Callable[[str, float], None]


def silent(stage: str, fraction: float) -> None:
    """The progress callback of callers who do not watch."""

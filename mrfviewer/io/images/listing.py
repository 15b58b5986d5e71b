"""A series in a folder, as a row of a table."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from mrfviewer.core.limits import shape_text
from mrfviewer.core.volume import Identity, Volume
from mrfviewer.io.choices import Choices

COLUMNS = ("Description", "Size", "Contrast")


@dataclass(frozen=True)
class Listed:
    """`key` is what `Choices.series` takes, and `pre` the key of this series' pre-contrast scan.

    `reader` is the module of this package whose `read_listed` takes the row.
    """

    key: str
    description: str
    shape: tuple[int, ...]
    reader: str
    files: tuple[Path, ...]
    study: str = ""
    pre: str | None = None
    # The frames of a series that is read one frame at a time.
    members: tuple["Listed", ...] = ()
    # What a single image must share with others to be a frame of their series, and its own settings and receiver gains.
    setup: Hashable = field(default=None, repr=False)
    timing: Mapping[str, float] = field(default_factory=dict)
    gains: tuple[str, ...] = ()
    identity: Identity = field(default=Identity(), repr=False)

    def read(self, choices: Choices) -> Volume:
        return import_module(f"mrfviewer.io.images.{self.reader}").read_listed(self, choices)

    @property
    def cells(self) -> tuple[str, ...]:
        """The row under `COLUMNS`."""
        return self.description, shape_text(self.shape), f"after contrast; before: {self.pre}" if self.pre else ""

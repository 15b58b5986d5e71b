"""What is open and how it is looked at, and its file. Maps are not stored: fitting them again is quick."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from mrfviewer.core.errors import InputError
from mrfviewer.io.stored_paths import with_paths
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.regions.labels import MAX_REGIONS, Regions
from mrfviewer.render.view import View
from mrfviewer.results.loading import companions
from mrfviewer.workspace.demo import demo_folder
from mrfviewer.workspace.documents import Document

FORMAT_VERSION = 2
SUFFIX = ".mrfw"
DESIGN_SUFFIX = ".mrfd"


class StoredRegions(BaseModel):
    """Labels on the reference's grid, as runs in Fortran order. `drawn_on` is a digest of that image's values."""

    grid: tuple[int, ...]
    names: dict[Annotated[int, Field(ge=1, le=MAX_REGIONS)], str]
    labels: list[Annotated[int, Field(ge=0, le=MAX_REGIONS)]]
    lengths: list[NonNegativeInt]
    drawn_on: str = ""

    @classmethod
    def of(cls, regions: Regions, drawn_on: str) -> Self:
        flat = regions.labels.ravel("F")
        starts = np.r_[0, np.flatnonzero(flat[1:] != flat[:-1]) + 1]
        lengths = np.diff(starts, append=flat.size).tolist()
        labels = flat[starts].tolist()
        return cls(grid=regions.labels.shape, names=regions.names, labels=labels, lengths=lengths, drawn_on=drawn_on)

    def regions(self, grid: tuple[int, ...], name: str) -> Regions:
        if self.grid != grid or sum(self.lengths) != np.prod(grid) or len(self.labels) != len(self.lengths):
            raise InputError(f"The workspace's regions were drawn on another grid than that of {name}.")
        unnamed = {label: f"Region {label}" for label in set(self.labels) - {0}}
        labels = np.repeat(np.array(self.labels).astype(np.uint8), self.lengths)
        return Regions(labels.reshape(grid, order="F"), unnamed | self.names)


class Workspace(Document):
    """The cursor, `pins` and `regions` lie on the grid of `reference`, one of the open images."""

    noun = "workspace"
    suffix = SUFFIX
    format_version: int = FORMAT_VERSION
    requests: list[Request] = Field(default_factory=list)
    images: list[ImageFile] = Field(default_factory=list)
    maps: list[Path] = Field(default_factory=list)
    reference: ImageFile | None = None
    view: View = Field(default_factory=View)
    regions: StoredRegions | None = None
    reference_region: int | None = None
    pins: list[tuple[int, int, int]] = Field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        found = [request.exam.main.path for request in self.requests]
        with_paths(self.model_dump(exclude={"regions"}), found.append)
        return list(dict.fromkeys(found))

    @property
    def is_demo(self) -> bool:
        return any(path.parent == demo_folder() for path in self.paths)

    def with_images(self, change: Callable[[ImageFile], ImageFile]) -> Self:
        """With each series and image changed; masks, known maps and ready-made maps stay as they are."""
        requests = [replace(each, exam=each.exam.with_images(map(change, each.exam.images))) for each in self.requests]
        reference = self.reference and change(self.reference)
        images = [change(each) for each in self.images]
        return self.model_copy(update={"requests": requests, "images": images, "reference": reference})

    def with_whole_results(self) -> Self:
        """With each saved map's companions. A file that a refit has removed gives way to those that it wrote."""
        found = {path: companions(path) for path in self.maps}
        removed = [path for path, files in found.items() if files and not path.exists()]
        maps = [path for path in dict.fromkeys(chain(self.maps, *found.values())) if path not in removed]
        reference = self.reference
        if reference and reference.path in removed:
            reference = ImageFile(path=found[reference.path][0])
        return self.model_copy(update={"maps": maps, "reference": reference})

    @classmethod
    def load(cls, path: Path) -> Self:
        return super().load(path).with_whole_results()

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """Version 1 named a request's scans `series` and `pre`."""
        if stored.get("format_version", 1) != 1:
            return stored
        scans = stored.get("scans", ())
        requests = [scan | {"exam": asdict(Exam.of(scan["series"], scan.get("pre")))} for scan in scans]
        return stored | {"format_version": FORMAT_VERSION, "requests": requests}

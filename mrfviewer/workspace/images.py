"""A workspace's images and saved maps, as they were read."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.exam import Role
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import ImageFile, Request
from mrfviewer.render.layers import NO_REGIONS, Layer
from mrfviewer.results.layers import image_layer, map_layers, tissue_bounds
from mrfviewer.results.loading import load_results
from mrfviewer.results.maps import Maps
from mrfviewer.workspace.day_names import day_names
from mrfviewer.workspace.stored import Workspace


class OpenImages:
    """They are held here, so that what is open stays whole if a file changes or goes."""

    def __init__(self, workspace: Workspace, library: Library) -> None:
        files = [request.exam.main for request in workspace.requests]
        files += [file for request in workspace.requests for file in request.images]
        files += [ImageFile(path=path) for path in workspace.maps] + workspace.images
        if not files:
            raise InputError("There is no image among these files.")
        # Drawn work stays on its grid, whatever is opened later.
        self.reference_file = (workspace.reference if workspace.regions or workspace.pins else None) or files[0]
        self.volumes = {file: library.volume(file) for file in dict.fromkeys([*files, self.reference_file])}
        self.saved_maps = load_results(workspace.maps, lambda path: self.volumes[ImageFile(path=path)])
        self.raw_files = {file for file in self.volumes if file.is_raw}
        self.digests = {file: volume.content_digest for file, volume in self.volumes.items()}
        self.digests |= {file: library.raw_scan(file).content_digest for file in self.raw_files}
        self.digest = self.digests[self.reference_file]
        reference = self._shown(self.reference_file)
        self.reference = replace(reference, data=_overview(image_layer("", reference)))
        self.bounds = tissue_bounds(self.reference.data)
        scans = [request.exam.main for request in workspace.requests] + [
            ImageFile(path=each) for each in workspace.maps
        ]
        self.days = day_names({file.path: self.volumes[file] for file in [*scans, self.reference_file]})
        self._layers = self._image_layers(workspace)

    def day_of(self, scan: Volume) -> str:
        """Nothing unless several days are open."""
        return self.days.get(scan.origin, "")

    def has_regions(self, scan: Volume) -> bool:
        """Regions belong to the day that they are drawn on."""
        days = self.day_of(scan), self.day_of(self.reference)
        return days[0] == days[1] or not all(days)

    def regions_line(self) -> str:
        return f"Regions belong to {day}." if (day := self.day_of(self.reference)) else ""

    def _of_day(self, layer: Layer, scan: Volume) -> Layer:
        key = f"{layer.key}, {day.lower()}" if (day := self.day_of(scan)) else layer.key
        return replace(layer, key=key, regions=None if self.has_regions(scan) else NO_REGIONS)

    def keep(self, earlier: "OpenImages", files: Iterable[ImageFile]) -> None:
        self.volumes = {file: earlier.volumes[file] for file in files} | self.volumes

    def notes(self) -> list[Note]:
        return list(dict.fromkeys(note for volume in self.volumes.values() for note in volume.notes))

    def layers(self, fitted: list[Maps], requests: list[Request]) -> list[Layer]:
        """The maps that start shown, the anatomy, the other maps, and the series."""
        results = [*fitted, *self.saved_maps]
        maps = [self._of_day(layer, each.reference) for each in results for layer in _advised_layers(each)]
        _show_one_t2(maps, fitted)
        anatomy = [layer for layer in self._layers if layer.frames == 1]
        anatomy = anatomy or [image_layer("Anatomy", each.reference) for each in fitted[:1]]
        for layer in maps:
            # Another day's maps do not lie on this day's anatomy.
            layer.under = None if layer.regions else next(iter(anatomy), None)
        series = [replace(layer, shown=not maps) for layer in self._layers if layer.frames > 1]
        series += [replace(layer, shown=False) for request in requests for layer in self._trains(request)]
        layers = [*(each for each in maps if each.shown), *anatomy, *(each for each in maps if not each.shown), *series]
        counts = Counter[str]()
        for index, layer in enumerate(layers):
            counts[layer.key] += 1
            layers[index] = replace(layer, key=numbered(layer.key, counts[layer.key]))
        return layers

    def _trains(self, request: Request) -> list[Layer]:
        further = request.exam.further
        return [
            image_layer(role.capitalize(), self.volumes[further[role]]) for role in further if role != Role.DIFFUSION
        ]

    def _image_layers(self, workspace: Workspace) -> list[Layer]:
        """Named by their role, because a file's name may identify the subject."""
        layers = []
        for request in workspace.requests:
            main = self.volumes[request.exam.main]
            scans = [
                self._of_day(
                    image_layer(self._title(each.image, each.role.capitalize()), self._shown(each.image)), main
                )
                for each in request.exam.fingerprinted.acquisitions
            ]
            for earlier, later in pairwise(scans):
                later.under = earlier
            layers += scans
        volumes = [self._shown(file) for file in workspace.images]
        first = next((each for each in volumes if each.data.ndim == 3), None)
        names = ("Anatomy" if each is first else "Series" if each.data.ndim > 3 else "Image" for each in volumes)
        return [*layers, *map(image_layer, map(self._title, workspace.images, names), volumes)]

    def _shown(self, file: ImageFile) -> Volume:
        """A raw scan has one picture for all of its frames."""
        volume = self.volumes[file]
        return replace(volume, data=volume.data[..., 0]) if file in self.raw_files else volume

    def _title(self, file: ImageFile, title: str) -> str:
        if file not in self.raw_files:
            return title
        return f"{title}, raw" if "contrast" in title else "Raw scan"


def numbered(name: str, count: int) -> str:
    return f"{name} ({count})" if count > 1 else name


def _advised_layers(maps: Maps) -> list[Layer]:
    layers = map_layers(maps)
    for layer in layers:
        if layer.key == "StO2" and layer.caption:
            layer.advice = maps.record.oxygen_advice()
    return layers


def _show_one_t2(layers: list[Layer], fitted: list[Maps]) -> None:
    """A pair's spin echoes give a T2, which another scan of the exam may repeat."""
    if any(Role.SPIN_ECHOES in maps.record.further_scans for maps in fitted):
        for layer in [layer for layer in layers if layer.key == "T2"][1:]:
            layer.shown = False


def _overview(layer: Layer) -> np.ndarray:
    """One image that shows all the tissue: of a series, the sum of a few frames."""
    if layer.frames == 1:
        return layer.image(0)
    frames = np.unique(np.linspace(0, layer.frames - 1, 5).astype(int))
    return reduce(np.add, (np.abs(layer.image(frame)) for frame in frames))

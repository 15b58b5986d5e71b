"""A workspace with its files read: what the window shows, and what figures and reports draw."""

import re
from collections import Counter
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.layers import image_layer, map_layers, tissue_bounds
from mrfviewer.mapping.maps import Maps
from mrfviewer.mapping.ready import identify, load_maps
from mrfviewer.mapping.region_editor import RegionEditor
from mrfviewer.mapping.regions import Regions, load_regions
from mrfviewer.mapping.statistics import Statistics, estimate_of, region_statistics
from mrfviewer.render.layers import Layer
from mrfviewer.render.reslice import resample
from mrfviewer.study.demo import demo_scans
from mrfviewer.study.scan_files import ImageFile, Library, ScanFiles
from mrfviewer.study.sorting import Answers, sort_files
from mrfviewer.study.workspace import SUFFIX, StoredRegions, Workspace, load_workspace

if TYPE_CHECKING:
    from mrfviewer.mapping.fit import Fit


_PROBABILITY_LEVELS = (0.005, 0.02, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.95, 0.98, 0.995)


@dataclass(eq=False)
class OpenScan:
    files: ScanFiles
    fit: "Fit | None" = None
    finished: bool = False
    error: str = ""

    @property
    def title(self) -> str:
        protocol = self.fit and self.fit.settings.protocol
        names = {"fisp": "FISP", "bssfp": "bSSFP", "se_epi": "SE-EPI", "gesfidse": "Vascular"}
        sequence = protocol.sequence if protocol else "gesfidse" if self.files.pre else "series"
        return names.get(sequence) or sequence.replace("_", " ").capitalize()


class Reading:
    """Building one reads the files. Fits whose files and settings are those of `earlier` are taken over."""

    def __init__(self, workspace: Workspace, library: Library, earlier: "Reading | None" = None) -> None:
        if not workspace.paths:
            raise InputError("There is no image among these files.")
        self.workspace, self.continues = workspace, earlier
        self.imported: list[Regions] = []
        done = [scan for scan in earlier.scans if scan.finished] if earlier else []
        self.scans: list[OpenScan] = [
            next((scan for scan in done if scan.files == files), None) or OpenScan(files) for files in workspace.scans
        ]
        self.ready = [
            load_maps(list(paths), lambda path: library.volume(ImageFile(path=path)))
            for _, paths in groupby(sorted(workspace.maps, key=_scan_of), _scan_of)
        ]
        files = [file for scan in workspace.scans for file in scan.images]
        files += [ImageFile(path=path) for path in workspace.maps] + workspace.images
        # Drawn work stays on its grid, whatever is opened later.
        kept = workspace.reference if workspace.regions or workspace.pins else None
        workspace.reference = kept or files[0]
        self.files = [*files, workspace.reference]
        # Held here, so that the case stays whole if a file changes or goes while it is open.
        self.volumes = {file: library.volume(file) for file in self.files}
        self._raw = self._raw_layers()
        reference = self.volumes[workspace.reference]
        self.reference = replace(reference, data=_overview(image_layer("", reference)))
        self.bounds = tissue_bounds(self.reference.data)
        stored, blank = workspace.regions, np.zeros(reference.grid, np.uint8, order="F")
        self.editor = RegionEditor(stored.regions(reference.grid, reference.name) if stored else Regions(blank))
        self.layers: list[Layer] = []
        self.refresh()

    @property
    def maps(self) -> list[Maps]:
        return [scan.fit.maps for scan in self.scans if scan.fit] + self.ready

    def take_work_over(self) -> None:
        """Keep what was drawn in the reading that this one continues, even while it was being built."""
        earlier, self.continues = self.continues, None
        # With work on it, the reference is kept, though its voxel size may have been corrected.
        if earlier and (self.workspace.regions or self.workspace.pins or earlier.reference.shares_grid(self.reference)):
            self.editor = earlier.editor
            for name in ("view", "pins", "reference_region"):
                setattr(self.workspace, name, getattr(earlier.workspace, name))
        elif earlier:
            self.workspace.view.cursor, self.workspace.view.pan = None, (0, 0, 0)
            self.imported.insert(0, _carried(earlier.editor.regions, earlier.reference, self.reference))
        while self.imported:
            self.editor.begin()
            self.editor.merge(self.imported.pop(0))

    def refresh(self) -> None:
        """Build the layers again, after a fit has begun or ended."""
        maps = [layer for each in self.maps for layer in map_layers(each)]
        anatomy = [layer for layer in self._raw if layer.frames == 1]
        own = [image_layer("Anatomy", scan.fit.maps.reference, not anatomy) for scan in self.scans if scan.fit][:1]
        anatomy = anatomy or own
        for layer in maps:
            layer.under = next(iter(anatomy), None)
        series = [replace(layer, shown=not maps) for layer in self._raw if layer.frames > 1]
        layers = [
            *(layer for layer in maps if layer.shown),
            *anatomy,
            *(each for each in maps if not each.shown),
            *series,
        ]
        counts, self.layers = Counter[str](), []
        for layer in layers:
            counts[layer.key] += 1
            self.layers.append(replace(layer, key=_numbered(layer.key, counts[layer.key])))

    def _raw_layers(self) -> list[Layer]:
        """Named by their role, because a file's name may identify the subject."""
        layers = []
        for scan in self.workspace.scans:
            series = image_layer("After contrast" if scan.pre else "Series", self.volumes[scan.series])
            if scan.pre:
                series.under = image_layer("Before contrast", self.volumes[scan.pre])
                layers.append(series.under)
            layers.append(series)
        volumes = [self.volumes[file] for file in self.workspace.images]
        first = next((each for each in volumes if each.data.ndim == 3), None)
        for each in volumes:
            layers.append(
                image_layer("Anatomy" if each is first else "Series" if each.data.ndim > 3 else "Image", each)
            )
        return layers

    def scan_of(self, layer: Layer) -> OpenScan | None:
        """The fit that a map comes from."""
        fitted = (
            scan
            for scan in self.scans
            if scan.fit and any(layer.values is each for each in scan.fit.maps.layers.values())
        )
        return next(fitted, None)

    def snapshot(self) -> Workspace:
        regions = StoredRegions.of(self.editor.regions) if self.editor.regions.names else None
        return self._settings_copy().model_copy(update={"regions": regions})

    def _settings_copy(self) -> Workspace:
        return self.workspace.model_copy(update={"regions": None}).model_copy(deep=True)

    def frozen(self) -> "Reading":
        """A copy that later drawing and looking leave alone, for work in the background."""
        frozen, regions = copy(self), self.editor.regions
        frozen.workspace, frozen.scans = self._settings_copy(), [copy(scan) for scan in self.scans]
        frozen.editor = RegionEditor(Regions(regions.labels.copy("F"), regions.names))
        return frozen

    def statistics(self, regions: Regions) -> list[tuple[Statistics, np.ndarray]]:
        """By region, each row with its fitted values. Of finished maps only; a repeated map is named as its picture."""
        found, counts = [], Counter[str]()
        for maps in self.maps:
            counts.update(each.name for each in maps.parameters)
            if any(scan.fit and scan.fit.maps is maps and not scan.finished for scan in self.scans):
                continue
            carried = _carried(regions, self.reference, maps.reference)
            rows = region_statistics(maps, carried, self.workspace.reference_region)
            for label, group in groupby(rows, lambda row: row.label):
                members = np.flatnonzero(carried.labels.ravel("F") == label)
                for row in group:
                    estimate, count = estimate_of(maps, row.parameter), counts[row.parameter]
                    values = np.empty(0) if estimate is None else estimate.ravel("F")[members]
                    found.append((replace(row, parameter=_numbered(row.parameter, count)), values[np.isfinite(values)]))
        return sorted(found, key=lambda each: each[0].label)

    def settings(self) -> list[str]:
        """For each set of maps, the settings that it depends on."""
        return [line for maps in self.maps if (line := maps.settings_line())]

    def notes(self) -> list[str]:
        """What was corrected or doubted. They may name files."""
        notes = [note for maps in self.maps for note in maps.warnings + maps.notes]
        return list(dict.fromkeys(notes + [note for volume in self.volumes.values() for note in volume.notes]))

    def anonymous_notes(self) -> list[str]:
        """Without those of ready-made maps, which may name files that are not known here."""
        stored = {note for maps in self.ready for note in maps.notes}
        names = {name for file, volume in self.volumes.items() for name in (volume.name, file.path.name)}
        named = re.compile(
            "|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in sorted(names, key=len, reverse=True))
        )
        return [named.sub("[file]", note) for note in self.notes() if note not in stored]

    def members(self, label: int) -> list[tuple["Fit", np.ndarray]]:
        """A region's voxels in each finished fit that has a posterior."""
        inside = replace(self.reference, data=(self.editor.regions.labels == label).view(np.uint8))
        fits = [scan.fit for scan in self.scans if scan.fit and scan.finished and scan.fit.has_posterior]
        return [(fit, np.flatnonzero(resample(inside, fit.maps.reference, 0).ravel("F") > 0)) for fit in fits]

    def exact_quantiles(self, layer: Layer, progress: Progress) -> dict[float, np.ndarray]:
        """Enough of a layer's quantiles for a probability map; it starts with three."""
        scan = self.scan_of(layer)
        if scan and scan.fit and scan.finished and layer.quantiles:
            return scan.fit.quantiles(layer.parameter.name, _PROBABILITY_LEVELS, progress)
        return layer.quantiles


def open_files(
    paths: list[Path], base: Workspace, library: Library, answers: Answers, earlier: Reading | None = None
) -> Reading:
    workspace, region_files = sort_files(paths, base, library, answers)
    reading = Reading(workspace, library, earlier)
    reading.imported = [load_regions(path, reading.reference) for path in region_files]
    if not earlier:
        reading.take_work_over()
    return reading


def open_and_fit(paths: list[Path], progress: Progress, maps: bool = True) -> Reading:
    """Everything that the window would do with these files, in one call. Without `maps`, fits are only prepared."""
    library = Library()
    if paths[0].suffix.lower() == SUFFIX:
        workspace = load_workspace(paths[0])
        if workspace.is_demo:
            demo_scans(progress)
        reading = Reading(workspace, library)
    else:
        reading = open_files(paths, Workspace(), library, Answers())
    for scan in reading.scans:
        from mrfviewer.mapping.fit import Fit

        scan.fit = Fit(library.case(scan.files), progress)
        if maps:
            scan.fit.finish(progress)
            scan.finished = True
    reading.refresh()
    view = reading.workspace.view
    for layer in reading.layers:
        if view.confidence == "probability" and layer.key == view.selected:
            layer.quantiles = reading.exact_quantiles(layer, progress)
    return reading


def _numbered(name: str, count: int) -> str:
    return f"{name} ({count})" if count > 1 else name


def _overview(layer: Layer) -> np.ndarray:
    """One image that shows all the tissue: of a series, the sum of a few frames."""
    if layer.frames == 1:
        return layer.image(0)
    frames = np.unique(np.linspace(0, layer.frames - 1, 5).astype(int))
    return reduce(np.add, (np.abs(layer.image(frame)) for frame in frames))


def _carried(regions: Regions, source: Volume, onto: Volume) -> Regions:
    labels = resample(replace(source, data=regions.labels), onto, 0)
    return Regions(labels if labels.dtype == np.uint8 else np.nan_to_num(labels).astype(np.uint8), regions.names)


def _scan_of(path: Path) -> tuple[Path, str]:
    return path.parent, (identify(path) or [""])[0]

"""Masks' maps beside the fully sampled ones: as layers to show, as a table, and as files."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.tables import write_table
from mrfviewer.planning.acceleration import TABLE_NAME
from mrfviewer.planning.mask_maps import MaskedMaps, map_error
from mrfviewer.regions.sentences import difference_unit
from mrfviewer.render.layers import Layer
from mrfviewer.render.text import quantity, round_step
from mrfviewer.results.files import replaced_files, stored_result
from mrfviewer.results.layers import image_layer, map_layers
from mrfviewer.results.maps import Maps

FULL = "Fully sampled"
_LINES = "lines.npy"
HEADINGS = {
    "Mask": "Which lines each frame samples.",
    "Lines a frame": "Phase-encode lines in each frame, and the acceleration.",
    "Median error": "The typical voxel's difference from the fully sampled map, in the map's unit or in points.",
    "Relative error": "The typical voxel's difference as a share of its own fully sampled value.",
    "RMS error": "The difference as a root mean square, in which large errors count for more.",
    "90 % width": "The typical width of a voxel's interval from noise and the reconstruction's error.",
    "Holds reference": "The share of voxels whose interval holds the fully sampled estimate.",
}


def shown_names(full: Maps) -> list[str]:
    return [layer.key for layer in map_layers(full) if layer.shown]


def _error_unit(full: Maps, name: str) -> str:
    return difference_unit(next(each.unit for each in full.parameters if each.name == name))


def image_layers(full: Maps, masked: Sequence[MaskedMaps]) -> tuple[list[Layer], list[Layer]]:
    """The image that each mask's maps were fitted to, and its error."""
    first = image_layer(FULL, full.reference)
    above = [first, *(replace(first, key=each.name, values=each.maps.reference.data) for each in masked)]
    error = replace(first.parameter, title="Error", unit="% of peak", colour_map="crameri:berlin")
    peak = np.nanmax(first.values)
    tissue = np.where(np.isfinite(full.misfit), np.float32(100 / peak), np.nan)
    errors = [(layer.values - first.values) * tissue for layer in above]
    return above, [Layer("Error", error, values, first.affine, (-10, 10), is_map=True) for values in errors]


def layers(full: Maps, masked: Sequence[MaskedMaps], name: str, detail: str) -> tuple[list[Layer], list[Layer]]:
    """One parameter's map under each mask, and a `detail` of each: error, width or confidence."""
    named = {FULL: full} | {result.name: result.maps for result in masked}
    found = {mask: next(each for each in map_layers(maps) if each.key == name) for mask, maps in named.items()}
    first = found[FULL]
    span = first.window[1] - first.window[0]
    # A reconstruction has lost most of its noise, so its residual is no guide to a poor fit.
    above = [replace(each, key=mask, window=first.window, shown=True, misfit=None) for mask, each in found.items()]

    def below(maps: Maps) -> Layer:
        title, unit, colours, window, values = {
            "error": (
                "Error",
                _error_unit(full, name),
                "crameri:berlin",
                (-round_step(span / 10), round_step(span / 10)),
                maps[name] - full[name],
            ),
            "width": (
                "90 % width",
                _error_unit(full, name),
                "magma",
                (0, span / 2),
                maps[name, "p95"] - maps[name, "p05"],
            ),
            "confidence": ("Confidence", "%", "viridis", (0, 100), 100 * maps[name, "confidence"]),
        }[detail]
        if detail == "error" and maps is full:
            return image_layer("Anatomy", full.reference)
        parameter = replace(first.parameter, title=title, unit=unit, colour_map=colours, logarithmic=False)
        return Layer(title, parameter, values, first.affine, window, is_map=True)

    return above, [below(maps) for maps in named.values()]


def table(full: Maps, masked: Sequence[MaskedMaps], name: str) -> list[list[str]]:
    """Rows of text under `HEADINGS`."""
    unit = _error_unit(full, name)
    rows = [[FULL, "all", "–", "–", "–", quantity(map_error(full, name, full[name]).width, unit), "–"]]
    for result in masked:
        *sizes, coverage = map_error(result.maps, name, full[name])
        median, rms, width = (quantity(size, unit) for size in sizes)
        lines = f"{result.lines.sum(axis=1).mean():.4g} ({1 / result.lines.mean():.1f}×)"
        relative = f"{relative_error_percent(full, result, name):.1f} %"
        rows.append([result.name, lines, median, relative, rms, width, f"{100 * coverage:.0f} %"])
    return rows


def relative_error_percent(full: Maps, result: MaskedMaps, name: str) -> float:
    """The median, over voxels, of the error as a share of the fully sampled value."""
    both = np.isfinite(result.maps[name]) & np.isfinite(full[name]) & (full[name] != 0)
    return 100 * float(np.median(np.abs(result.maps[name][both] / full[name][both] - 1))) if both.any() else np.nan


def recommended(full: Maps, masked: Sequence[MaskedMaps], name: str) -> MaskedMaps:
    """The mask of least RMS error, among those that take no longer than the first."""
    as_fast = [result for result in masked if result.lines.sum() <= masked[0].lines.sum()]
    return min(as_fast, key=lambda result: map_error(result.maps, name, full[name]).rms_error)


def recommendation(full: Maps, masked: Sequence[MaskedMaps], name: str) -> str:
    best = recommended(full, masked, name)
    error = quantity(map_error(best.maps, name, full[name]).median_error, _error_unit(full, name))
    return (
        f"Best for {name} at {1 / masked[0].lines.mean():.2g}×: {best.name}, with a median error of {error}, "
        f"which is {relative_error_percent(full, best, name):.1f} % of the value."
    )


def write_scores(path: Path, full: Maps, masked: Sequence[MaskedMaps]) -> None:
    """A row for each parameter and mask."""
    header = ("parameter", "mask", "acceleration", "unit", "median_error", "rms_error", "width_90")
    rows = []
    for name in shown_names(full):
        for result in masked:
            *sizes, coverage = map_error(result.maps, name, full[name])
            shares = relative_error_percent(full, result, name), 100 * coverage
            rows.append((name, result.name, 1 / float(result.lines.mean()), _error_unit(full, name), *sizes, *shares))
    write_table(path, (*header, "median_relative_error_percent", "holds_reference_percent"), rows)


def save(full: Maps, masked: Sequence[MaskedMaps], folder: Path, progress: Progress = silent) -> None:
    """A folder of maps for each mask, with its lines as a boolean (frames, lines) array, in place of an earlier run."""
    names = _folder_names([FULL, *(result.name for result in masked)])
    full.save(folder / names[0], progress)
    for name, result in zip(names[1:], masked, strict=True):
        result.maps.save(folder / name, progress)
        with atomic(folder / name / _LINES) as target:
            np.save(target, result.lines)
    write_scores(folder / "scores.csv", full, masked)
    try:
        (folder / TABLE_NAME).unlink(missing_ok=True)
        for lines in list(folder.glob(f"*/{_LINES}")):
            if lines.parent.name not in names:
                _remove_earlier(lines.parent, full)
    except OSError as error:
        raise InputError(f"Cannot remove an earlier run's files from {folder}: {error.strerror}.") from error


def _remove_earlier(folder: Path, full: Maps) -> None:
    """The maps of this scan under a mask that is no longer compared. Any other file stays."""
    records = stored_result(folder, full.prefix).values()
    if not records or not all(record.mask and full.record.of_same_scan(record) for record in records):
        return
    for file in replaced_files(folder, full.prefix, None):
        file.unlink(missing_ok=True)
    if not any(folder.glob("*map.nii.gz")):
        (folder / _LINES).unlink()
    with suppress(OSError):
        folder.rmdir()


def _folder_names(masks: Sequence[str]) -> list[str]:
    """A mask's name is anyone's text: only its letters and digits reach a folder's, and no two are alike."""
    names: list[str] = []
    for mask in masks:
        name = "-".join(re.findall(r"\w+", mask.lower()))[:60] or "mask"
        while name in names:
            name += "-2"
        names.append(name)
    return names

"""Images to show, and the picture that each gives of one slice."""

from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from mrfviewer.core.parameters import Parameter
from mrfviewer.core.volume import Volume
from mrfviewer.render.colours import colour_table, colourise
from mrfviewer.render.planes import Cutter, Plane
from mrfviewer.render.text import symbol
from mrfviewer.render.view import View

_UNDERLAY_BRIGHTNESS = 0.4


@dataclass(eq=False)
class Layer:
    """`values` is (x, y, z) or a series (x, y, z, frames), in Fortran order, as are the other arrays.

    `quantiles` maps probability levels to images of the posterior's quantiles. `under` shows where this is NaN,
    and in its place when the overlay is flickered off.
    """

    key: str
    parameter: Parameter
    values: np.ndarray
    affine: np.ndarray
    window: tuple[float, float]
    is_map: bool = False
    shown: bool = True
    sd: np.ndarray | None = None
    confidence: np.ndarray | None = None
    quantiles: dict[float, np.ndarray] = field(default_factory=dict)
    misfit: np.ndarray | None = None
    poor_fit: float = np.inf
    ambiguous: np.ndarray | None = None
    edges: tuple[float, float] | None = None
    caption: str = ""
    # What would determine a map that is not.
    advice: str = ""
    under: "Layer | None" = None
    # The labels to outline on it, in place of the scene's, which are another day's.
    regions: Volume | None = None

    @property
    def frames(self) -> int:
        return self.values.shape[3] if self.values.ndim > 3 else 1

    def image(self, frame: int) -> np.ndarray:
        return self.values[..., min(frame, self.frames - 1)] if self.values.ndim > 3 else self.values

    def voxel_at(self, world_mm: np.ndarray) -> tuple[int, ...] | None:
        return Volume(self.values, self.affine).voxel_at(world_mm)

    def value_at(self, world_mm: np.ndarray, frame: int) -> float:
        voxel = self.voxel_at(world_mm)
        value = np.nan if voxel is None else self.image(frame)[voxel]
        return float(abs(value) if np.iscomplexobj(value) else value)


NO_REGIONS = Volume(np.zeros((1, 1, 1), np.uint8), np.eye(4))


class Scale(NamedTuple):
    """What a layer's colours stand for in one view. `key` names its window."""

    key: str
    mode: str
    title: str
    unit: str
    window: tuple[float, float]
    table: np.ndarray


@dataclass(frozen=True, eq=False)
class Picture:
    """ARGB `colours` (rows, columns), and masks of the same shape."""

    colours: np.ndarray
    poor_fit: np.ndarray | None = None
    at_edge: np.ndarray | None = None
    ambiguous: np.ndarray | None = None
    outlined: np.ndarray | None = None


def cut_off(layer: Layer, view: View) -> float:
    return view.cut_offs.get(layer.key, sum(layer.window) / 2)


def scale_of(layer: Layer, view: View, brightness: float = 1.0) -> Scale:
    parameter, (low, high), mode = layer.parameter, layer.window, view.confidence
    needs = {"fade": layer.confidence, "threshold": layer.confidence, "sd": layer.sd, "width": layer.quantiles or None}
    if mode == "probability" and layer.quantiles and view.selected in ("", layer.key):
        title = f"P({symbol(parameter.name)} {'>' if view.above else '<'} {cut_off(layer, view):.3g} {parameter.unit})"
        return Scale(f"{layer.key} probability", mode, title, "%", (0, 100), colour_table("crameri:vik"))
    mode = mode if needs.get(mode) is not None else "off"
    if mode in ("sd", "width"):
        key, (what, share) = f"{layer.key} {mode}", {"sd": ("SD", 0.3), "width": ("90 % width", 1)}[mode]
        window = view.windows.get(key, (0, share * (high - low)))
        return Scale(key, mode, f"{symbol(parameter.name)} {what}", parameter.unit, window, colour_table("magma"))
    window = view.windows.get(layer.key, layer.window)
    warp = round(max(window[0], 0) / window[1], 2) if parameter.is_relaxation_time and window[1] > 0 else None
    table = colour_table(parameter.colour_map, warp and min(warp, 0.99), brightness)
    return Scale(layer.key, mode, symbol(layer.key), parameter.unit, window, table)


def pictures(layer: Layer, view: View, plane: Plane, index: int) -> list[Picture]:
    """One slice of a layer and of what lies under it, from the bottom up."""
    if layer.under and not view.overlay:
        return [_picture(layer.under, view, plane, index)]
    dimmed = [_picture(layer.under, view, plane, index, _UNDERLAY_BRIGHTNESS)] if layer.under and layer.is_map else []
    return [*dimmed, _picture(layer, view, plane, index)]


def _picture(layer: Layer, view: View, plane: Plane, index: int, brightness: float = 1.0) -> Picture:
    cut, scale = plane.cutter(layer.affine, layer.values.shape[:3], index), scale_of(layer, view, brightness)
    estimates = cut(layer.image(view.frame))
    values, confidence, outlined = estimates, None, None
    if scale.mode in ("fade", "threshold") and layer.confidence is not None:
        confidence = cut(layer.confidence)
        if scale.mode == "threshold":
            outlined = confidence >= view.least_confidence
            confidence = outlined.astype(np.float32)
    elif scale.mode == "sd" and layer.sd is not None:
        values = cut(layer.sd)
    elif scale.mode == "width":
        values = cut(layer.quantiles[0.95]) - cut(layer.quantiles[0.05])
    elif scale.mode == "probability":
        below = _probability_below(layer, cut, cut_off(layer, view))
        values = 100 * (1 - below if view.above else below)
    picture = Picture(colourise(values, scale.window, scale.table, confidence), outlined=outlined)
    if not view.flags:
        return picture
    poor = None if layer.misfit is None else cut(layer.misfit) > layer.poor_fit
    edge = (estimates < layer.edges[0]) | (estimates > layer.edges[1]) if layer.edges else None
    ambiguous = None if layer.ambiguous is None else cut(layer.ambiguous) > 0
    return replace(picture, poor_fit=poor, at_edge=edge, ambiguous=ambiguous)


def _probability_below(layer: Layer, cut: Cutter, threshold: float) -> np.ndarray:
    """Between and beyond the known quantiles, the posterior is taken as a stretch of a normal distribution."""
    from scipy.special import ndtr

    levels = sorted(layer.quantiles)
    quantiles = np.array([cut(layer.quantiles[level]) for level in levels])
    deviates = np.array([NormalDist().inv_cdf(level) for level in levels], np.float32)
    upper = np.clip((quantiles < threshold).sum(axis=0), 1, len(levels) - 1)
    low, high = (np.take_along_axis(quantiles, each[None], axis=0)[0] for each in (upper - 1, upper))
    share = (threshold - low) / np.maximum(high - low, np.float32(1e-12))
    return ndtr(deviates[upper - 1] + share * (deviates[upper] - deviates[upper - 1]))

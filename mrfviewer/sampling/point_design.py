"""Design of the ky–kz plane of a 3-D scan."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfviewer.kspace.coils import merged
from mrfviewer.kspace.column_model import planned_noise
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.phase import SMOOTH, smooth_phase
from mrfviewer.kspace.point_model import PointPosterior
from mrfviewer.sampling.candidates import Points
from mrfviewer.sampling.loop import Attempt, DesignLoop
from mrfviewer.sampling.poisson import nearest_points, radii

_CALIBRATION_POINTS = 300
# A point on the unwanted side of k-space counts as having this much less log variance.
_WRONG_SIDE = 20


class Strategy(NamedTuple):
    """A higher `strength` spreads points further. With `half_axis`, they keep to one side along that axis."""

    strength: float
    mirror: float = 0.0
    half_axis: int | None = None


_ANY_PHASE = [Strategy(8), Strategy(6, mirror=0.3), Strategy(13), Strategy(4)]
_SMOOTH_PHASE = [Strategy(strength, half_axis=axis) for strength in (6.5, 4.5, 9) for axis in (0, 1)]


class PointDesigner(DesignLoop):
    kind = Points

    def _learn(self) -> None:
        images = [merged(image) for image in self._images]
        self.roughness = float(np.mean([smooth_phase(image)[1] for image in images]))
        self._noise = planned_noise(images)

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        strategy = _ANY_PHASE[0]._replace(mirror=float(self.roughness < SMOOTH))
        return self._posterior(chosen, strategy).gains(self._noise)

    def extend(self, chosen: Sequence[int], count: int) -> list[int]:
        strategy = _ANY_PHASE[0]
        if len(chosen) and self.roughness < SMOOTH:
            lean = np.mean(np.unravel_index(chosen, self.shape), axis=1) / self.shape - 0.5
            strategy = _SMOOTH_PHASE[int(lean.argmax())] if lean.max() > 0.05 else strategy
        return self._grow(chosen, count, strategy)

    def _attempts(self, budget: int, start: list[int]) -> list[Attempt]:
        strategies = _SMOOTH_PHASE + _ANY_PHASE if self.roughness < SMOOTH else _ANY_PHASE
        return [partial(self._grow, start, budget, strategy) for strategy in strategies]

    def _grow(self, start: Sequence[int], budget: int, strategy: Strategy) -> list[int]:
        centre = nearest_points(radii(self.shape), min(_CALIBRATION_POINTS, budget // 4)).tolist()
        return self._posterior(list(dict.fromkeys([*start, *centre]))[:budget], strategy).grow(budget)

    def _posterior(self, chosen: Sequence[int], strategy: Strategy) -> PointPosterior:
        log_variance = np.log(self._spectrum)
        if strategy.half_axis is not None:
            side = np.moveaxis(log_variance, strategy.half_axis, 0)
            side[frequencies(len(side)) < -2] -= _WRONG_SIDE
        return PointPosterior(log_variance, strategy.strength, strategy.mirror, chosen)

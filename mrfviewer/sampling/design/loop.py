"""The design loop that every kind of candidate shares (Seeger, Nickisch, Pohmann and Schölkopf 2010)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.coils import combined, merged
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.lines import check_budget
from mrfviewer.kspace.measurement import acquire, intensity_scale, noise_level
from mrfviewer.kspace.phase import smooth_phase
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.sampling.candidates import Candidates
from mrfviewer.sampling.design.information import InformationGain, ReadoutModel, planned_noise
from mrfviewer.sampling.images import as_scanned, check_same_shape, padding

_JUDGING_IMAGES = 3


class Designer(ABC):
    """What training images, each (rows, cols) or (coils, rows, cols), say about the value of each candidate."""

    kind: type[Candidates]
    # The share by which a strategy must lower the training error to replace an earlier one.
    margin = 0.0
    _model: ReadoutModel

    def __init__(self, images: Sequence[np.ndarray], phase_axis: int = 0) -> None:
        if phase_axis not in (0, 1):
            raise InputError(f"The phase-encode axis must be 0 (rows) or 1 (columns), not {phase_axis}.")
        if isinstance(images, np.ndarray) and images.ndim == 2:
            images = [images]
        scanned = [as_scanned(image, f"Image {index + 1}", index) for index, image in enumerate(images)]
        check_same_shape(scanned)
        self.shape = scanned[0].shape[-2:]
        self.candidates = self.kind(self.shape, phase_axis)
        self.size = self.candidates.size
        self._padding = padding(scanned)
        self._images = [image / intensity_scale(combined(image)) for image in scanned]
        with parallel.one_blas_thread():
            self._judging = [(to_kspace(image), combined(image)) for image in self._judging_images()]
            self._learn()

    def _judging_images(self) -> list[np.ndarray]:
        """The images whose error picks a strategy."""
        return self._images[:: -(-len(self._images) // _JUDGING_IMAGES)]

    def _learn(self) -> None:
        """Fit the Gaussian model to `_images`: here their phase's roughness, their noise and their smoothed power."""
        images = [merged(image) for image in self._images]
        self.roughness = float(np.mean([smooth_phase(image)[1] for image in images]))
        self._noise = planned_noise(float(np.mean([noise_level(to_kspace(image)) for image in images])))
        power = np.mean([combined(to_kspace(image)) ** 2 for image in self._images], axis=0)
        self._spectrum = np.exp(ndimage.gaussian_filter(np.log(power + 1e-8), 3))

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        """The information, in bits, that each free candidate would add to `chosen`; NaN at those."""
        with parallel.one_blas_thread():
            return InformationGain(self._model, chosen).gains()

    def extend(self, chosen: Sequence[int], count: int) -> list[int]:
        """`chosen`, followed by the best candidates to add until there are `count`. Quicker than a whole design."""
        with parallel.one_blas_thread():
            return self._grow(chosen, count, self._continuing(chosen))

    @abstractmethod
    def _strategies(self, budget: int, start: Sequence[int]) -> Sequence[Any]:
        """The strategies to try, the most promising first."""

    @abstractmethod
    def _continuing(self, chosen: Sequence[int]) -> Any:
        """The strategy that suits adding to `chosen`."""

    @abstractmethod
    def _grow(self, start: Sequence[int], budget: int, strategy: Any) -> list[int]: ...

    def design(self, budget: int, start: Sequence[int] = (), progress: Progress = silent) -> list[int]:
        """`budget` candidates in the order of choice, beginning with `start`; any first part is a smaller design."""
        return list(self.improvements(budget, start, progress))[-1]

    def improvements(self, budget: int, start: Sequence[int] = (), progress: Progress = silent) -> Iterator[list[int]]:
        """Ever better designs of the whole budget, so that the search can be stopped after any of them.

        The Gaussian model cannot tell how well the phase will be found, nor how far sparsity carries. So it
        designs under several strategies, and the training images' reconstruction error picks one.
        """
        noun = self.candidates.noun
        check_budget(budget, self.size, noun)
        start = list(dict.fromkeys(map(int, start)))
        if len(start) > budget:
            raise InputError(f"{len(start)} {noun} are to be kept, but the budget is only {budget}.")
        if not all(0 <= index < self.size for index in start):
            raise InputError(f"The {noun} to keep must have indices from 0 to {self.size - 1}.")

        def judge(strategy: Any) -> tuple[float, list[int]]:
            chosen = self._grow(start, int(budget), strategy)
            return self.training_error(chosen), chosen

        strategies = self._strategies(int(budget), start)
        least = np.inf
        progress("Designing the mask", 0.0)
        for done, (error, chosen) in enumerate(parallel.stream(judge, strategies), 1):
            if error < least:
                least = error * (1 - self.margin)
                yield chosen
            progress("Designing the mask", done / len(strategies))

    def training_error(self, chosen: Sequence[int]) -> float:
        pattern = self.candidates.pattern(chosen)
        return sum(
            float(np.linalg.norm(abs(reconstruct(acquire(kspace, pattern), pattern)) - truth) / np.linalg.norm(truth))
            for kspace, truth in self._judging
        )

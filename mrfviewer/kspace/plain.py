"""Compressed sensing as other programs do it, to tell how a mask fares outside this one."""

import numpy as np

from mrfviewer.core.lanes import aligned_zeros
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.haar import HaarFrame
from mrfviewer.kspace.measurement import Measurement, Pattern
from mrfviewer.kspace.solvers import proximal_gradient

_MOMENTUM = 0.85
# One for each step, in units of bright tissue.
_THRESHOLDS = np.geomspace(0.02, 0.003, 30).tolist()


def reconstruct_plainly(kspace: np.ndarray, mask: Pattern, progress: Progress = silent) -> np.ndarray:
    """Like `reconstruct`, but with an L1 wavelet prior, none on the phase, and sensitivities from the centre alone."""
    data = Measurement(kspace, mask)
    frame = HaarFrame(data.zero_filled.shape)
    thresholds = iter(_THRESHOLDS)

    def shrink(image: np.ndarray) -> np.ndarray:
        frame.levels[0] = image
        frame.analyse()
        frame.soften(next(thresholds))
        return frame.synthesise()

    solution = aligned_zeros(*data.zero_filled.shape)
    solver = proximal_gradient(data.descend, shrink, solution, _MOMENTUM)
    with one_blas_thread():
        for step in range(len(_THRESHOLDS)):
            progress("Reconstructing", step / len(_THRESHOLDS))
            next(solver)
        data.descend(solution)
        return data.result(solution)[0]

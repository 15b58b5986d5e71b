"""Fits of a reconstruction with draws of its error added, which show how much wider the intervals have to be."""

from dataclasses import replace

import numpy as np

from mrfviewer.core.parallel import run
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.fitting.calibration import calibrate
from mrfviewer.mapping.fitting.posteriors import Posteriors
from mrfviewer.mapping.fitting.reconstruction_error import ReconstructionError
from mrfviewer.mapping.protocol_in_force import protocol_in_force
from mrfviewer.mapping.signals.series import SeriesSignals
from mrfviewer.results.maps import EDGE

_STAGE = "Weighing the reconstruction's error"


def with_reconstruction_error(posteriors: Posteriors, case: Case, progress: Progress) -> Posteriors:
    assert case.draws

    def under(exam: Exam[Volume]) -> Posteriors:
        if isinstance(posteriors.signals, SeriesSignals):
            return replace(posteriors, signals=posteriors.signals.with_values(exam.main))
        return calibrate(case.with_exam(exam), protocol_in_force(case), progress)

    moved = (_values(under(exam), progress) for exam in case.draws())
    edges = posteriors.vessels.edges() if posteriors.vessels else posteriors.model.prior_interval(EDGE)
    ends = np.array([edges.get(name, (0, np.inf)) for name in posteriors.names], np.float32)
    in_logs = np.array([each.logarithmic for each in posteriors.parameters])
    error = ReconstructionError.of(_values(posteriors, progress), moved, in_logs, ends)
    return replace(posteriors, reconstruction_error=error)


def _values(posteriors: Posteriors, progress: Progress) -> np.ndarray:
    """The posterior means (x, y, z, parameters)."""
    values = np.full((posteriors.signals.size, len(posteriors.names)), np.nan, np.float32, order="F")

    def fill(part: slice) -> None:
        for rows, model in posteriors.groups(part):
            values[rows.voxels] = posteriors.estimates(rows, model)[0].value

    run(fill, posteriors.parts(), progress, _STAGE)
    return values.reshape(*posteriors.signals.grid, -1, order="F")

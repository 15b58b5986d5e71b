"""A request that is open, and how far its fit has come."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.protocol_in_force import ProtocolInForce
from mrfviewer.mapping.request import Request
from mrfviewer.render.layers import Layer
from mrfviewer.results.maps import Maps
from mrfviewer.sequences.gesfidse import Gesfidse

if TYPE_CHECKING:
    from mrfviewer.mapping.fitting.fit import Fit
    from mrfviewer.mapping.fitting.posteriors import Posteriors

_PROBABILITY_LEVELS = (0.005, 0.02, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.95, 0.98, 0.995)


@dataclass(eq=False)
class OpenExam:
    """`previous` is the last finished fit, to go back to if this request is refused."""

    request: Request
    previous: "OpenExam | None" = None
    fit: "Fit | None" = None
    finished: bool = False
    error: str = ""
    # Of the scan as the fit read it.
    scan_digest: str = ""
    _files_state: object = None

    def prepared(self, library: Library, progress: Progress) -> "Fit":
        from mrfviewer.mapping.fitting.fit import Fit

        return Fit(self._case(library), progress)

    def prepared_in_stages(self, library: Library, progress: Progress) -> Iterator["Fit"]:
        """One fit for images. Raw k-space has a rough one first, and its final one last."""
        from mrfviewer.mapping.fitting.fit import Fit
        from mrfviewer.mapping.raw.stages import stages

        for case in stages(self._case(library), progress):
            yield Fit(case, progress)

    def _case(self, library: Library) -> Case:
        self._files_state = library.state(self.request)
        case = library.case(self.request)
        self.scan_digest = case.series.content_digest
        return case

    def answers(self, request: Request, library: Library) -> bool:
        """Whether fitting `request` now would give these same maps."""
        return self.finished and self.request == request and self._files_state == library.state(request)

    @property
    def maps(self) -> Maps | None:
        return self.fit.maps if self.fit else None

    @property
    def settings(self) -> ProtocolInForce | None:
        return self.fit.settings if self.fit else None

    @property
    def posteriors(self) -> "Posteriors | None":
        return self.fit.posteriors if self.fit and METHODS[self.request.method].has_posterior else None

    @property
    def title(self) -> str:
        if self.settings and self.settings.protocol:
            return self.settings.protocol.title
        return Gesfidse.title if self.request.exam.is_pair else "Series"

    def quantiles(self, layer: Layer, progress: Progress) -> dict[float, np.ndarray]:
        """Enough of one of its layers' quantiles for a probability map; it starts with three."""
        if self.posteriors and self.finished and layer.quantiles:
            return self.posteriors.quantiles(layer.parameter.name, _PROBABILITY_LEVELS, progress)
        return layer.quantiles

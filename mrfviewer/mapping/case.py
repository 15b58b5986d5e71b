"""A request with its files read."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

import numpy as np

from mrfviewer.core.volume import Volume
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.mapping.exam import Exam, Role
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.options import Options


@dataclass(frozen=True, eq=False)
class Case(Options):
    """A `series`, with its `pre`-contrast scan if it is vascular, and one `source` of fingerprints.

    `basis` (T, r) says that the series holds subspace coefficients. `given` holds maps of parameters, such as B1.
    `further` holds a pair's other scans, on any grid. Raw scans become images in `mapping.raw`; `draws` may then give
    those again, each time with a draw of their error added.
    """

    series: Volume | RawScan
    pre: Volume | RawScan | None = None
    source: FingerprintSource | None = None
    mask: Volume | None = None
    _: KW_ONLY
    basis: np.ndarray | None = None
    given: dict[str, Volume] = field(default_factory=dict)
    reference_region: Volume | None = None
    further: dict[Role, Volume] = field(default_factory=dict)
    draws: Callable[[], Iterable[Exam[Volume]]] | None = None

    @property
    def exam(self) -> Exam[Volume]:
        """A raw scan stands in it as its header, whose values are blank."""
        return Exam.of(_as_volume(self.series), _as_volume(self.pre) if self.pre else None, self.further)

    @classmethod
    def of(cls, exam: Exam[Any], **others: Any) -> Self:
        return cls(exam.main, exam[Role.BEFORE_CONTRAST] if exam.is_pair else None, further=exam.further, **others)

    def with_exam(self, exam: Exam[Volume]) -> Self:
        scans = self.of(exam)
        return replace(self, series=scans.series, pre=scans.pre, further=scans.further)


def _as_volume(scan: Volume | RawScan) -> Volume:
    return scan.header if isinstance(scan, RawScan) else scan

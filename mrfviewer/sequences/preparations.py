"""What a train plays between its pulses: inversions, saturations, T2 preparations and waits."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from mrfviewer.sequences.protocol import Milliseconds, Schedule

PulseNumber = Annotated[int, Field(ge=1)]
# A linear map (3, 3) of the magnetisation, and the time in ms for which it then relaxes.
Step = tuple[np.ndarray, float]
_CRUSH = np.diag([0, 0, 1])
_OWN_SETTINGS = {"t2": {"duration_ms"}, "pulses": {"flip_deg", "phase_deg", "interval_ms"}}


class Preparation(BaseModel):
    """After the last TR ends comes `wait_ms`, then the preparation, then `delay_ms`, then pulse `before_pulse`.

    Each kind but a wait lies between crushers, so it acts on Mz alone. B1 and off-resonance do not change it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["inversion", "saturation", "t2", "pulses", "wait"]
    before_pulse: Schedule[PulseNumber] = Field(default=(1,), min_length=1)
    wait_ms: Milliseconds = 0.0
    delay_ms: Milliseconds = 0.0
    # A T2 preparation's time in the transverse plane.
    duration_ms: Milliseconds | None = None
    # Instantaneous pulses, with the time from each to the next.
    flip_deg: Schedule[float] | None = None
    phase_deg: Schedule[float] | None = None
    interval_ms: Schedule[Milliseconds] | None = None

    def steps(self, inversion: list[Step]) -> list[Step]:
        """`inversion` holds the steps of the train's inversion pulse."""
        own = inversion if self.kind == "inversion" else self._own_steps()
        return [(_CRUSH, self.wait_ms), *own, (_CRUSH, self.delay_ms)]

    def _own_steps(self) -> list[Step]:
        if self.kind == "saturation":
            return [(np.zeros((3, 3)), 0.0)]
        if self.kind == "t2":
            return _hard_pulses([90, -90], [0], [self.duration_ms])
        if self.kind == "pulses":
            return _hard_pulses(self.flip_deg, self.phase_deg or [0], self.interval_ms or [0])
        return []

    @field_validator("kind", mode="before")
    @classmethod
    def _in_lower_case(cls, kind: object) -> str:
        return str(kind).strip().lower()

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        for kind, names in _OWN_SETTINGS.items():
            for name in names:
                if kind != self.kind and getattr(self, name) is not None:
                    raise ValueError(f'{name} belongs to kind = "{kind}"; "{self.kind}" takes wait_ms and delay_ms')
        if self.kind == "t2" and self.duration_ms is None:
            raise ValueError('kind = "t2" needs duration_ms')
        if self.kind == "wait" and not self.wait_ms + self.delay_ms:
            raise ValueError('kind = "wait" needs wait_ms')
        if self.kind == "pulses":
            if not self.flip_deg:
                raise ValueError('kind = "pulses" needs flip_deg')
            if len(self.phase_deg or [0]) not in (1, len(self.flip_deg)):
                raise ValueError("phase_deg needs one value for each pulse, or a single one")
            if len(self.interval_ms or [0]) not in (1, len(self.flip_deg) - 1):
                raise ValueError("interval_ms needs one value for each gap between pulses, or a single one")
        return self


def inversion_steps(efficiency: float, transverse_ms: float) -> list[Step]:
    """Times run from the pulse's centre, so the time in the transverse plane is taken from those before and after."""
    if not transverse_ms:
        return [(-efficiency * _CRUSH, 0.0)]
    rewound = _CRUSH, -transverse_ms / 2
    return [rewound, *_hard_pulses([90, 90], [0], [transverse_ms]), (efficiency * _CRUSH, 0.0), rewound]


def _hard_pulses(flip_deg: Any, phase_deg: Any, interval_ms: Any) -> list[Step]:
    from scipy.spatial.transform import Rotation  # Slow to import, and not needed to read a protocol.

    flips = np.radians(flip_deg)
    phases = np.radians(phase_deg)
    axes = np.column_stack([flips * np.cos(phases), flips * np.sin(phases), np.zeros_like(flips)])
    intervals = [*np.resize(interval_ms, len(flips) - 1), 0.0]
    return list(zip(Rotation.from_rotvec(axes).as_matrix(), intervals, strict=True))

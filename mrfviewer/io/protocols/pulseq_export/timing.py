"""A pattern and its settings as a timed sequence, with the gentlest pulses and readouts that keep its times."""

from dataclasses import dataclass
from typing import Any

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_definitions import protocol_definitions
from mrfviewer.io.protocols.pulseq_export.blocks import Block, TooShortError
from mrfviewer.io.protocols.pulseq_export.echoes import play_echoes
from mrfviewer.io.protocols.pulseq_export.encoding import Encoding, encoding_of
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings, Limits
from mrfviewer.io.protocols.pulseq_export.train import play_train
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.sequences.fisp import Fisp
from mrfviewer.sequences.gesfidse import Gesfidse

# A pulse's length and a dwell, both in µs. Long ones give a clean slice and low noise, so they are tried first.
_PACES = (2000, 20), (2000, 16), (2000, 12), (1600, 10), (1400, 8), (1000, 6), (1000, 4), (600, 4), (400, 2)


@dataclass(frozen=True, eq=False)
class TimedSequence:
    """`summary` tells a user what it is and how long it takes."""

    blocks: list[Block]
    definitions: dict[str, Any]
    limits: Limits
    summary: str


def timed_sequence(pattern: Pattern, settings: ExportSettings, phase_axis: int | None = 0) -> TimedSequence:
    """`pattern` is a trajectory, a mask (rows, cols), or one for each frame (frames, rows, cols).

    A mask's lines lie along `phase_axis`; without one, it is the ky × kz plane of a slab.
    """
    encoding = encoding_of(pattern, phase_axis, settings)
    play = play_train if isinstance(settings.protocol, Fisp) else play_echoes
    faults = []
    for pulse_us, dwell_us in _PACES:
        try:
            blocks, timing = play(encoding, encoding.readouts(dwell_us), pulse_us, settings)
        except TooShortError as fault:
            faults.append(fault)
        else:
            summary = _summary(blocks, timing, encoding, settings)
            return TimedSequence(blocks, _definitions(encoding, settings), settings.limits, summary)
    limits = settings.limits
    raise InputError(
        f"{min(faults, key=lambda fault: fault.missing_us)}, at {limits.gradient_mt_per_m:g} mT/m and "
        f"{limits.slew_t_per_m_s:g} T/m/s. Lengthen it, enlarge the field of view or the slice, or raise the limits "
        "to your scanner's."
    )


def _definitions(encoding: Encoding, settings: ExportSettings) -> dict[str, Any]:
    name = settings.protocol.sequence if settings.protocol else "gre"
    stated = protocol_definitions(settings.protocol) if settings.protocol else {}
    geometry = {"FOV": encoding.fov_m.tolist(), "Matrix": list(encoding.matrix), "Frames": settings.frame_count}
    return {"Name": f"mrfviewer_{name}"} | geometry | stated


def _summary(blocks: list[Block], timing: str, encoding: Encoding, settings: ExportSettings) -> str:
    kinds: dict[type, str] = {Fisp: "FISP", Gesfidse: "GESFIDSE"}
    seconds = sum(block.duration_us for block in blocks) / 1e6
    duration = f"{seconds:.1f} s" if seconds < 60 else "{} min {} s".format(*divmod(round(seconds), 60))
    sides = " × ".join(f"{1000 * side:.4g}" for side in encoding.fov_m)
    adc = next(block.adc for block in blocks if block.adc)
    shots = f"{len(encoding.order)} shot{'s' * (len(encoding.order) > 1)}"
    return (
        f"{kinds.get(type(settings.protocol), 'Gradient echo')} of {sides} mm: {timing}; {shots} with readouts of "
        f"{adc.samples * adc.dwell_us / 1000:.2f} ms. It takes {duration}."
    )

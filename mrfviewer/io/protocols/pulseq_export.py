"""A Cartesian mask as a spoiled gradient-echo sequence in a Pulseq `.seq` file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError
from mrfviewer.kspace.fourier import frequencies

_FLIP_DEG, _SLICE_M, _DWELL_S = 10, 5e-3, 20e-6
_SPOILING_DEG = 117
# Pulses before the first readout, which bring the magnetisation near its steady state.
_DUMMIES = 16
# Limits that clinical scanners meet.
_SYSTEM = {
    "max_grad": 24,
    "grad_unit": "mT/m",
    "max_slew": 100,
    "slew_unit": "T/m/s",
    "rf_ringdown_time": 30e-6,
    "rf_dead_time": 100e-6,
    "adc_dead_time": 10e-6,
}


@dataclass(frozen=True)
class ExportSettings:
    """Without `tr_ms`, the repetition time is the shortest possible."""

    pixel_mm: float = 1.0
    tr_ms: float | None = None


def write_sequence(path: Path, mask: np.ndarray, phase_axis: int | None, settings: ExportSettings) -> None:
    """A slice whose rows lie along y and columns along x; without a `phase_axis`, a slab whose `mask` is ky × kz."""
    import pypulseq

    if not 0.1 <= settings.pixel_mm <= 20:
        raise InputError(f"The pixel size must be 0.1 to 20 mm, not {settings.pixel_mm:g}.")
    if phase_axis is None:
        sequence = _build(pypulseq, mask, max(mask.shape), ("x", "y"), settings)
    else:
        lines = mask.take([0], 1 - phase_axis).reshape(-1, 1)
        sequence = _build(pypulseq, lines, mask.shape[1 - phase_axis], [("x", "y"), ("y", "x")][phase_axis], settings)
    passed, faults = sequence.check_timing()
    if not passed:
        raise InputError(f"{path.name} would fail Pulseq's timing check: {faults[0]}")
    with atomic(path) as target:
        sequence.write(str(target.with_suffix(".seq")))


def _build(pp: Any, mask: np.ndarray, samples: int, axes: tuple[str, str], settings: ExportSettings) -> Any:
    """`mask` is lines × partitions; `axes` are the channels of the readout and of the lines."""
    system, pixel_m, (read, phase) = pp.Opts(**_SYSTEM), settings.pixel_mm / 1000, axes
    raster, (lines, partitions) = system.grad_raster_time, mask.shape
    thickness_m = partitions * pixel_m if partitions > 1 else _SLICE_M
    pulse, select, rephase = pp.make_sinc_pulse(
        np.radians(_FLIP_DEG),
        duration=2e-3,
        slice_thickness=thickness_m,
        apodization=0.5,
        delay=system.rf_dead_time,
        system=system,
        return_gz=True,
        use="excitation",
    )
    step = 1 / (samples * pixel_m)
    dwell_s = max(_DWELL_S, np.ceil(1.01 * step / system.max_grad / raster) * raster)
    readout = pp.make_trapezoid(read, flat_area=samples * step, flat_time=samples * dwell_s, system=system)
    adc = pp.make_adc(samples, dwell=dwell_s, delay=readout.rise_time, system=system)
    # Each sample is taken in the middle of its dwell time.
    to_centre = readout.amplitude * readout.rise_time / 2 + (samples // 2 + 0.5) * step
    largest = max(to_centre, 1 / pixel_m, abs(rephase.area) + 0.5 / pixel_m)
    lobe_s = pp.calc_duration(pp.make_trapezoid("x", area=1.01 * largest, system=system))

    @cache
    def lobes(channel: str, area: float) -> list[Any]:
        return [pp.make_trapezoid(channel, area=area, duration=lobe_s, system=system)] if area else []

    excite_s = pp.calc_duration(pulse, select)
    shortest_s = excite_s + 2 * lobe_s + pp.calc_duration(readout, adc)
    rest_s = 0.0 if settings.tr_ms is None else np.round((settings.tr_ms / 1000 - shortest_s) / raster) * raster
    if not 0 <= rest_s < 100:
        raise InputError(
            f"TR must be {1000 * shortest_s:.2f} ms to 100 s for this sequence, not {settings.tr_ms:g} ms."
        )
    sequence, points = pp.Sequence(system), np.argwhere(mask).tolist()
    ky, kz = (frequencies(size) / (size * pixel_m) for size in mask.shape)
    for number, (line, partition) in enumerate([points[0]] * _DUMMIES + points):
        pulse.phase_offset = adc.phase_offset = np.radians(_SPOILING_DEG * (number * (number + 1) // 2) % 360)
        sequence.add_block(pulse, select)
        sequence.add_block(*lobes(read, -to_centre), *lobes(phase, ky[line]), *lobes("z", rephase.area + kz[partition]))
        labels = pp.make_label("LIN", "SET", line), pp.make_label("PAR", "SET", partition)
        sequence.add_block(readout, *((adc, *labels) if number >= _DUMMIES else ()))
        rewinders = *lobes(read, 1 / pixel_m), *lobes(phase, -ky[line]), *lobes("z", -kz[partition])
        sequence.add_block(*rewinders, pp.make_delay(lobe_s + rest_s))
    sizes = {read: samples * pixel_m, phase: lines * pixel_m, "z": thickness_m}
    sequence.set_definition("FOV", [sizes[axis] for axis in "xyz"])
    sequence.set_definition("Name", "mrfviewer_gre")
    return sequence

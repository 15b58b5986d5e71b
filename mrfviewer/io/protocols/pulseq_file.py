"""The blocks of a Pulseq `.seq` file of any version, with their times, rotations and gradients."""

import re
import warnings
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import clear_frames
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from mrfviewer.core.errors import InputError, reading

MAX_BYTES = 2**26
# A block's row holds its number, its duration, its RF, three gradients and its ADC, and then its extension.
_EXTENSION_COLUMN = 7
_UNTURNED = np.eye(3)
# The rows of each section, by its heading.
_Sections = dict[str, list[str]]


class Gradient(NamedTuple):
    """A waveform in Hz/m, straight between its corners at `times_s` from the block's start, and zero outside them."""

    times_s: np.ndarray
    amplitudes: np.ndarray

    def at(self, times_s: np.ndarray) -> np.ndarray:
        return np.interp(times_s, self.times_s, self.amplitudes, left=0, right=0)

    def area_until(self, times_s: np.ndarray) -> np.ndarray:
        """In cycles per metre."""
        pieces = np.diff(self.times_s) * (self.amplitudes[1:] + self.amplitudes[:-1]) / 2
        at_corners = np.append(0, np.cumsum(pieces))
        times_s = np.clip(times_s, self.times_s[0], self.times_s[-1])
        corner = np.searchsorted(self.times_s, times_s, "right") - 1
        return at_corners[corner] + (times_s - self.times_s[corner]) * (self.amplitudes[corner] + self.at(times_s)) / 2


class Block(NamedTuple):
    """`rf` and `adc` are pypulseq's events or None, and equal blocks share them. `number` is the file's own."""

    number: int
    start_s: float
    duration_s: float
    rf: Any
    adc: Any
    # Along x, y and z, before `rotation` (3, 3) turns them; and their whole areas (3,).
    gradients: tuple[Gradient | None, ...]
    unturned_area: np.ndarray
    rotation: np.ndarray

    @property
    def area(self) -> np.ndarray:
        """How far (3,) the whole block moves through k-space, in cycles per metre."""
        return self.rotation @ self.unturned_area

    @property
    def rf_centre_s(self) -> float:
        """From the block's start, like all times of a block."""
        return float(self.rf.delay + self.rf.center)

    @property
    def sample_times_s(self) -> np.ndarray:
        return self.adc.delay + (np.arange(self.adc.num_samples) + 0.5) * self.adc.dwell

    def gradient_at(self, times_s: Any) -> np.ndarray:
        """The turned gradient (3, …) in Hz/m."""
        return self.rotation @ [each.at(times_s) if each else np.zeros_like(times_s) for each in self.gradients]

    def area_until(self, times_s: Any) -> np.ndarray:
        """How far (3, …) the block has moved through k-space by then, in cycles per metre."""
        return self.rotation @ [each.area_until(times_s) if each else np.zeros_like(times_s) for each in self.gradients]


class PulseqFile(NamedTuple):
    blocks: list[Block]
    definitions: dict[str, Any]


def open_pulseq(path: Path) -> PulseqFile:
    """Labels, triggers and shims are left out, and a soft delay has its default length.

    Before version 1.5, each pulse's `use` is "undefined".
    """
    import pypulseq

    with reading(path, "a Pulseq sequence"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_BYTES >> 20} MB, the limit for a sequence.")
        sections = _sections(path.read_text("utf-8-sig", errors="replace"))
        for needed in ("[VERSION]", "[BLOCKS]"):
            if not sections.get(needed):
                raise InputError(f"{path.name} is no Pulseq sequence of version 1.2 or later: it has no {needed}.")
        rows = [row.split() for row in sections["[BLOCKS]"]]
        # pypulseq is slow for each block, and a train repeats a few many times.
        events = [" ".join(row[1:_EXTENSION_COLUMN]) for row in rows]
        distinct = list(dict.fromkeys(events))
        no_extension = " 0" if len(rows[0]) > _EXTENSION_COLUMN else ""
        numbered = [f"{number} {each}{no_extension}" for number, each in enumerate(distinct, 1)]
        with warnings.catch_warnings(action="ignore"):
            sequence = _read(pypulseq, sections | {"[BLOCKS]": numbered})
            kinds = {each: _block(sequence, number) for number, each in enumerate(distinct, 1)}
        rotations = _rotations(sections)
        starts_s = accumulate((kinds[each].duration_s for each in events), initial=0.0)
        blocks = [
            kinds[each]._replace(number=int(row[0]), start_s=start_s, rotation=rotations.get(row[-1], _UNTURNED))
            for row, each, start_s in zip(rows, events, starts_s, strict=False)
        ]
        return PulseqFile(blocks, sequence.definitions)


def _sections(text: str) -> _Sections:
    """Without comments, empty rows or uneven spaces."""
    sections: _Sections = {}
    rows: list[str] = []
    for line in text.splitlines():
        row = " ".join(line.split())
        if row.startswith(("[", "extension ")):
            rows = sections.setdefault(row, [])
        elif row and not row.startswith("#"):
            rows.append(row)
    return sections


def _read(pypulseq: Any, sections: _Sections) -> Any:
    """pypulseq refuses extensions and labels that are newer than itself, so it is given none."""
    kept = ("[VERSION]", "[DEFINITIONS]", "[BLOCKS]", "[RF]", "[GRADIENTS]", "[TRAP]", "[ADC]", "[DELAYS]", "[SHAPES]")
    text = "".join("\n".join([heading, *sections[heading], "\n"]) for heading in kept if sections.get(heading))
    sequence = pypulseq.Sequence()
    with TemporaryDirectory() as folder:
        plain = Path(folder, "plain.seq")
        plain.write_text(re.sub(r"(?m)^shape_id", "\nshape_id", text), "ascii", errors="replace")
        try:
            sequence.read(str(plain), detect_rf_use=False, remove_duplicates=False)
        except Exception as error:
            # pypulseq leaves the file open when it fails. This lets go of it, so that it can be deleted.
            clear_frames(error.__traceback__)
            raise
    return sequence


def _block(sequence: Any, number: int) -> Block:
    events = sequence.get_block(number)
    gradients = tuple(_gradient(each, sequence.grad_raster_time) for each in (events.gx, events.gy, events.gz))
    area = np.array([each.area_until(each.times_s[-1]) if each else 0.0 for each in gradients])
    # Before version 1.4, the block's own `block_duration` holds only its delay.
    return Block(
        number, 0.0, float(sequence.block_durations[number]), events.rf, events.adc, gradients, area, _UNTURNED
    )


def _gradient(event: Any, raster_s: float) -> Gradient | None:
    if event is None:
        return None
    if event.type == "trap":
        corners_s = np.cumsum([event.delay, event.rise_time, event.flat_time, event.fall_time])
        return Gradient(corners_s, event.amplitude * np.array([0, 1, 1, 0]))
    if event.time_id > 0:
        return Gradient(event.delay + event.tt, event.waveform)
    # Samples lie in the middle of their raster steps, and the file gives the values at both ends.
    corners_s = np.concatenate([[0], event.tt, [event.tt[-1] + raster_s / 2]])
    return Gradient(event.delay + corners_s, np.concatenate([[event.first], event.waveform, [event.last]]))


def _rotations(sections: _Sections) -> dict[str, np.ndarray]:
    """The matrix (3, 3) for each entry of the extensions' table whose chain holds a rotation."""
    heading = next((heading for heading in sections if heading.startswith("extension ROTATIONS ")), None)
    if not heading:
        return {}
    quaternions = {number: np.array(values, float) for number, *values in map(str.split, sections[heading])}
    links = {number: link for number, *link in map(str.split, sections.get("[EXTENSIONS]", []))}
    rotations = {}
    for first in links:
        number = first
        # No chain is longer than the table, unless it is a circle.
        for _ in links:
            kind, reference, number = links[number]
            if kind == heading.split()[-1]:
                rotations[first] = Rotation.from_quat(np.roll(quaternions[reference], -1)).as_matrix()
            if first in rotations or number == "0":
                break
    return rotations

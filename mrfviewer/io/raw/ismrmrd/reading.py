"""What an ISMRMRD file holds: its images' readouts, sorted by slice and frame, its calibration and its noise."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.io.choices import Choices
from mrfviewer.io.raw.arms import Arms, arm_of_each, read_arms
from mrfviewer.io.raw.assembly import NO_VOXEL_SIZE, Contents, signal_changes, usable_noise
from mrfviewer.io.raw.counters import Counters, FrameCounter, Framing, Parts, ranks, running_count, varying
from mrfviewer.io.raw.ismrmrd.geometry import counts_readouts, placement, slab_numbers
from mrfviewer.io.raw.ismrmrd.header import Encoding
from mrfviewer.io.raw.ismrmrd.records import FLAGS, flagged, read_records
from mrfviewer.io.raw.ismrmrd.sampling import Sampled, is_on_lines, on_arms, on_grid_of, on_lines, stored_arms
from mrfviewer.io.raw.readouts import Depth, Readouts

_LEFT_OUT = [flag for flag in FLAGS if flag not in ("noise", "calibration", "calibration and imaging", "reverse")]
_SERIES = "contrast", "repetition", "set", "phase"
_MOST_NOISE_READOUTS = 256


def read_ismrmrd(path: Path, choices: Choices, frame_count: int | None) -> Contents:
    return _Reader(path, choices).contents(frame_count)


class _Reader:
    """Building one sorts the acquisitions by what they are for."""

    def __init__(self, path: Path, choices: Choices) -> None:
        self._name = path.name
        self._choices = choices
        self._records = read_records(path, choices.variable)
        self._heads = heads = self._records.heads
        self._parts = Parts(path.name, choices.series)
        self._arms = read_arms(choices.trajectory) if choices.trajectory else None
        self._notes: list[Note] = []
        is_noise = flagged(heads, "noise")
        # Those of a Pulseq sequence carry no flag.
        if self._arms and not is_noise.any() and len(heads) == self._arms.noise_readouts + self._arms.played.size:
            is_noise[: self._arms.noise_readouts] = True
        self._noise_rows = np.flatnonzero(is_noise)
        used = ~is_noise
        for flag in _LEFT_OUT:
            if count := np.count_nonzero(used & flagged(heads, flag)):
                self._notes.append(Note(f"{count:,} {flag} readout(s) are left out, and correct nothing."))
                used &= ~flagged(heads, flag)
        calibrates = used & flagged(heads, "calibration") & ~flagged(heads, "calibration and imaging")
        imaging = self._of_one_encoding(np.flatnonzero(used & ~calibrates))
        self._encoding = self._encoding_of(imaging)
        calibration = np.flatnonzero(calibrates)
        if len(calibration) and self._is_embedded(calibration, imaging):
            self._rows, self._calibration_rows = np.union1d(imaging, calibration), calibration[:0]
        else:
            self._rows, self._calibration_rows = imaging, calibration

    def _of_one_encoding(self, rows: np.ndarray) -> np.ndarray:
        if not len(rows):
            raise InputError(
                f"{self._name} holds no imaging readouts, only noise or calibration. Give the scan itself."
            )
        counters = self._parts.kept({"row": rows, "encoding": self._heads["encoding_space_ref"][rows]})
        if varying(counters, ("encoding",)):
            count = len(np.unique(counters["encoding"]))
            self._parts.ask("encoding", count, f"holds {count} encodings, each with its own matrix")
        return counters["row"]

    def _encoding_of(self, rows: np.ndarray) -> Encoding:
        number = int(self._heads["encoding_space_ref"][rows[0]])
        if number >= len(self._records.header.encodings):
            raise InputError(f"{self._name} has readouts of an encoding that its header does not describe.")
        encoding = self._records.header.encodings[number]
        if encoding.is_multiband:
            raise InputError(
                f"{self._name} excites several slices at once (multiband), which cannot be separated here."
            )
        return encoding

    def _is_embedded(self, calibration: np.ndarray, imaging: np.ndarray) -> bool:
        """Whether the calibration lines were acquired as part of the images, and so have their contrast."""
        both = self._heads[np.concatenate([imaging, calibration])]
        if np.ptp(both["encoding_space_ref"]) or np.ptp(both["number_of_samples"]):
            return False
        if self._encoding.calibration_mode:
            return self._encoding.calibration_mode in ("embedded", "interleaved")
        # Where the header does not say: embedded lines fill the gaps between the images' own, in every frame.
        frames = ranks(*(both["idx"][name] for name in _SERIES))
        lines = ranks(
            frames, *(both["idx"][name] for name in ("slice", "kspace_encode_step_1", "kspace_encode_step_2"))
        )
        fills_gaps = not np.isin(lines[len(imaging) :], lines[: len(imaging)]).any()
        return fills_gaps and is_on_lines(both, self._encoding) and bool(np.isin(frames, frames[len(imaging) :]).all())

    def contents(self, frame_count: int | None) -> Contents:
        counters = self._counters()
        rows = counters["row"]
        heads = self._heads[rows]
        slabs = ranks(counters["slab"])
        sampled = self._sampled(rows, self._encoding, self._given_arms(counters))
        readouts = replace(sampled.readouts, slabs=slabs)
        framing = self._framing(counters, readouts, frame_count)
        depth = self._encoding.depth(readouts.partitions)
        voxel_mm = self._voxel_mm(sampled, depth)
        placed = placement(heads, slabs, sampled.matrix, voxel_mm, depth, self._parts)
        if self._arms and self._arms.unit and placed.side_known:
            text = (
                "A scanner may mirror a Pulseq sequence's axes without saying so in the file, so the side is unknown."
            )
            placed = placed._replace(side_known=False, notes=(Note(text),))
        calibration = self._calibration(sampled, heads, slabs, depth)
        noise = self._noise(readouts.shape[0], float(heads[0]["sample_time_us"]))
        return Contents(
            self._name,
            replace(readouts, frames=framing.frames),
            framing,
            sampled.matrix,
            sampled.text,
            depth,
            placed.affine,
            placed.side_known,
            calibration,
            noise,
            [*sampled.notes, *placed.notes, *self._notes],
            self._records.header.volume_fields(self._name, framing.count),
        )

    def _counters(self) -> Counters:
        """Of the part that the user chose. "order" is a readout's place among all that make images."""
        heads = self._heads[self._rows]
        counters = {name: heads["idx"][name].astype(int) for name in (*_SERIES, "average", "segment")}
        slabs = slab_numbers(heads, self._encoding.encoded.fov_mm[2])
        if slabs.max() + 1 < (listed := self._encoding.listed("slice")) and not counts_readouts(heads):
            self._notes.append(Note(f"The header lists {listed} slices, and the file holds {slabs.max() + 1}."))
        counters["step"] = heads["idx"]["kspace_encode_step_1"].astype(int)
        trains = ranks(slabs, heads["idx"]["kspace_encode_step_2"])
        whole_scan = self._arms and self._arms.played.size == len(heads)
        order = np.arange(len(heads)) if whole_scan else running_count(trains)
        counters |= {"row": self._rows, "slice": slabs, "slab": slabs}
        if self._arms:
            # A Pulseq file lists every readout in turn, whatever the counters say.
            counters["arm"] = arm_of_each(self._arms, order, None if self._arms.unit else counters["step"])
        return self._parts.kept(counters)

    def _given_arms(self, counters: Counters) -> tuple[Arms, np.ndarray] | None:
        return (self._arms, counters["arm"]) if self._arms else None

    def _sampled(self, rows: np.ndarray, encoding: Encoding, given: tuple[Arms, np.ndarray] | None = None) -> Sampled:
        if not given and is_on_lines(self._heads[rows], encoding):
            return on_lines(self._name, self._records, rows, encoding)
        arms, arm_of = given or stored_arms(self._name, self._records, rows, encoding)
        return on_arms(self._name, self._records, rows, encoding, arms, arm_of, self._choices)

    def _framing(self, counters: Counters, readouts: Readouts, frame_count: int | None) -> Framing:
        trains = ranks(readouts.slabs, readouts.partitions)
        changes = None
        if readouts.trajectories is not None:
            changes = partial(signal_changes, readouts.read, readouts.rows, trains)
        listed = {name: self._encoding.listed(name) for name in _SERIES}
        if (echo_count := len(self._records.header.timing["te_ms"])) > 1:
            listed["echoes"] = echo_count
        counter = FrameCounter(self._name, counters, trains, changes)
        framing = counter.framing(self._choices, frame_count, listed)
        self._notes += counter.pooled(framing, self._parts)
        if len(framing.counted_by) == 1 and (promised := listed.get(framing.counted_by[0], 0)) > framing.count + 1:
            text = f"The header lists {promised} frames, and the file holds {framing.count}: it may be cut short."
            self._notes.append(Note(text))
        if (empty := framing.count - len(np.unique(framing.frames))) > 0:
            self._notes.append(Note(f"{empty} of the {framing.count} frames have no readout."))
        if readouts.trajectories is None:
            self._check_polarity(flagged(self._heads[readouts.rows], "reverse"), framing)
        return framing

    def _check_polarity(self, is_reversed: np.ndarray, framing: Framing) -> None:
        if (
            self._encoding.trajectory == "epi"
            or np.isin(framing.frames[is_reversed], framing.frames[~is_reversed]).any()
        ):
            raise InputError(f"{self._name} has reversed readouts, as in EPI, which need a correction first.")
        if is_reversed.any():
            text = "Frames with reversed readouts are turned round. Their phase is not corrected for eddy currents."
            self._notes.append(Note(text))

    def _voxel_mm(self, sampled: Sampled, depth: Depth) -> np.ndarray:
        thickness_mm = self._encoding.encoded.fov_mm[2] or self._encoding.wanted.fov_mm[2]
        if self._arms and self._arms.fov_mm:
            thickness_mm = self._arms.fov_mm[2] or thickness_mm
        voxel_mm = np.array([*(sampled.fov_mm / sampled.matrix), thickness_mm / depth.partitions])
        if not voxel_mm.all():
            self._notes.append(NO_VOXEL_SIZE)
        return np.where(voxel_mm > 0, voxel_mm, 1.0)

    def _calibration(self, images: Sampled, heads: np.ndarray, slabs: np.ndarray, depth: Depth) -> Readouts | None:
        """The first contrast of a separate scan, slice by slice."""
        slab_of = dict(zip(heads["idx"]["slice"].tolist(), slabs.tolist(), strict=True))
        rows = self._calibration_rows[np.isin(self._heads["idx"]["slice"][self._calibration_rows], list(slab_of))]
        if not len(rows):
            return None
        kinds = ranks(self._heads["encoding_space_ref"][rows], self._heads["idx"]["contrast"][rows])
        rows = rows[kinds == 0]
        try:
            readouts = on_grid_of(self._sampled(rows, self._encoding_of(rows)), images)
        except InputError:
            readouts = None
        in_depth = readouts and (np.abs(readouts.partitions + 0.25) < depth.partitions / 2).all()
        if not (readouts and in_depth and len(set(slab_of.values())) == slabs.max() + 1):
            self._notes.append(Note("The calibration scan does not match the images' field of view, and is not used."))
            return None
        counter = self._heads["idx"]["slice"][readouts.rows]
        return replace(readouts, slabs=np.array([slab_of[each] for each in counter.tolist()]))

    def _noise(self, coil_count: int, dwell_us: float) -> np.ndarray | None:
        rows = self._noise_rows[self._heads["active_channels"][self._noise_rows] == coil_count]
        noise = None
        if len(rows):
            first = self._heads[rows[0]]
            rows = rows[self._heads["number_of_samples"][rows] == first["number_of_samples"]]
            noise = usable_noise(self._records.samples(rows[:_MOST_NOISE_READOUTS]), coil_count)
            # The variance of a sample is in proportion to the bandwidth.
            if noise is not None and dwell_us > 0 and first["sample_time_us"] > 0:
                noise *= np.float32(np.sqrt(first["sample_time_us"] / dwell_us))
        if noise is None and len(self._noise_rows):
            self._notes.append(Note("The noise scan is blank or of other coils, and is not used."))
        return noise

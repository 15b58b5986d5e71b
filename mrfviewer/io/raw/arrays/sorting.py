"""An array's readouts, sorted into slices and frames once their places in k-space are known."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mrfviewer.io.choices import Choices
from mrfviewer.io.raw.arrays.axes import Sizes
from mrfviewer.io.raw.arrays.stored import StoredArray
from mrfviewer.io.raw.assembly import NO_VOXEL_SIZE, Contents, signal_changes, usable_noise
from mrfviewer.io.raw.counters import Counters, FrameCounter, Parts, ranks
from mrfviewer.io.raw.readouts import Depth, Readouts, matrix_for


@dataclass(frozen=True, eq=False)
class ArrayScan:
    """An array, the user's choices for it, and the number of frames that its protocol has, if it has one."""

    stored: StoredArray
    choices: Choices
    frame_count: int | None

    @property
    def name(self) -> str:
        return self.stored.name

    def contents(
        self, sizes: Sizes, along: str, counters: Counters, matrix: tuple[int, ...], trajectories: np.ndarray | None
    ) -> Contents:
        """`counters` has each readout's line or arm as "step", and may have its signed step in "kz"."""
        parts = Parts(self.name, self.choices.series)
        zeros = np.zeros(len(counters["row"]), int)
        centred = counters.get("partition", zeros) - sizes.get("partition", 1) // 2
        counters = parts.kept({"slab": counters.get("slice", zeros), "kz": centred} | counters)
        rows, slabs, partitions = counters["row"], ranks(counters["slab"]), counters["kz"]
        read = self.stored.reader(sizes, along)
        trains = ranks(slabs, partitions)
        is_on_arms = trajectories is not None and along in sizes
        changes = partial(signal_changes, read, rows, trains) if is_on_arms else None
        counter = FrameCounter(self.name, counters, trains, changes)
        framing = counter.framing(self.choices, self.frame_count, {})
        shape = sizes.get("coils", 1), sizes.get(along, 1)
        readouts = Readouts(read, shape, rows, slabs, partitions, framing.frames, counters["step"], trajectories)
        depth = matrix_for(partitions, sizes.get("partition", 1))
        used = len(np.unique(counters["step"]))
        readouts = replace(readouts, phase_axis=0 if along == "y" else 1)
        sampling = f"{used} of {matrix[readouts.phase_axis]} lines" if trajectories is None else f"{used} arms"
        contents = Contents(self.name, readouts, framing, matrix, sampling, Depth(depth, depth))
        if trajectories is None and self.choices.dwell_us:
            times_ms = (np.arange(shape[1]) - shape[1] // 2) * self.choices.dwell_us / 1000
            contents.readouts = replace(readouts, times_ms=times_ms)
        contents.noise = self._noise(shape[0])
        contents.notes = [*counter.pooled(framing, parts), NO_VOXEL_SIZE]
        return contents

    def _noise(self, coil_count: int) -> np.ndarray | None:
        noise = self.stored.noise
        if noise is None or coil_count not in noise.shape:
            return None
        by_coil = np.moveaxis(noise, noise.shape.index(coil_count), 0).reshape(1, coil_count, -1)
        return usable_noise(by_coil.astype(np.complex64), coil_count)

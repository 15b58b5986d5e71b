"""The table of acquisitions, read in bulk."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size
from mrfviewer.core.parallel import chunks
from mrfviewer.io.choices import pick
from mrfviewer.io.raw.hdf5 import is_own, opened
from mrfviewer.io.raw.ismrmrd.header import Header
from mrfviewer.io.raw.readouts import BATCH_SAMPLES
from mrfviewer.io.raw_formats import scan_groups

MAX_ACQUISITIONS = 2**23
# Each flag's bit, counted from 1 as the standard does.
FLAGS = {
    "noise": 19,
    "calibration": 20,
    "calibration and imaging": 21,
    "reverse": 22,
    "navigator": 23,
    "phase-correction": 24,
    "feedback": 26,
    "dummy": 27,
    "real-time feedback": 28,
    "surface-coil correction": 29,
    "phase-stabilisation reference": 30,
    "phase-stabilisation": 31,
}
_COMPRESSED = 0b1111 << 52
_FIRST_BATCH = 32


def flagged(heads: np.ndarray, flag: str) -> np.ndarray:
    return heads["flags"] & np.uint64(1 << (FLAGS[flag] - 1)) > 0


def read_records(path: Path, group: str | None) -> "Records":
    """A file is surveyed once, however often it is opened."""
    with reading(path, "raw data"):
        return _surveyed(path, group, _stamp(path))


def _stamp(path: Path) -> tuple[int, ...]:
    state = path.stat()
    return state.st_ino, state.st_size, state.st_mtime_ns


@lru_cache(maxsize=2)
def _surveyed(path: Path, group: str | None, stamp: tuple[int, ...]) -> "Records":
    return Records(path, group, stamp)


class Records:
    """`heads` holds every acquisition's header. `arm_of` numbers its trajectory among `arms`, which all differ.

    Records are always read whole: asked for one field, HDF5 reads the samples as well and never frees them.
    """

    def __init__(self, path: Path, group: str | None, stamp: tuple[int, ...]) -> None:
        self._path = path
        self._stamp = stamp
        with opened(path) as file:
            if not (groups := scan_groups(file)):
                raise InputError(f"{path.name} is not an ISMRMRD file: no group in it has an XML header.")
            # Groups of reconstructed images have a header too.
            groups = [name for name in groups if is_own(file[name].get("data"))] or groups
            self._group = pick("variable", group, path.name, (), dict.fromkeys(groups, ()))
            self.header = Header(np.ravel(file[self._group]["xml"][()])[0])
        heads = []
        arms: dict[bytes, int] = {}
        arm_of: list[int] = []
        with self._table() as table:
            if len(table) > MAX_ACQUISITIONS:
                raise InputError(f"{path.name} holds {len(table):,} acquisitions; the limit is {MAX_ACQUISITIONS:,}.")
            batch = _FIRST_BATCH
            while len(arm_of) < len(table):
                records = table[len(arm_of) : len(arm_of) + batch]
                sizes = self._checked_sizes(records)
                heads.append(records["head"].copy())
                arm_of += [arms.setdefault(each.astype("f4").tobytes(), len(arms)) for each in records["traj"]]
                batch = min(max(BATCH_SAMPLES // int(sizes.max()), 1), 4 * batch)
        self.heads = np.concatenate(heads)
        self.arms = [np.frombuffer(each, "f4") for each in arms]
        self.arm_of = np.array(arm_of)

    @contextmanager
    def _table(self) -> Iterator[h5py.Dataset]:
        with opened(self._path) as file:
            if _stamp(self._path) != self._stamp:
                raise InputError(f"{self._path.name} has changed since it was opened; open it again.")
            table = file[self._group].get("data")
            if not is_own(table) or not len(table):
                raise InputError(f"{self._path.name} has a header but no acquisitions; give the whole raw file.")
            yield table

    def _checked_sizes(self, records: np.ndarray) -> np.ndarray:
        heads = records["head"]
        if (heads["flags"] & np.uint64(_COMPRESSED)).any():
            raise InputError(f"{self._path.name} holds compressed acquisitions; convert it without compression.")
        points = heads["number_of_samples"].astype(int)
        sizes = points * heads["active_channels"]
        whole = sizes.all() and all(
            (np.fromiter(map(len, records[field]), int) == expected).all()
            for field, expected in (("data", 2 * sizes), ("traj", points * heads["trajectory_dimensions"]))
        )
        if not whole:
            raise InputError(
                f"{self._path.name} is cut short or damaged: an acquisition lacks the samples that its header lists. "
                "Convert or copy it again, and give the whole file."
            )
        return sizes

    def samples(self, rows: np.ndarray, points: slice = slice(None)) -> np.ndarray:
        """(rows, coils, points) of acquisitions that are alike in size."""
        coils, stored = (int(self.heads[rows[0]][field]) for field in ("active_channels", "number_of_samples"))
        check_size(self._path.name, (len(rows), coils, stored))
        samples = np.empty((len(rows), coils, len(range(stored)[points])), np.complex64)
        order = np.argsort(rows)
        with self._table() as table:
            for part in chunks(len(rows), max(BATCH_SAMPLES // (coils * stored), 1)):
                block = np.stack(list(table[rows[order[part]]]["data"]), dtype=np.float32)
                samples[order[part]] = block.view(np.complex64).reshape(-1, coils, stored)[..., points]
        return samples

"""The counters that number a file's readouts: which one counts the frames, and which part of the file to read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.notes import Note
from mrfviewer.io.choices import FRAME_COUNTERS, Choices, Question

# Each counter's value for every readout, under ISMRMRD's names. "step" numbers the lines or the arms.
Counters = dict[str, np.ndarray]
ORDER = "order"
_PARTS = ("encoding", "slice", *FRAME_COUNTERS, "average")
_ALL = "all"
_MOST_OFFERED = 200


def ranks(*columns: np.ndarray) -> np.ndarray:
    """A number from 0 for each distinct row of these columns, in sorted order."""
    found = np.zeros(len(columns[0]), int)
    for column in columns:
        values, own = np.unique(column, return_inverse=True)
        found = np.unique(found * len(values) + own, return_inverse=True)[1]
    return found


def running_count(groups: np.ndarray) -> np.ndarray:
    """How many earlier readouts are of the same group."""
    order = np.argsort(groups, kind="stable")
    counts = np.empty(len(groups), int)
    counts[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return counts


def subset(counters: Counters, chosen: np.ndarray) -> Counters:
    return {name: values[chosen] for name, values in counters.items()}


def varying(counters: Counters, names: tuple[str, ...]) -> list[str]:
    return [name for name in names if name in counters and np.ptp(counters[name])]


class Parts:
    """The part of a file that the user chose, as in `contrast:2,slice:all`. Values are counted from 1."""

    def __init__(self, name: str, series: str | None) -> None:
        self._name = name
        self._words = [word.strip().lower() for word in series.split(",")] if series else []
        self._chosen = dict(word.partition(":")[::2] for word in self._words)
        for counter, value in self._chosen.items():
            if counter not in _PARTS or not (value == _ALL or value.isdecimal()):
                cause = f"{series!r} names no part of the raw data in {name}."
                raise InputError(cause, Advice("Name one as in", series="slice:2 or contrast:1"))

    def kept(self, counters: Counters) -> Counters:
        for counter, value in self._chosen.items():
            if value == _ALL or counter not in counters:
                continue
            numbers = ranks(counters[counter]) + 1
            if int(value) not in numbers:
                raise InputError(f"{self._name} has no {counter} {value}: its last is {numbers.max()}.")
            counters = subset(counters, numbers == int(value))
            del counters[counter]
        return counters

    def ask(self, counter: str, count: int, cause: str, together: str = "") -> None:
        """Ask for one of `count` values, unless all were chosen. `together` says what that would do, if it can be."""
        if together and self._chosen.get(counter) == _ALL:
            return
        offered = {str(number): f"{counter} {number} alone" for number in range(1, min(count, _MOST_OFFERED) + 1)}
        if together:
            offered = {_ALL: together} | offered
        others = [word for word in self._words if not word.startswith(counter)]
        rows: list[tuple[str, ...]] = [
            (",".join([*others, f"{counter}:{value}"]), meaning) for value, meaning in offered.items()
        ]
        raise Question("series", f"{self._name} {cause}.", ("Part", "Reads"), rows, rows[0][0])


@dataclass(frozen=True, eq=False)
class Framing:
    """Each readout's frame, and the counters that gave it. There are none for a single image."""

    frames: np.ndarray
    counted_by: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return int(self.frames.max()) + 1

    @property
    def text(self) -> str:
        if self.counted_by in ((), ("frame",)):
            return str(self.count)
        return f"{self.count}, counted by {' and '.join(self.counted_by)}"


class FrameCounter:
    """Finds each readout's frame. `trains` says which readouts are of one slice and partition.

    `signal_changes` says whether the centre of k-space changes from readout to readout, as it does in a fingerprinting
    train and does not in a steady state. It is None for lines, few of which pass through the centre.
    """

    def __init__(
        self, name: str, counters: Counters, trains: np.ndarray, signal_changes: Callable[[], bool] | None
    ) -> None:
        self._name = name
        self._counters = counters
        self._trains = trains
        self._signal_changes = signal_changes
        self._stepped = varying(counters, FRAME_COUNTERS)

    def framing(self, choices: Choices, expected: int | None, listed: dict[str, int]) -> Framing:
        """`expected` is the protocol's number of frames. `listed` holds the header's number for each counter."""
        framing = self._chosen(choices.frames) if choices.frames else self._fitting(expected or listed.get("echoes"))
        framing = framing or self._usual()
        if expected and framing.count != expected:
            raise self._mismatch(framing, expected, listed)
        ends = np.zeros(self._trains.max() + 1, int)
        np.maximum.at(ends, self._trains, framing.frames + 1)
        if ends.min() < framing.count and self._signal_changes:
            raise InputError(
                f"{self._name} is cut short: one of its slices or partitions ends after {ends.min()} of "
                f"{framing.count} frames. Give the whole file.",
                Advice("Or read one slice, as with", series="slice:1"),
            )
        return framing

    def pooled(self, framing: Framing, parts: Parts) -> list[Note]:
        """Other counters may number further shots or averages of the same frames, but not other echoes."""
        notes = []
        if not (framing.counted_by or self._signal_changes) and self._repeats_lines():
            advice = Advice("If they are echoes or frames, give their number with", "frames")
            notes.append(Note("Lines come several times with no counter, and are taken as averages.", advice=advice))
        for counter in (name for name in self._stepped if name not in framing.counted_by):
            count = len(np.unique(self._counters[counter]))
            if counter != "repetition" and not self._numbers_shots(counter, framing):
                cause = f"holds {count} values of {counter} in each frame, which may differ in their signal"
                parts.ask(counter, count, cause, "all, as further shots of the same frames")
            notes.append(Note(f"The {count} values of the counter {counter} are taken as shots of the same frames."))
        return notes

    def _numbers_shots(self, counter: str, framing: Framing) -> bool:
        if counter == "contrast" or "step" not in self._counters:
            return False
        places = ranks(self._trains, framing.frames, self._counters["step"])
        return places.max() == ranks(places, self._counters[counter]).max()

    def _chosen(self, frames: str) -> Framing:
        if frames == ORDER:
            return self._in_order()
        if not frames.isdecimal():
            if frames not in varying(self._counters, (frames,)):
                raise InputError(f"The counter {frames} does not change in {self._name}.", Advice("Correct", "frames"))
            return self._by(frames)
        if (count := int(frames)) == 1:
            return self._single()
        if framing := self._fitting(count):
            return framing
        if (np.bincount(self._trains) % count).any():
            cause = f"The {np.bincount(self._trains).min()} readouts of a slice of {self._name} do not make whole"
            raise InputError(f"{cause} trains of {count} frames.", Advice("Correct", "frames"))
        return Framing(running_count(self._trains) % count, (ORDER,))

    def _fitting(self, count: int | None) -> Framing | None:
        return next((each for each in self._possible(count) if each.count == count), None) if count else None

    def _possible(self, count: int) -> Iterator[Framing]:
        for counter in self._stepped:
            yield self._by(counter)
        if len(self._stepped) > 1:
            yield self._by_all()
        for counter in self._stepped:
            # Its first frames may have been flagged as dummies.
            if self._counters[counter].min() > 1:
                yield Framing(self._counters[counter], (counter,))
        if not (self._signal_changes or self._repeats_lines()):
            return
        if not self._stepped:
            yield self._in_order()
        # The train may have been run several times, with a counter for the runs.
        for counter in varying(self._counters, (*FRAME_COUNTERS, "average", "segment", "step")):
            if set(self._stepped) <= {counter}:
                runs = ranks(self._trains, self._counters[counter])
                if (np.bincount(runs) == count).all():
                    yield Framing(running_count(runs), (ORDER,))
        if not self._stepped and varying(self._counters, ("segment",)):
            yield self._by("segment")

    def _repeats_lines(self) -> bool:
        """Whether lines come back more often than the counters explain."""
        names = varying(self._counters, ("step", "average", *FRAME_COUNTERS))
        return bool(np.bincount(ranks(self._trains, *(self._counters[name] for name in names))).mean() >= 2)

    def _usual(self) -> Framing:
        if len(self._stepped) > 1:
            return self._by_all()
        if self._stepped:
            return self._by(self._stepped[0])
        return self._in_order() if self._signal_changes and self._signal_changes() else self._single()

    def _single(self) -> Framing:
        return Framing(np.zeros(len(self._trains), int))

    def _in_order(self) -> Framing:
        return Framing(running_count(self._trains), (ORDER,))

    def _by(self, counter: str) -> Framing:
        return Framing(self._counters[counter] - self._counters[counter].min(), (counter,))

    def _by_all(self) -> Framing:
        """Each combination of the counters is a frame, in the order in which they first come."""
        combined = ranks(*(self._counters[name] for name in self._stepped))
        first_rows = np.unique(combined, return_index=True)[1]
        return Framing(ranks(first_rows)[combined], tuple(self._stepped))

    def _mismatch(self, framing: Framing, expected: int, listed: dict[str, int]) -> InputError:
        advice = Advice("If its frames are counted in another way, say how with", "frames")
        if framing.counted_by in ((), (ORDER,)):
            count = int(np.bincount(self._trains).min())
            held = f"{count} readouts a slice, and no counter of frames"
        else:
            count = framing.count
            held = framing.text.replace(str(count), f"{count} frames", 1)
        cause = f"{self._name} has {held}, but the protocol has {expected} frames."
        if count < expected and any(listed.get(counter) == expected for counter in framing.counted_by):
            return InputError(f"{cause} Its header lists {expected} too, so it is cut short. Give the whole file.")
        remedy = "Give the protocol that belongs to this scan"
        remedy += ", or the whole file if this one is cut short." if count < expected else "."
        return InputError(f"{cause} {remedy}", advice)

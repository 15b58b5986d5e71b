"""The mask being edited, with its history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Draft:
    """`lines`, or other candidates, in the order they were added. `by_hand` is whether the user shaped them.

    If they are `ranked`, the order is one of value, so that any first part is a smaller mask.
    """

    lines: tuple[int, ...] = ()
    locked: frozenset[int] = frozenset()
    by_hand: bool = False
    ranked: bool = True

    def paint(self, lines: Sequence[int]) -> "Draft":
        return self._edited(tuple(dict.fromkeys((*self.lines, *lines))), self.locked)

    def erase(self, lines: Sequence[int]) -> "Draft":
        gone = set(lines) - self.locked
        return self._edited(tuple(line for line in self.lines if line not in gone), self.locked)

    def lock(self, lines: Sequence[int]) -> "Draft":
        return self._edited(self.paint(lines).lines, self.locked.union(lines))

    def unlock(self, lines: Sequence[int]) -> "Draft":
        return self._edited(self.lines, self.locked.difference(lines))

    def _edited(self, lines: tuple[int, ...], locked: frozenset[int]) -> "Draft":
        edited = replace(self, lines=lines, locked=locked)
        ranked = not lines or (self.ranked and lines == self.lines)
        return self if edited == self else replace(edited, by_hand=True, ranked=ranked)


class History:
    def __init__(self, first: Draft | None = None) -> None:
        self.current = first or Draft()
        self.past: list[Draft] = []
        self.future: list[Draft] = []

    def record(self, draft: Draft, merge: bool = False) -> None:
        """With `merge`, the change joins the last one, as the lines of one stroke do."""
        if not merge:
            self.past.append(self.current)
        self.current = draft
        self.future = []

    def undo(self) -> None:
        if self.past:
            self.future.append(self.current)
            self.current = self.past.pop()

    def redo(self) -> None:
        if self.future:
            self.past.append(self.current)
            self.current = self.future.pop()

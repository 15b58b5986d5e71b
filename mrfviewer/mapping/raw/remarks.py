"""What the reader of maps from raw data is told."""

from mrfviewer.core.notes import Note

_RECONSTRUCTED = Note("The intervals include the reconstruction's error. The misfit is low, as it removes noise.")
_FOLDED = Note("The object is wider than the field of view. Where it folds over, the maps mix the two tissues.")


def notes_on(folds_over: bool) -> tuple[Note, ...]:
    return (_RECONSTRUCTED, _FOLDED) if folds_over else (_RECONSTRUCTED,)

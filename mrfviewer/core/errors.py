"""The errors that front ends show as one plain line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Something the user gave cannot be used; the message names it and says why."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that reports to it."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into one message that names the file."""
    try:
        yield
    except (InputError, Cancelled):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path}: no such file.") from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{path.name} cannot be read as {kind}: {cause}") from error

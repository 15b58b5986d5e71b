"""Writing that leaves either the whole new file or the old one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mrfviewer.core.errors import InputError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files move into `folder` only once all of them are written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".writing-", dir=folder) as staging:
            yield Path(staging)
            for file in sorted(Path(staging).iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror or error}.") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a path to write in place of `path`. Files written beside it move with it."""
    with staged(path.parent) as staging:
        yield staging / path.name

"""Answers about a file, kept so that the window asks only once."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from mrfviewer.core.atomic import atomic
from mrfviewer.core.caching import cache_folder, value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.io.choices import Choices

FORMAT_VERSION = 1


def remember(path: Path, choices: Choices) -> None:
    """Keep the answers for this state of the file. A store that cannot be written only means asking again."""
    with suppress(InputError, OSError), atomic(_store(path, choices)) as target:
        target.write_text(choices.model_dump_json(exclude={"phase", "imaginary", "trajectory", "lines"}), "utf-8")


def recall(path: Path, choices: Choices | None = None) -> Choices:
    """`choices`, completed from earlier answers about the same series or variable of the file.

    Which series, variable or companion to open is never recalled: next time, another may be wanted.
    """
    choices = choices or Choices()
    with suppress(OSError, ValidationError):
        earlier = Choices.model_validate_json(_store(path, choices).read_bytes())
        return earlier.changed(**choices.model_dump(exclude_none=True))
    return choices


def _store(path: Path, choices: Choices) -> Path:
    state = path.stat()
    key = value_digest((str(path.resolve()), state.st_size, state.st_mtime_ns, choices.series, choices.variable))
    return cache_folder() / f"answers-v{FORMAT_VERSION}" / f"{key}.json"

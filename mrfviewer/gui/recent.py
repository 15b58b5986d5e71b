"""The files that were opened last."""

import json
from contextlib import suppress
from pathlib import Path

from mrfviewer.core.atomic import atomic
from mrfviewer.core.caching import state_folder
from mrfviewer.core.errors import InputError

_MOST = 6


def recent() -> list[list[Path]]:
    """Each entry's files were opened together."""
    with suppress(OSError, ValueError, TypeError):
        entries = json.loads((state_folder() / "recent.json").read_bytes())
        return [[Path(name) for name in entry] for entry in entries if entry]
    return []


def add_recent(paths: list[Path]) -> None:
    if entry := [path.absolute() for path in paths]:
        entries = [entry, *(each for each in recent() if each != entry)][:_MOST]
        with suppress(InputError), atomic(state_folder() / "recent.json") as target:
            target.write_text(json.dumps(entries, default=str))

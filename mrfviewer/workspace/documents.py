"""A document of the window as a versioned JSON file, whose paths stay right when its folder moves."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ValidationError

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.stored_paths import relative_to, resolved_from, with_paths
from mrfviewer.workspace.demo import demo_folder

MAX_BYTES = 2**28
# Stands for the demo's folder, which moves with each release.
_DEMO = Path("$demo")


class Document(BaseModel):
    """Each kind gives `format_version` its present version as the default."""

    noun: ClassVar[str]
    suffix: ClassVar[str]
    format_version: int

    @property
    def paths(self) -> list[Path]:
        found: list[Path] = []
        with_paths(self.model_dump(), found.append)
        return list(dict.fromkeys(found))

    def moved(self, change: Callable[[Path], Path]) -> Self:
        return self.model_validate(with_paths(self.model_dump(), change))

    def relocated(self, old: Path, new: Path) -> Self:
        """The file `old` is now at `new`. Other missing files are sought where the same move would have taken them."""

        def find(file: Path) -> Path:
            moved_alike = Path(os.path.normpath(new.parent / os.path.relpath(file, old.parent)))
            places = [new] if file == old else [file, moved_alike, new.parent / file.name]
            return next((place for place in places if place.exists()), file)

        return self.moved(find)

    def save(self, path: Path, relative: bool = True) -> None:
        def stored(file: Path) -> str:
            if file.parent == demo_folder():
                return (_DEMO / file.name).as_posix()
            return relative_to(path.parent, file) if relative else file.absolute().as_posix()

        text = json.dumps(with_paths(self.model_dump(), stored))
        with atomic(path) as target:
            target.write_text(text + "\n", "utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        with reading(path, f"a {cls.noun}"):
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path.name} is larger than a {cls.noun} may be ({MAX_BYTES >> 20} MB).")
            stored = dict(json.loads(path.read_bytes()))
            if stored.get("format_version", 0) > cls.model_fields["format_version"].default:
                raise InputError(f"{path.name} was written by a newer mrfviewer; upgrade to open it.")
            try:
                document = cls.model_validate(cls.migrated(stored))
            except ValidationError as error:
                first = error.errors()[0]
                raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

        def located(file: Path) -> Path:
            return demo_folder() / file.name if file.parent == _DEMO else resolved_from(path.parent, file)

        return document.moved(located)

    @classmethod
    def migrated(cls, stored: dict[str, Any]) -> dict[str, Any]:
        """The fields of an older file, as the present version has them."""
        return stored

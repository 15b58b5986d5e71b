"""The files and settings of one fit, as the window keeps them and the command line takes them."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.parallel import run
from mrfviewer.core.protocol import Protocol, make_protocol
from mrfviewer.core.setting_names import edited, typed_numbers
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import read_array
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.dictionaries import Layout, UnknownLayout, load_dictionary
from mrfviewer.io.protocol import BUILT_IN, load_protocol
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.maps import Method
from mrfviewer.mapping.remedies import Remedies

if TYPE_CHECKING:
    from mrfviewer.mapping.case import Case
    from mrfviewer.mapping.model import Model


class ImageFile(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: Path
    choices: Choices = Choices()


class ScanFiles(BaseModel):
    """`fingerprints` is a protocol, a dictionary or a model; without one, `sequence` may name a protocol."""

    model_config = ConfigDict(frozen=True)

    series: ImageFile
    pre: ImageFile | None = None
    fingerprints: Path | None = None
    sequence: str = ""
    layout: Layout | None = None
    edits: dict[str, str] = {}
    mask: ImageFile | None = None
    basis: Path | None = None
    given: dict[str, ImageFile] = {}
    method: Method = "gllim"
    free_scale: bool | None = None
    noise: float | None = None
    remedies: Remedies = Remedies()

    @property
    def images(self) -> list[ImageFile]:
        return [each for each in (self.series, self.pre, self.mask, *self.given.values()) if each]


class Unanswered(InputError):
    """A file's question, with the file that it is about."""

    def __init__(self, file: ImageFile, question: Question | UnknownLayout) -> None:
        super().__init__(str(question))
        self.file, self.question = file, question


class Library:
    """Files that have been read, so that changing one setting reads nothing again."""

    def __init__(self) -> None:
        self._volumes: dict[tuple[ImageFile, int], Volume] = {}
        self._dictionaries: dict[tuple[Path, Layout | None, int], Dictionary] = {}

    def volume(self, file: ImageFile) -> Volume:
        if (volume := self._volumes.get(key := (file, _changed_at(file.path)))) is None:
            try:
                volume = self._volumes[key] = load_volume(file.path, file.choices)
            except Question as question:
                raise Unanswered(file, question) from question
        return volume

    def fingerprints(self, path: Path, layout: Layout | None) -> "Protocol | Dictionary | Model":
        if path.suffix.lower() not in (".npz", ".mat"):
            return load_protocol(path)
        if is_model(path):
            from mrfviewer.mapping.model_file import load_model

            return load_model(path)
        if (key := (path, layout, _changed_at(path))) not in self._dictionaries:
            try:
                self._dictionaries = {key: load_dictionary(path, layout)}
            except UnknownLayout as question:
                raise Unanswered(ImageFile(path=path), question) from question
        return self._dictionaries[key]

    def keep_only(self, files: list[ImageFile]) -> None:
        self._volumes = {key: volume for key, volume in self._volumes.copy().items() if key[0] in files}

    def case(self, files: ScanFiles) -> "Case":
        try:
            run(self.volume, files.images)
        except Unanswered as error:
            # The flag that the question names would change the scan after contrast instead.
            if (
                error.file == files.pre
                and isinstance(asked := error.question, Question)
                and asked.field in ("series", "variable")
            ):
                keys = ", ".join(row[0] for row in asked.rows)
                raise InputError(
                    f"{asked.prompt} Name the one before contrast (--pre-series, or pre_key): {keys}."
                ) from error
            raise
        from mrfviewer.mapping.case import Case

        source = self.source(files.fingerprints, files.sequence, files.layout, files.edits)
        if files.edits:
            if not isinstance(source := source or make_protocol({"sequence": "gesfidse"}), Protocol):
                raise InputError("The settings of a dictionary or a model are fixed; only a protocol's can be changed.")
            source = edited(source, files.edits)
        return Case(
            self.volume(files.series),
            self.volume(files.pre) if files.pre else None,
            source,
            self.volume(files.mask) if files.mask else None,
            files.method,
            files.free_scale,
            _basis(files.basis) if files.basis else None,
            {name: self.volume(file) for name, file in files.given.items()},
            files.noise,
            files.remedies,
        )

    def source(
        self,
        fingerprints: Path | None = None,
        sequence: str = "",
        layout: Layout | None = None,
        edits: dict[str, str] | None = None,
    ) -> "Protocol | Dictionary | Model | None":
        if fingerprints:
            return self.fingerprints(fingerprints, layout)
        return named_protocol(sequence, edits or {}) if sequence else None


def named_protocol(name: str, edits: dict[str, str]) -> Protocol:
    """A built-in protocol, or a sequence whose times the scan gives. No scan gives inversion times: `edits` do."""
    if name in BUILT_IN:
        return load_protocol(name)
    return make_protocol(
        {"sequence": name} | {key: typed_numbers(key, edits[key]) for key in edits.keys() & {"inversion_ms"}}
    )


def array_names(path: Path) -> list[str]:
    """What an `.npz` holds; nothing for any other file."""
    if path.suffix.lower() != ".npz":
        return []
    with reading(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def is_model(path: Path) -> bool:
    return {"description", "slopes"} <= set(array_names(path))


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _basis(path: Path) -> np.ndarray:
    basis = np.squeeze(read_array(path, ("basis", "V", "U")))
    if basis.ndim != 2 or not np.isfinite(basis).all():
        raise InputError(f"{path.name} is not a basis: a matrix of finite numbers, frames × coefficients.")
    return (basis if len(basis) >= basis.shape[1] else basis.T).astype(
        np.complex64 if np.iscomplexobj(basis) else np.float32
    )

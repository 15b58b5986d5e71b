"""The files and settings of one fit, as the window keeps them and the command line takes them."""

import shlex
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel, ConfigDict

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.parallel import run
from mrfviewer.core.protocol import Protocol, make_protocol
from mrfviewer.core.setting_names import edited
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import read_array
from mrfviewer.io.choices import Choices, Question, flag
from mrfviewer.io.dictionaries import Layout, UnknownLayout, load_dictionary
from mrfviewer.io.protocol import BUILT_IN, load_protocol
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.maps import Method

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
        if (key := (file, _changed_at(file.path))) not in self._volumes:
            try:
                self._volumes[key] = load_volume(file.path, file.choices)
            except Question as question:
                raise Unanswered(file, question) from question
        return self._volumes[key]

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
        self._volumes = {key: volume for key, volume in self._volumes.items() if key[0] in files}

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

        source = self.source(files.fingerprints, files.sequence, files.layout)
        if files.edits:
            if not isinstance(source := source or Gesfidse(), Protocol):
                raise InputError("The settings of a dictionary or a model are fixed; only a protocol's can be changed.")
            source = edited(source, files.edits)
        return Case(
            self.volume(files.series),
            files.pre and self.volume(files.pre),
            source,
            files.mask and self.volume(files.mask),
            files.method,
            files.free_scale,
            _basis(files.basis) if files.basis else None,
            {name: self.volume(file) for name, file in files.given.items()},
            files.noise,
        )

    def source(
        self, fingerprints: Path | None = None, sequence: str = "", layout: Layout | None = None
    ) -> "Protocol | Dictionary | Model | None":
        if fingerprints:
            return self.fingerprints(fingerprints, layout)
        return named_protocol(sequence) if sequence else None


def named_protocol(name: str) -> Protocol:
    """A built-in protocol, or a sequence whose times the scan gives."""
    return load_protocol(name) if name in BUILT_IN else make_protocol({"sequence": name})


def array_names(path: Path) -> list[str]:
    """What an `.npz` holds; nothing for any other file."""
    if path.suffix.lower() != ".npz":
        return []
    with reading(path, "a NumPy archive"), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def is_model(path: Path) -> bool:
    return {"description", "slopes"} <= set(array_names(path))


def command(files: ScanFiles) -> str:
    """The command line that makes the same maps."""
    words = ["mrfviewer", "fit", files.series.path]
    options: list[tuple[str, object]] = [("--pre", files.pre and files.pre.path)]
    options.append(("--pre-series", files.pre and (files.pre.choices.series or files.pre.choices.variable)))
    if path := files.fingerprints:
        options.append(
            ("--protocol" if path.suffix.lower() == ".toml" else "--model" if is_model(path) else "--dictionary", path)
        )
    options += [("--protocol", files.sequence), ("--mask", files.mask and files.mask.path), ("--basis", files.basis)]
    options += [(flag(key), value) for key, value in files.series.choices]
    options += [
        (f"--{key}", getattr(files.layout, key, None)) for key in ("signals", "parameters", "names", "units", "basis")
    ]
    options += [("--set", f"{key}={text}") for key, text in files.edits.items()]
    options += [("--given", f"{name}={file.path}") for name, file in files.given.items()]
    options += [("--method", files.method != "gllim" and files.method), ("--noise", files.noise)]
    options += [("--scale", {True: "free", False: "fixed", None: ""}[files.free_scale]), ("-o", "maps")]
    for option, value in options:
        words += [option, ",".join(map(str, value)) if isinstance(value, tuple) else str(value)] * bool(value)
    return shlex.join(map(str, words))


def _changed_at(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


def _basis(path: Path) -> np.ndarray:
    basis = np.squeeze(read_array(path, ("basis", "V", "U")))
    if basis.ndim != 2 or not np.isfinite(basis).all():
        raise InputError(f"{path.name} is not a basis: a matrix of finite numbers, frames × coefficients.")
    return (basis if len(basis) >= basis.shape[1] else basis.T).astype(
        np.complex64 if np.iscomplexobj(basis) else np.float32
    )

"""Reading a request's files, each only once."""

import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.errors import Advice, InputError, reading
from mrfviewer.core.parallel import run
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import read_array
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.coefficients import coefficients_question
from mrfviewer.io.dictionaries.files import load_dictionary
from mrfviewer.io.dictionaries.layouts import Layout, UnknownLayout
from mrfviewer.io.images.echo_files import join_companions
from mrfviewer.io.protocols.toml import BUILT_IN, load_protocol, pulseq_file_of
from mrfviewer.io.raw_formats import NoTrajectory, check_not_kspace
from mrfviewer.io.volumes import file_stamps, load_volume
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Exam, Role
from mrfviewer.mapping.further.roles import one_of_each, told_role
from mrfviewer.mapping.header_protocol import header_protocol
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.options import Options
from mrfviewer.mapping.request import FitSettings, ImageFile, Request
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.setting_names import edited


class Unanswered(InputError):
    """A file's question, with the file that it is about."""

    def __init__(self, file: ImageFile, question: Question | UnknownLayout, advice: Advice | None = None) -> None:
        super().__init__(question.cause, advice or question.advice)
        self.file = file
        self.question = question


class Library:
    """Files that have been read, so that changing one setting reads nothing again unless it has changed."""

    def __init__(self) -> None:
        self._volumes: dict[ImageFile, tuple[object, Volume]] = {}
        self._raw_scans: dict[tuple[ImageFile, int | None, bool | None], tuple[object, RawScan]] = {}
        self._dictionaries: dict[object, Dictionary] = {}

    def volume(self, file: ImageFile) -> Volume:
        """Of raw k-space, it is only to look at: one quick picture stands for every frame."""
        stamps = file.stamps
        if (kept := self._volumes.get(file)) is None or kept[0] != stamps:
            with _asking_about(file):
                volume = _pictured(self.raw_scan(file)) if file.is_raw else load_volume(file.path, file.choices)
            kept = self._volumes[file] = stamps, volume
        return kept[1]

    def raw_scan(
        self, file: ImageFile, request: Request | None = None, source: FingerprintSource | None = None
    ) -> RawScan:
        """For a `request`, the frames are counted as its protocol's, whose Pulseq file may give the trajectory."""
        if not request:
            return self._raw_scan(file)
        if request.sequence and not request.exam.is_pair:
            scan = self._raw_scan(file)
            if header_protocol(scan.header, request.sequence):
                return scan
        source = _with_edits(source or self.source(request), request.edits)
        frame_count = source.lengths[0] if source else None
        is_after_contrast = file == request.exam.main if request.exam.is_pair else None
        try:
            return self._raw_scan(file, frame_count, is_after_contrast)
        except NoTrajectory:
            protocol = request.fingerprints
            if not protocol or holds_simulations(protocol) or not (sequence := pulseq_file_of(protocol)):
                raise
        return self._raw_scan(ImageFile(path=file.path, choices=file.choices.changed(trajectory=sequence)), frame_count)

    def _raw_scan(self, file: ImageFile, frame_count: int | None = None, is_after: bool | None = None) -> RawScan:
        from mrfviewer.io.raw.scans import load_raw

        key = file, frame_count, is_after
        stamps = file.stamps
        if (kept := self._raw_scans.get(key)) is None or kept[0] != stamps:
            with _asking_about(file):
                kept = self._raw_scans[key] = stamps, load_raw(file.path, file.choices, frame_count, is_after)
        return kept[1]

    def further_files(
        self, stated: Iterable[tuple[Role, Path]], others: Sequence[Path], choices: Mapping[Role, Choices]
    ) -> dict[Role, ImageFile]:
        """Further scans whose roles are `stated`, and `others` that tell theirs, each with its role's `choices`."""
        files = [(role, ImageFile(path=path)) for role, path in stated]
        for path, companions in join_companions(others):
            file = ImageFile(path=path, choices=companions)
            try:
                files.append((told_role(self.volume(file)), file))
            except Unanswered as error:
                raise InputError(error.cause, Advice("First say what it is, with", further="KIND=FILE")) from error
        found = one_of_each(files, lambda file: file.path.name)
        for role, given in choices.items():
            if not (answers := given.model_dump(exclude_none=True)):
                continue
            if role not in found:
                raise InputError(f"No {role.noun} was given.", Advice("Leave out", *map(role.setting, answers)))
            found[role] = ImageFile(path=found[role].path, choices=found[role].choices.changed(**answers))
        return found

    def keep_only(self, files: list[ImageFile]) -> None:
        self._volumes = {file: kept for file, kept in self._volumes.copy().items() if file in files}
        self._raw_scans = {key: kept for key, kept in self._raw_scans.copy().items() if key[0] in files}

    def fingerprints(self, path: Path, layout: Layout | None) -> FingerprintSource:
        if not holds_simulations(path):
            return load_protocol(path)
        if is_model(path):
            from mrfviewer.mapping.models.file import load_model

            return load_model(path)
        if (key := (path, layout, *file_stamps(path))) not in self._dictionaries:
            try:
                self._dictionaries = {key: load_dictionary(path, layout)}
            except UnknownLayout as question:
                raise Unanswered(ImageFile(path=path), question) from question
        return self._dictionaries[key]

    def source(self, settings: FitSettings) -> FingerprintSource | None:
        """Before its edits."""
        if settings.fingerprints:
            return self.fingerprints(settings.fingerprints, settings.layout)
        return named_protocol(settings.sequence) if settings.sequence else None

    def basis(self, request: Request, source: FingerprintSource | None) -> np.ndarray | None:
        """The columns that the series has coefficients for. None for frames, or for a dictionary's whole basis."""
        file = request.exam.main
        if file.is_raw:
            return _basis(request.basis) if request.basis else None
        series = self.volume(file)
        if request.basis:
            basis = _basis(request.basis)
        elif (
            source
            and source.dictionary
            and source.dictionary.basis is not None
            and series.frame_count not in source.lengths
        ):
            basis = source.dictionary.basis
        else:
            return None
        if file.choices.coefficients:
            return basis[:, : series.frame_count]
        if not request.exam.is_pair and (question := coefficients_question(series, basis)):
            raise Unanswered(file, question)
        return basis if request.basis else None

    def state(self, request: Request) -> object:
        """It differs once any file that the request reads has changed."""
        source = self.source(request)
        return [file.stamps for file in request.images], file_stamps(request.basis), source and source.identity

    def case(self, request: Request, source: FingerprintSource | None = None) -> Case:
        """A `source` that is at hand takes the place of the request's own."""
        scans = request.exam.fingerprinted.images
        raw = [file for file in request.images if file.is_raw]
        if raw and set(raw) != set(scans):
            name = next((file for file in raw if file not in scans), raw[0]).path.name
            raise InputError(
                f"{name} is raw k-space, which only the series or both scans of a pair may be. "
                "`mrfviewer recon` makes images of it."
            )
        if raw and request.fingerprints:
            source = source or self.source(request)

        def read(file: ImageFile) -> Any:
            return self.raw_scan(file, request, source) if file in raw else self.volume(file)

        try:
            volumes = dict(zip(request.images, run(read, request.images), strict=True))
        except Unanswered as error:
            raise _about_its_own_scan(error, request.exam) from error.question
        series = volumes[request.exam.main].header if raw else volumes[request.exam.main]
        if not (raw or series.side_known or request.basis):
            check_not_kspace(series.name, series.frames[..., series.frame_count // 2])
        if not (source or request.fingerprints or request.exam.is_pair):
            source = header_protocol(series, request.sequence)
        source = source or self.source(request)
        return Case.of(
            request.exam.with_images(volumes[file] for file in request.exam.images),
            source=_with_edits(source, request.edits),
            mask=volumes[request.mask] if request.mask else None,
            reference_region=volumes[request.reference_region] if request.reference_region else None,
            basis=self.basis(request, source),
            given={name: volumes[file] for name, file in request.given.items()},
            **request.part(Options),
        )


@contextmanager
def _asking_about(file: ImageFile) -> Iterator[None]:
    try:
        yield
    except Question as question:
        raise Unanswered(file, question) from question


def _pictured(scan: RawScan) -> Volume:
    from mrfviewer.kspace.first_picture import first_picture

    return scan.volume(np.broadcast_to(first_picture(scan)[..., None], scan.header.data.shape))


def _about_its_own_scan(error: Unanswered, exam: Exam[ImageFile]) -> InputError:
    """The setting that a question names would change the scan after contrast instead."""
    asked = error.question
    for role, file in exam.further.items():
        if file == error.file and isinstance(asked, Question):
            return Unanswered(file, asked, asked.advice_for(role.setting(asked.field)))
    before = exam.is_pair and error.file == exam[Role.BEFORE_CONTRAST]
    if not (before and isinstance(asked, Question) and asked.field in ("series", "variable")):
        return error
    keys = ", ".join(row[0] for row in asked.rows)
    return InputError(asked.cause, Advice("Name the one before contrast with", pre_key=f"as one of: {keys}"))


def _with_edits(source: FingerprintSource | None, edits: dict[str, str]) -> FingerprintSource | None:
    if not edits:
        return source
    source = source or Gesfidse()
    changed = edited(source.protocol, edits) if source.protocol else None
    if source.adjustable:
        return changed
    if not (changed and source.protocol and changed.identity == source.protocol.identity):
        asked = ", ".join(f"{key} {text}" for key, text in edits.items())
        raise InputError(f"The {source.kind} was not made for {asked}, and its settings are fixed; give a protocol.")
    return source


def holds_simulations(path: Path) -> bool:
    """Whether a source of fingerprints is a dictionary or a model, and not a protocol."""
    return path.suffix.lower() in (".npz", ".mat")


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


def _basis(path: Path) -> np.ndarray:
    basis = np.squeeze(read_array(path, ("basis", "V", "U")))
    if basis.ndim != 2 or not np.isfinite(basis).all():
        raise InputError(f"{path.name} is not a basis: a matrix of finite numbers, frames × coefficients.")
    basis = basis if len(basis) >= basis.shape[1] else basis.T
    return basis.astype(np.complex64 if np.iscomplexobj(basis) else np.float32)

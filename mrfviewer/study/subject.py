"""One subject of a study: its fit, its files, and the ledger that lets a rerun pass over it."""

import shutil
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import nan
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from mrfviewer.core.atomic import atomic
from mrfviewer.core.caching import source_digest, value_digest
from mrfviewer.core.errors import Advice, Cancelled, InputError
from mrfviewer.core.flags import in_a_study
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.io.choices import Choices
from mrfviewer.io.images.formats import ending
from mrfviewer.io.images.sidecar import sidecar_of
from mrfviewer.io.volumes import file_stamps
from mrfviewer.mapping.exam import Role
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.options import Options
from mrfviewer.mapping.request import FitSettings, ImageFile, Request
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.statistics import Statistics, region_statistics, whole_statistics
from mrfviewer.results.layers import tissue_bounds
from mrfviewer.results.loading import load_maps
from mrfviewer.results.maps import Maps, save_results
from mrfviewer.study.failures import fit_to_write
from mrfviewer.study.outlines import region_files, regions_of
from mrfviewer.study.table import Subject, with_edits

_CODE = "core", "sequences", "inference", "spatial", "io", "results", "mapping"


@dataclass(frozen=True)
class Plan(FitSettings):
    """What all subjects' requests share. `reference` names the region to which each subject's others are compared.

    A `source` that is at hand takes the place of the file of `fingerprints`. Each region's share above the `levels`
    is measured.
    """

    output: Path
    source: FingerprintSource | None = None
    _: KW_ONLY
    choices: Choices = field(default_factory=Choices)
    reference: str | None = None
    levels: dict[str, float] = field(default_factory=dict)

    def request_for(self, subject: Subject) -> Request:
        edits = with_edits(self.edits, subject.own_edits)
        mask = ImageFile(path=subject.mask) if subject.mask else None
        return replace(Request(subject.exam(self.choices), mask, **self.part(FitSettings)), edits=edits)

    def reference_for(self, subject: Subject) -> str | None:
        return self.reference if subject.reference is None else subject.reference

    @property
    def settings(self) -> object:
        """All that it gives each request, to compare."""
        return self.part(FitSettings), self.choices

    def with_source_read(self) -> "Plan":
        return replace(self, source=self.source or Library().source(self))

    @cached_property
    def digest(self) -> str:
        """Of all here that the maps depend on, once the source is read."""
        protocol = self.source.protocol if self.source else None
        # A protocol's unset fields give way to the scan's, so being set is part of the value.
        source = self.source and self.source.identity, sorted(protocol.model_fields_set) if protocol else None
        return value_digest(source, self.part(Options), self.edits, self.choices, file_stamps(self.basis))


@dataclass(frozen=True)
class Soundness:
    """The figures that quality control compares among exams. `left_out` holds the further scans that were refused."""

    snr: float = nan
    motion_voxels: float = nan
    misfit: float = nan
    contrast_ppm: float = nan
    further_scans: tuple[str, ...] = ()
    left_out: dict[Role, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """`files` are the subject's maps. `input_bytes` is the size of its scans in memory, if they were read.

    `whole` describes all its fitted voxels, whatever regions it has.
    """

    subject: Subject
    status: Literal["fitted", "kept", "failed"]
    failure: InputError | None = None
    files: tuple[Path, ...] = ()
    statistics: tuple[Statistics, ...] = ()
    warnings: tuple[str, ...] = ()
    input_bytes: int = 0
    whole: tuple[Statistics, ...] = ()
    soundness: Soundness = field(default_factory=Soundness)
    fit_digest: str = ""

    @property
    def error(self) -> str:
        return self.failure.worded(in_a_study) if self.failure else ""


class _Ledger(BaseModel):
    """Digests of what the maps and the statistics were made from, and the size of each file written."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    format_version: Literal[1] = 1
    fit: str = ""
    files: dict[str, int] = {}
    warnings: tuple[str, ...] = ()
    regions: str = ""
    statistics: tuple[Statistics, ...] = ()
    whole: tuple[Statistics, ...] = ()
    soundness: Soundness = Soundness()


def process(subject: Subject, plan: Plan, progress: Progress = silent) -> Outcome:
    """Do what is missing or out of date. Whatever goes wrong is an outcome; only `Cancelled` is raised."""
    try:
        return _process(subject, plan, progress)
    except Cancelled:
        raise
    except Exception as error:
        return Outcome(subject, "failed", fit_to_write(error, subject))


def is_fitted(subject: Subject, plan: Plan) -> bool:
    """Whether its maps are there, and up to date."""
    try:
        return _holds(_ledger(subject, plan.output), subject, plan)
    except (InputError, OSError):
        return False


def remove_maps(subject: Subject, output: Path) -> None:
    """Those that a batch wrote, and no other file."""
    folder = subject.folder(output)
    with suppress(OSError):
        for name in _ledger(subject, output).files:
            (folder / Path(name).name).unlink(missing_ok=True)
        _ledger_file(subject, output).unlink()
        for emptied in (folder, *folder.parents)[: len(subject.entities) + 1]:
            emptied.rmdir()


def named_for(maps: Maps, subject: Subject) -> Maps:
    """By subject and day. A private exam's record does not name its files either."""
    record = maps.record
    if subject.private:
        record = record.changed(source=subject.prefix, pre_contrast=record.pre_contrast and f"{subject.prefix}_pre")
    return replace(maps, reference=replace(maps.reference, name=subject.prefix), record=record)


def _process(subject: Subject, plan: Plan, progress: Progress) -> Outcome:
    if subject.problem:
        raise InputError(subject.problem)
    folder = subject.folder(plan.output)
    path = _ledger_file(subject, plan.output)
    ledger = _ledger(subject, plan.output)
    # Taken before any file is read, so that one that changes meanwhile is read again next time.
    regions = value_digest(_regions_digest(subject, plan), plan.levels)
    maps = None
    size = 0
    if not _holds(ledger, subject, plan):
        fit = _fit_digest(subject, plan)
        maps, size, left_out = _fitted_with_what_serves(subject, plan, progress)
        path.unlink(missing_ok=True)
        ledger = _Ledger(fit=fit, files=_saved(maps, subject, folder), warnings=tuple(maps.warnings))
        ledger.soundness = _soundness(maps, left_out)
    files = tuple(folder / name for name in ledger.files if ending(name))
    if ledger.regions != regions:
        # The ledger is written even if the regions are faulty, so that mending them costs no second fit.
        try:
            ledger.statistics, ledger.whole = _statistics(maps or load_maps(list(files)), subject, plan)
            ledger.regions = regions
        finally:
            with atomic(path) as target:
                target.write_text(ledger.model_dump_json(), "utf-8")
    status: Literal["fitted", "kept"] = "fitted" if maps else "kept"
    whole = ledger.whole or ledger.statistics
    return Outcome(
        subject, status, None, files, ledger.statistics, ledger.warnings, size, whole, ledger.soundness, ledger.fit
    )


def _ledger_file(subject: Subject, output: Path) -> Path:
    return subject.folder(output) / f"{subject.prefix}_record.json"


def _ledger(subject: Subject, output: Path) -> _Ledger:
    with suppress(OSError, ValidationError):
        return _Ledger.model_validate_json(_ledger_file(subject, output).read_bytes())
    return _Ledger()


def _holds(ledger: _Ledger, subject: Subject, plan: Plan) -> bool:
    present = {file.name: file.stat().st_size for file in subject.folder(plan.output).glob(f"{subject.prefix}_*")}
    return bool(ledger.fit) and ledger.files.items() <= present.items() and ledger.fit == _fit_digest(subject, plan)


def _fit_digest(subject: Subject, plan: Plan) -> str:
    stamps = {name: file_stamps(file) for name, file in subject.files.items() if name not in ("regions", "anatomy")}
    row = subject.settings, subject.edits, subject.series_key, subject.pre_key, stamps
    regions = _regions_digest(subject, plan) if plan.reference_bvf else None
    return value_digest(source_digest(*_CODE), plan.digest, row, regions)


def _regions_digest(subject: Subject, plan: Plan) -> str:
    stamps = [file_stamps(each) for each in region_files(subject)]
    return value_digest(source_digest("regions"), plan.reference_for(subject), list(subject.outlines), stamps)


def _fitted_with_what_serves(subject: Subject, plan: Plan, progress: Progress) -> tuple[Maps, int, dict[Role, str]]:
    """The maps, the scans' size in bytes, and why any further scan that was only guessed is left out."""
    from mrfviewer.mapping.fitting.fit import Fit

    library = Library()
    guessed = [role for role in subject.further if role in subject.guessed]
    refusal = None
    for dropped in (each for count in range(len(guessed) + 1) for each in combinations(guessed, count)):
        kept = {role: file for role, file in subject.further.items() if role not in dropped}
        try:
            case = library.case(plan.request_for(replace(subject, further=kept)), plan.source)
            if plan.reference_bvf:
                case = replace(case, reference_region=_reference_mask(subject, plan, case.exam.main))
            maps = Fit(case, progress).finish(progress)
        except InputError as error:
            refusal = refusal or error
            last_refusal = error
            continue
        size = sum(volume.data.nbytes for volume in case.exam.images)
        return maps, size, dict.fromkeys(dropped, fit_to_write(refusal, subject).cause) if refusal else {}
    raise last_refusal


def _saved(maps: Maps, subject: Subject, folder: Path) -> dict[str, int]:
    """The size of each file written. What a killed process had begun to write is removed."""
    for abandoned in folder.glob(".writing-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    images = save_results([named_for(maps, subject)], folder, owned=True)
    return {file.name: file.stat().st_size for image in images for file in (image, sidecar_of(image))}


def _soundness(maps: Maps, left_out: dict[Role, str]) -> Soundness:
    record = maps.record
    misfits = maps.misfit[np.isfinite(maps.misfit)]
    # A turn moves the edge of the tissue by its angle times the tissue's radius.
    radius_voxels = np.ptp(tissue_bounds(maps.misfit), axis=0).max() / 2
    turned = np.radians(np.linalg.norm(record.rotation_degrees or 0)) * radius_voxels
    return Soundness(
        snr=record.snr or nan,
        motion_voxels=float(np.linalg.norm(record.shift_voxels or 0) + turned) if record.pre_contrast else nan,
        misfit=float(np.median(misfits)) if misfits.size else nan,
        contrast_ppm=getattr(record.protocol, "contrast_ppm", nan),
        further_scans=record.further_scans,
        left_out=left_out,
    )


def _statistics(maps: Maps, subject: Subject, plan: Plan) -> tuple[tuple[Statistics, ...], tuple[Statistics, ...]]:
    """Of its regions, and of all its tissue. Without regions, the first are of all its tissue, and the second empty."""
    whole = tuple(whole_statistics(maps, levels=plan.levels))
    if not (regions := regions_of(subject, maps.reference)):
        return whole, ()
    return tuple(region_statistics(maps, regions, _reference_label(regions, subject, plan), plan.levels)), whole


def _reference_mask(subject: Subject, plan: Plan, onto: Volume) -> Volume:
    regions = regions_of(subject, onto)
    if not (regions and (label := _reference_label(regions, subject, plan))):
        raise InputError("A reference BVf needs the row's regions.", Advice("Name one of them with", "reference"))
    return Volume((regions.labels == label).view(np.uint8), onto.affine, "The reference region")


def _reference_label(regions: Regions, subject: Subject, plan: Plan) -> int | None:
    if not (reference := plan.reference_for(subject)):
        return None
    if label := regions.label_of(reference):
        return label
    owner = subject.regions.name if subject.regions else "The exam"
    raise InputError(f"{owner} has no region {reference!r} to refer to; it has {', '.join(regions.names.values())}.")

"""Reading two days' saved maps, and writing their change."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfviewer import __version__
from mrfviewer.core.atomic import staged
from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.io.images import nifti
from mrfviewer.io.images.formats import ending
from mrfviewer.io.images.sidecar import sidecar_of
from mrfviewer.results.files import map_name
from mrfviewer.results.loading import companions, identify, load_results
from mrfviewer.results.maps import Maps
from mrfviewer.results.record import Record, read_record
from mrfviewer.study.change.maps import Change
from mrfviewer.study.change.regional import write_changes

_CHANGE = "change"
_RISE = "pincrease"
_LONGEST_NAME = 90


def results_at(path: Path) -> list[Maps]:
    """Those in a folder that `fit` wrote, or in a batch's folder of one exam; or one map, with its uncertainty."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder.")
    files = [*path.glob("*"), *path.glob("anat/*")] if path.is_dir() else [path, *companions(path)]
    images = {each for each in files if ending(each.name) and not _is_change(each)}
    if not (results := load_results(images)):
        raise InputError(f"{path} holds no maps. Give a folder that `fit` wrote, or a map named like x_BVfmap.nii.gz.")
    # A folder of scans may also hold other tools' maps.
    return [each for each in results if each.record.generated_by] or results


def matched(earlier: Sequence[Maps], later: Sequence[Maps]) -> list[tuple[Maps, Maps]]:
    """The results of two days in pairs that have the most maps in common."""

    def likeness(first: Maps, second: Maps) -> float:
        one, other = set(first.parameters), set(second.parameters)
        return len(one & other) / max(len(one | other), 1)

    table = np.array([[likeness(first, second) for second in later] for first in earlier])
    best = (table > 0) & (table == table.max(axis=0)) & (table == table.max(axis=1, keepdims=True))
    if not best.any():
        raise InputError("The two days have no map in common, in one unit.")
    if max(best.sum(axis=0).max(), best.sum(axis=1).max()) > 1:
        raise InputError("A folder holds the maps of several like scans. Name one map of each day in its place.")
    return [(earlier[first], later[second]) for first, second in np.argwhere(best)]


def save_changes(changes: Sequence[Change], folder: Path) -> list[Path]:
    """Of one pair of days, in place of their earlier comparison. That of other scans of the same names is refused."""
    pairing = changes[0].pairing
    days = pairing.earlier.maps, pairing.later.maps
    prefix = "_to_".join(dict.fromkeys(_scan_name(each)[:_LONGEST_NAME] for each in days))
    scans = value_digest([each.record.source_digests[-1:] or each.reference.content_digest for each in days])
    stored = [each for each in folder.glob(f"{glob.escape(prefix)}_desc-*map.nii.gz") if _is_change(each)]
    if any(read_record(each).source_digests != (scans,) for each in stored):
        raise InputError(
            f"{folder} already holds the change between other scans of these names. Choose another folder."
        )
    parameters = [each.parameter for each in changes]
    names = [f"{prefix}_change.csv"]
    with staged(folder, [file for image in stored for file in (image, sidecar_of(image))]) as staging:
        write_changes(staging / names[0], changes)
        for index, found in enumerate(changes):
            about = _sidecar(found, scans)
            name = found.parameter.name
            unit, factor = found.parameter.stored_as
            maps = (
                (_CHANGE, found.difference() * np.float32(factor), unit, f"{name} change", "Later less earlier"),
                (_RISE, found.probability_of_rise, "1", f"P({name} rose)", "The probability of a rise"),
            )
            for layer, values, units, title, description in maps:
                names.append(map_name(prefix, parameters, index, layer))
                image = replace(days[0].reference, data=values, echo_times_ms=None, settings={})
                fields = {"Units": units, "Parameter": title, "Description": description}
                nifti.write(staging / names[-1], image, fields | about)
    return [folder / name for name in names]


def _sidecar(found: Change, scans: str) -> dict[str, object]:
    alignment = found.pairing.alignment
    doubts = (Note(text, "wrong pair") for text in found.warnings())
    notes = (Note(alignment.description), Note(found.shift_line()), *doubts)
    record = Record(generated_by=f"mrfviewer {__version__}", source_digests=(scans,), notes=notes)
    shift = found.shift
    factor = 1 if shift.relative else found.parameter.stored_as[1]
    return record.sidecar() | {
        "EarlierToLater": alignment.to_moved.tolist(),
        "ShiftKind": "factor" if shift.relative else "difference",
        "Shift": shift.value * factor,
        "ShiftInterval": [shift.low * factor, shift.high * factor] if shift.sd >= 0 else None,
        "ShiftTakenOut": not found.raw,
    }


def _scan_name(maps: Maps) -> str:
    """A result that was read from files goes by the name of one of them."""
    identity = identify(Path(maps.reference.name))
    return identity[0] if identity else maps.prefix


def _is_change(path: Path) -> bool:
    return any(f"_desc-{layer}_" in path.name for layer in (_CHANGE, _RISE))

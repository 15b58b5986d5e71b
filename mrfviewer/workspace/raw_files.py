"""Which of some dropped files say where a raw scan's samples lie."""

from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.io.choices import Choices
from mrfviewer.io.images.names import words_in
from mrfviewer.io.raw_formats import HDF5_SUFFIXES, RAW_ARRAY_SUFFIXES
from mrfviewer.mapping.library import Library, Unanswered
from mrfviewer.mapping.request import Request

_WORDS = {"trajectory": {"traj", "trajectory", "ktraj"}, "lines": {"lines"}}


def sampling_files(paths: list[Path]) -> dict[Path, str]:
    """Pulseq files, and those named as a trajectory or as lines, each with the field of `Choices` that takes it."""
    found = {path: field for path in paths if (field := _field_of(path))}
    if len({path.with_suffix("") for path in found}) > 1:
        raise InputError(f"{' and '.join(path.name for path in found)} each say what was sampled; open one of them.")
    if any(_may_be_kspace(path) for path in paths if path not in found):
        return found
    if alone := [path for path in found if not _may_be_kspace(path)]:
        raise InputError(f"{alone[0].name} says where a scan's samples lie; open it together with the raw file.")
    return {}


def _field_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".seq":
        return "trajectory"
    if suffix in HDF5_SUFFIXES or not (suffix == ".csv" or _may_be_kspace(path)):
        return None
    return next((field for field, words in _WORDS.items() if words & words_in(path.stem)), None)


def with_sampling(path: Path, choices: Choices, sampling: dict[Path, str]) -> Choices:
    given = {field: file.with_suffix(".cfl") if file.suffix == ".hdr" else file for file, field in sampling.items()}
    return choices.changed(**given) if _may_be_kspace(path) else choices


def ask_about_frames(request: Request, library: Library) -> None:
    """Raise any question that the protocol brings up. Other faults are left to the fit, so that the scan is shown."""
    try:
        library.raw_scan(request.exam.main, request)
    except Unanswered:
        raise
    except InputError:
        pass


def _may_be_kspace(path: Path) -> bool:
    is_analyze = path.suffix.lower() == ".hdr" and not path.with_suffix(".cfl").exists()
    return path.suffix.lower() in (*HDF5_SUFFIXES, *RAW_ARRAY_SUFFIXES) and not is_analyze

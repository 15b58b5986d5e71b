"""Which module reads a file."""

from pathlib import Path

# Each ending's module of this package, which has a `read(path, choices) -> Volume`.
FORMATS = {
    **dict.fromkeys((".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img"), "echo_files"),
    **dict.fromkeys((".mat", ".npy", ".npz", ".h5", ".hdf5", ".mrd", ".cfl"), "bare_arrays"),
    **dict.fromkeys((".dcm", ".ima"), "dicom"),
}
BRUKER_FILES = ("2dseq", "visu_pars", "acqp", "method", "reco")


def ending(name: str) -> str:
    """The image format's ending of a file name, or nothing."""
    return next((each for each in FORMATS if name.lower().endswith(each)), "")


def stem(name: str) -> str:
    return name[: len(name) - len(ending(name))]


def format_of(path: Path) -> str | None:
    """The module of this package that reads a file or a folder, if one does."""
    if path.is_dir() or path.name in BRUKER_FILES:
        return "folders"
    if ending(path.name) == ".hdr" and path.with_suffix(".cfl").exists():
        return "bare_arrays"
    if ending(path.name):
        return FORMATS[ending(path.name)]
    return "dicom" if _is_dicom(path) else None


def _is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False

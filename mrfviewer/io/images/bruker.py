"""Bruker ParaVision's reconstructed images (`2dseq`), through brukerapi."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from brukerapi.dataset import LOAD_STAGES, Dataset

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size
from mrfviewer.core.volume import LPS_TO_RAS, Identity, Volume
from mrfviewer.io.choices import Choices, pick
from mrfviewer.io.images.identity import read_identity
from mrfviewer.io.images.listing import Listed
from mrfviewer.io.images.sidecar import field_from_frequency

_KIND = "a ParaVision image"
_PARAMETER_FOR_KEYWORD = {
    "PatientID": "VisuSubjectId",
    "PatientName": "VisuSubjectName",
    "StudyInstanceUID": "VisuStudyUid",
    "AcquisitionDateTime": "VisuAcqDate",
    "StudyDate": "VisuStudyDate",
}
_SEQUENCE_PARAMETERS = "VisuAcqSequenceName", "VisuAcquisitionProtocol", "VisuAcqEchoSequenceType"


def list_series(images: Sequence[Path]) -> list[Listed]:
    """A row for each `<scan>/pdata/<reconstruction>/2dseq`. Reconstructions after the first are keyed "scan.2"."""
    rows = []
    for image in images:
        reconstruction = image.absolute().parent
        scan = reconstruction.parent.parent if reconstruction.parent.name == "pdata" else reconstruction
        key = scan.name if reconstruction.name in ("1", scan.name) else f"{scan.name}.{reconstruction.name}"
        description, shape = "", ()
        identity = Identity()
        # A damaged scan keeps its row, so that choosing it tells what is wrong.
        with suppress(InputError), reading(image, _KIND):
            header = Dataset(image, load=LOAD_STAGES["properties"])
            description = str(_values(header, "VisuAcquisitionProtocol", [""])[0]).strip("<>")
            identity = read_identity(partial(_text, header))
            shape = _arranged(np.broadcast_to(np.float32(0), header.shape_final), header).shape
        rows.append(Listed(key, description, shape, "bruker", (image,), str(scan.parent), identity=identity))
    return sorted(rows, key=lambda row: (row.study, len(row.key.partition(".")[0]), row.key))


def read_listed(row: Listed, choices: Choices) -> Volume:
    image = row.files[0]
    with reading(image, f"{_KIND} (scan {row.key})"):
        header = Dataset(image, load=LOAD_STAGES["properties"])
        check_size(f"Scan {row.key}", header.shape_final)
        if list(_values(header, "VisuCoreDimDesc", [])) not in (["spatial"] * 2, ["spatial"] * 3):
            raise InputError(f"Scan {row.key} holds spectra or profiles, not images.")
        # Slice packages lie at angles to each other, so each is a volume of its own.
        packages = header.slice_packages_index()
        options = {f"{row.key}:{index}": (f"{count} slice(s)",) for index, (_, count) in enumerate(packages, 1)}
        key = pick("series", choices.series, f"Scan {row.key}", ("Slice package",), options)
        package = list(options).index(key)
        dataset = Dataset(image)
        data, name = _arranged(dataset.data, dataset), f"scan-{row.key}"
        if len(packages) > 1:
            first, count = packages[package]
            data, name = data[:, :, first : first + count], f"{name}-{package + 1}"
        times = _values(dataset, "VisuAcqEchoTime", []).astype(float)
        megahertz = _values(dataset, "VisuAcqImagingFrequency", [0])[0]
        return Volume(
            np.asfortranarray(data, np.complex64 if np.iscomplexobj(data) else np.float32),
            LPS_TO_RAS @ dataset.affine_of_package(package),
            name,
            times if times.any() else None,
            {"field_T": field_from_frequency(megahertz)} if megahertz else {},
            identity=read_identity(partial(_text, dataset)),
            sequence_names=tuple(filter(None, (_words(dataset, name) for name in _SEQUENCE_PARAMETERS))),
            b_values=_b_values(dataset),
        )


def _b_values(dataset: Dataset) -> np.ndarray | None:
    """The traces of the b-matrices. The results of the scanner's own fit keep those of their series, and get none."""
    matrices = _values(dataset, "VisuAcqDiffusionBMatrix", []).astype(float).reshape(-1, 3, 3)
    if not len(matrices) or {"FG_ISA", "FG_DTI"} & set(_kinds(dataset)):
        return None
    return np.trace(matrices, axis1=1, axis2=2)


def _kinds(dataset: Dataset) -> list[str]:
    """What each axis of the data counts."""
    return [str(kind).strip("<>") for kind in dataset.dim_type]


def _text(dataset: Dataset, keyword: str) -> str:
    """ParaVision's counterpart of a DICOM keyword's value."""
    if keyword not in _PARAMETER_FOR_KEYWORD:
        return ""
    return _words(dataset, _PARAMETER_FOR_KEYWORD[keyword])


def _words(dataset: Dataset, name: str) -> str:
    return " ".join(map(str, _values(dataset, name, []))).strip("<>")


def _values(dataset: Dataset, name: str, default: list[Any]) -> np.ndarray:
    return np.ravel(dataset[name].value if name in dataset else default)


def _arranged(data: np.ndarray, dataset: Dataset) -> np.ndarray:
    """As (x, y, z), followed by the other frame groups that have more than one frame."""
    kinds = _kinds(dataset)
    if len(kinds) > data.ndim and "FG_COMPLEX" in kinds:
        kinds.remove("FG_COMPLEX")
    if kinds.count("spatial") == 2:
        data = np.moveaxis(data, kinds.index("FG_SLICE"), 2) if "FG_SLICE" in kinds else data[:, :, None]
    return data.squeeze(tuple(axis for axis in range(3, data.ndim) if data.shape[axis] == 1))

"""What sorting needs from the header of a DICOM image."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.errors import InvalidDicomError
from pydicom.uid import EnhancedMRImageStorage, MRImageStorage

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.volume import Identity
from mrfviewer.io.images.identity import KEYWORDS, read_identity

# Each setting's keywords, in classic and in enhanced images.
_TIMING = {
    "inversion_ms": ("InversionTime", "InversionTimes"),
    "te_ms": ("EchoTime", "EffectiveEchoTime"),
    "tr_ms": ("RepetitionTime",),
    "flip_deg": ("FlipAngle",),
}
_GEOMETRY = "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"
_SETUP = "FrameOfReferenceUID", "ScanningSequence", "EchoPulseSequence", "MRAcquisitionType"
_COUNTERS = "AcquisitionDate", "AcquisitionTime", "TemporalPositionIdentifier", "AcquisitionNumber"
_GROUPS = "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"
# GE's analogue and digital receiver gains, which a new prescan changes and no rescale slope undoes.
_GE_GAINS = 0x00191095, 0x00191096
_TAGS: list[Any] = [
    *("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "ProtocolName", "SOPInstanceUID", "ImageType"),
    *("Rows", "Columns", "NumberOfFrames", "InstanceNumber", "EchoNumbers", "Manufacturer"),
    *(keyword for keywords in _TIMING.values() for keyword in keywords),
    *(*KEYWORDS, *_GEOMETRY, *_SETUP, *_COUNTERS, *_GROUPS, *_GE_GAINS),
]


class Header(NamedTuple):
    """An enhanced image is described by its first frame. `moment` sorts images in the order acquired."""

    file: Path
    study: str
    series: str
    instance: str
    number: int
    description: str
    kinds: tuple[str, ...]
    echo: str
    shape: tuple[int, int, int]
    identity: Identity
    timing: dict[str, float]
    geometry: tuple[float, ...]
    setup: tuple[str, ...]
    gains: tuple[str, ...]
    moment: tuple[float, ...]
    instance_number: float
    echo_number: float


def read_header(file: Path) -> Header:
    # pydicom warns of each value that bends the standard, as scanners' values often do.
    with reading(file, "a DICOM image"), warnings.catch_warnings(action="ignore"):
        tags = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=_TAGS, force=True)
        if "Rows" not in tags or "SeriesInstanceUID" not in tags:
            raise ValueError("it is cut short, or holds no image")
        places = [tags, *_functional_groups(tags)]
        is_ge = str(tags.get("Manufacturer", "")).startswith("GE")
        return Header(
            file,
            str(tags.get("StudyInstanceUID", "")),
            str(tags.SeriesInstanceUID),
            str(tags.get("SOPInstanceUID") or file),
            int(tags.get("SeriesNumber") or 0),
            str(tags.get("SeriesDescription") or tags.get("ProtocolName") or ""),
            tuple(tags.get("ImageType") or ()),
            str(tags.get("EchoTime", "")),
            (int(tags.Columns), int(tags.Rows), int(tags.get("NumberOfFrames") or 1)),
            identity=read_identity(lambda keyword: str(tags.get(keyword) or "")),
            timing={key: found[0] for key, keywords in _TIMING.items() if (found := _numbers(places, *keywords))},
            geometry=tuple(round(number, 2) for keyword in _GEOMETRY for number in _numbers(places, keyword)),
            setup=tuple(str(tags.get(keyword, "")) for keyword in _SETUP),
            gains=tuple(str(tags[tag].value) for tag in _GE_GAINS if is_ge and tag in tags),
            moment=tuple(_counter(tags, keyword) for keyword in _COUNTERS),
            instance_number=_counter(tags, "InstanceNumber"),
            echo_number=_counter(tags, "EchoNumbers"),
        )


def is_damaged_image(file: Path, series: str) -> bool:
    """Whether it may be what is left of an image of this series. Reports, indexes and other files are not."""
    with suppress(InputError):
        read_header(file)
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            tags = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"])
            kind = tags.file_meta.get("MediaStorageSOPClassUID") or ""
            is_image = any(each.startswith(kind) for each in (MRImageStorage, EnhancedMRImageStorage))
            return is_image and series.startswith(tags.get("SeriesInstanceUID") or "")
    except InvalidDicomError:
        return file.suffix.lower() in (".dcm", ".ima") or not file.stat().st_size
    except Exception:  # pydicom raises many kinds on a broken header.
        return True


def _functional_groups(tags: pydicom.Dataset) -> list[pydicom.Dataset]:
    """Where an enhanced image keeps the settings of its first frame."""
    groups = [tags[keyword][0] for keyword in _GROUPS if tags.get(keyword)]
    return [each[0] for group in groups for each in group if each.VR == "SQ" and each.value and not each.is_private]


def _numbers(places: list[pydicom.Dataset], *keywords: str) -> list[float]:
    """The first that are stated. A malformed value must not keep an image from opening."""
    for place in places:
        for keyword in keywords:
            with suppress(TypeError, ValueError):
                numbers = np.array(place.get(keyword), float).ravel()
                if numbers.size and np.isfinite(numbers).all():
                    return numbers.tolist()
    return []


def _counter(tags: pydicom.Dataset, keyword: str) -> float:
    return next(iter(_numbers([tags], keyword)), 0.0)

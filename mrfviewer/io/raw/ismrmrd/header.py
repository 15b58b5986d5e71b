"""The XML header. Nothing readable about the subject is kept."""

from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np

from mrfviewer.io.images.identity import read_identity
from mrfviewer.io.images.sidecar import field_from_frequency
from mrfviewer.io.raw.arms import Plane
from mrfviewer.io.raw.readouts import Depth, matrix_for

# No coil has a field of view this small in millimetres, so it was written in metres.
_SMALLEST_FOV_MM = 2.0
SIMULATOR = "mrfviewer"
_SIMULATORS = (SIMULATOR, "komamri", "jemris", "mrzero")
_IDENTITY = {
    "PatientID": "subjectInformation/patientID",
    "PatientName": "subjectInformation/patientName",
    "StudyInstanceUID": "studyInformation/studyInstanceUID",
    "SeriesDate": "measurementInformation/seriesDate",
    "SeriesTime": "measurementInformation/seriesTime",
    "StudyDate": "studyInformation/studyDate",
}
_TIMING = {"te_ms": "TE", "tr_ms": "TR", "flip_deg": "flipAngle_deg", "inversion_ms": "TI"}


def _texts(element: ElementTree.Element, path: str) -> list[str]:
    found = element.findall("/".join("{*}" + tag for tag in path.split("/")))
    return [text for each in found if (text := (each.text or "").strip())]


def _text(element: ElementTree.Element, path: str) -> str:
    return next(iter(_texts(element, path)), "")


def _number(element: ElementTree.Element, path: str) -> float:
    """Zero if it is missing."""
    value = float(_text(element, path) or 0)
    if not 0 <= value < np.inf:
        raise ValueError(f"its header gives {path} as {value}.")
    return value


@dataclass(frozen=True, eq=False)
class Space:
    """A matrix and its field of view, along readout, phase and slice. What the header lacks is zero."""

    matrix: np.ndarray
    fov_mm: np.ndarray

    @classmethod
    def of(cls, encoding: ElementTree.Element, tag: str) -> "Space":
        matrix, fov = (
            np.array([_number(encoding, f"{tag}/{measure}/{axis}") for axis in "xyz"])
            for measure in ("matrixSize", "fieldOfView_mm")
        )
        if fov[0] < _SMALLEST_FOV_MM:
            fov[:2] *= 1000
            fov[2] *= 1000 if fov[2] < 0.5 else 1
        return cls(matrix.astype(int), fov)


class Encoding:
    """One way in which k-space is sampled. A file may hold several."""

    def __init__(self, element: ElementTree.Element) -> None:
        self._element = element
        self.trajectory = _text(element, "trajectory").lower() or "cartesian"
        self.calibration_mode = _text(element, "parallelImaging/calibrationMode").lower()
        self.encoded = Space.of(element, "encodedSpace")
        wanted = Space.of(element, "reconSpace")
        self.wanted = wanted if wanted.matrix[:2].all() else self.encoded
        self.is_multiband = _number(element, "parallelImaging/multiband/multiband_factor") > 1

    def listed(self, counter: str) -> int:
        """How many values of a counter the header promises; zero if it does not say."""
        limits = f"encodingLimits/{counter}"
        if not _text(self._element, f"{limits}/maximum"):
            return 0
        return int(_number(self._element, f"{limits}/maximum") - _number(self._element, f"{limits}/minimum")) + 1

    def signed(self, steps: np.ndarray, axis: int) -> np.ndarray:
        """The counters of phase encoding (axis 1) or of the partitions (axis 2), with zero at the centre of k-space."""
        centre = int(_number(self._element, f"encodingLimits/kspace_encoding_step_{axis}/center"))
        # Writers that do not fill the centre in leave it at zero.
        return steps - (centre or max(self.encoded.matrix[axis], steps.max() + 1) // 2)

    def in_view(self, axis: int, size: int) -> int:
        """How many of `size` pixels across the encoded field lie in the prescribed one."""
        for measure in ("fov_mm", "matrix"):
            wanted, encoded = (getattr(space, measure)[axis] for space in (self.wanted, self.encoded))
            if wanted > 0 and encoded > 0:
                return int(np.clip(round(size * wanted / encoded), 1, size))
        return size

    def depth(self, partitions: np.ndarray) -> Depth:
        if not np.ptp(partitions):
            return Depth()
        count = matrix_for(partitions, self.encoded.matrix[2])
        kept = self.in_view(2, count)
        # No slab is oversampled more than twice; such a header gives the thickness of one slice.
        return Depth(count, kept if 2 * kept >= count and self.encoded.matrix[2] > 1 else count)

    def plane(self) -> Plane:
        """For a trajectory. Converters may put the number of points and arms in the encoded matrix."""
        wanted, encoded = self.wanted, self.encoded
        if not wanted.matrix[:2].all():
            return Plane()
        matrix = wanted.matrix[:2]
        if not (wanted.fov_mm[:2].all() and encoded.fov_mm[:2].all()):
            return Plane(tuple(matrix.tolist()), tuple(wanted.fov_mm[:2]) if wanted.fov_mm[:2].all() else None)
        pixels = encoded.matrix[:2] * wanted.fov_mm[:2] / encoded.fov_mm[:2]
        finer = pixels / matrix
        if not (np.isclose(finer[0], finer[1], rtol=0.02) and 0.25 <= finer[0] <= 1.5):
            pixels = matrix
        elif abs(finer[0] - 1) > 0.05:
            matrix = pixels.round().astype(int)
        oversampling = float(encoded.fov_mm[0] / wanted.fov_mm[0])
        return Plane(tuple(matrix.tolist()), tuple(wanted.fov_mm[:2]), tuple(pixels), oversampling)


class Header:
    def __init__(self, xml: bytes | str) -> None:
        text = xml.encode() if isinstance(xml, str) else bytes(xml)
        # Scanners write names in Latin-1 whatever the header declares.
        self._root = ElementTree.fromstring(text.decode("utf-8-sig", "replace").strip("\0 \n\r\t"))
        self.encodings = [Encoding(each) for each in self._root.findall("{*}encoding")]
        if not self.encodings:
            raise ValueError("its header describes no encoding.")
        lists = {key: _texts(self._root, f"sequenceParameters/{tag}") for key, tag in _TIMING.items()}
        self.timing = {key: np.array(texts, float) for key, texts in lists.items()}
        self._settings = self._stated_settings()

    def _stated_settings(self) -> dict[str, float]:
        settings = {}
        # The frequency is measured, while the field strength is nominal.
        measured = field_from_frequency(_number(self._root, "experimentalConditions/H1resonanceFrequency_Hz") / 1e6)
        if tesla := measured or _number(self._root, "acquisitionSystemInformation/systemFieldStrength_T"):
            settings["field_T"] = tesla
        for parameter in self._root.iterfind("{*}userParameters/{*}userParameterDouble"):
            if _text(parameter, "name") == "spin_echo_ms":
                settings["spin_echo_ms"] = _number(parameter, "value")
        return settings

    def volume_fields(self, file_name: str, frame_count: int) -> dict[str, Any]:
        """A single TE, TR or flip is often the console's placeholder, so only lists for every frame are taken."""
        timing = {key: values for key, values in self.timing.items() if len(values) == frame_count}
        echoes = timing.get("te_ms")
        vendor = _text(self._root, "acquisitionSystemInformation/systemVendor").lower()
        return {
            "echo_times_ms": echoes if echoes is not None and (np.diff(echoes, prepend=0) > 0).all() else None,
            "timing": timing,
            "settings": self._settings,
            "simulated": vendor.startswith(_SIMULATORS),
            "identity": read_identity(lambda key: _text(self._root, _IDENTITY.get(key, "none")), file_name),
        }

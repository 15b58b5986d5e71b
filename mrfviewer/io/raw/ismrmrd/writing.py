"""A simulated scan along a trajectory, as an ISMRMRD file."""

from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from mrfviewer.core.units import GAMMA_RAD_PER_S_T
from mrfviewer.core.volume import LPS_TO_RAS
from mrfviewer.io.raw.ismrmrd.header import SIMULATOR
from mrfviewer.io.raw.ismrmrd.records import FLAGS
from mrfviewer.kspace.raw_scan import RawScan

_USUAL_FIELD_T = 3.0


def write_ismrmrd(path: Path, scan: RawScan, dwell_us: float) -> None:
    """Its frames are counted by contrast, and its trajectory is in cycles per pixel."""
    from ismrmrd.hdf5 import acquisition_dtype

    parts = [_slice_records(scan, index, acquisition_dtype) for index in range(scan.grid[2])]
    if scan.noise is not None:
        parts.insert(0, _records(scan.noise[None], acquisition_dtype))
        parts[0]["head"]["flags"] = 1 << (FLAGS["noise"] - 1)
    records = np.concatenate(parts)
    records["head"]["sample_time_us"] = dwell_us
    records["head"]["scan_counter"] = np.arange(len(records))
    with h5py.File(path, "w") as file:
        file.create_dataset("dataset/xml", data=[_header(scan)], dtype=h5py.string_dtype("ascii"))
        file.create_dataset("dataset/data", data=records, maxshape=(None,))


def _records(samples: np.ndarray, dtype: np.dtype) -> np.ndarray:
    records = np.zeros(len(samples), dtype)
    heads = records["head"]
    heads["version"] = 1
    heads["available_channels"] = heads["active_channels"] = samples.shape[1]
    heads["number_of_samples"] = samples.shape[2]
    for record, readout in zip(records, np.ascontiguousarray(samples, np.complex64), strict=True):
        record["data"] = readout.view(np.float32).ravel()
        record["traj"] = np.empty(0, np.float32)
    return records


def _slice_records(scan: RawScan, index: int, dtype: np.dtype) -> np.ndarray:
    raw = scan.read_slice(index)
    assert raw.trajectories is not None and raw.arms is not None
    records = _records(raw.samples, dtype)
    for record, arm in zip(records, raw.arms, strict=True):
        record["traj"] = (raw.trajectories[arm] / scan.grid[:2]).astype(np.float32).ravel()
    heads = records["head"]
    heads["trajectory_dimensions"] = 2
    heads["idx"]["slice"] = index
    heads["idx"]["contrast"] = raw.frames
    heads["idx"]["kspace_encode_step_1"] = raw.arms
    affine = LPS_TO_RAS @ scan.affine
    heads["position"] = affine[:3] @ [scan.grid[0] // 2, scan.grid[1] // 2, index, 1]
    for axis, name in enumerate(("read_dir", "phase_dir", "slice_dir")):
        heads[name] = affine[:3, axis] / scan.header.spacing_mm[axis]
    return records


def _header(scan: RawScan) -> bytes:
    matrix = (*scan.grid[:2], 1)
    space = {
        "matrixSize": dict(zip("xyz", matrix, strict=True)),
        "fieldOfView_mm": dict(zip("xyz", scan.header.spacing_mm * matrix, strict=True)),
    }
    counts = {"slice": scan.grid[2], "contrast": scan.frame_count}
    limits = {name: {"minimum": 0, "maximum": count - 1, "center": 0} for name, count in counts.items()}
    frequency_hz = round(scan.settings.get("field_T", _USUAL_FIELD_T) * GAMMA_RAD_PER_S_T / (2 * np.pi))
    root = ElementTree.Element("ismrmrdHeader", xmlns="http://www.ismrm.org/ISMRMRD")
    fields = {
        "acquisitionSystemInformation": {"systemVendor": SIMULATOR},
        "experimentalConditions": {"H1resonanceFrequency_Hz": frequency_hz},
        "encoding": {"encodedSpace": space, "reconSpace": space, "encodingLimits": limits, "trajectory": "spiral"},
    }
    _add(root, fields)
    return ElementTree.tostring(root)


def _add(parent: ElementTree.Element, fields: dict) -> None:
    for tag, value in fields.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, dict):
            _add(child, value)
        else:
            child.text = str(value)

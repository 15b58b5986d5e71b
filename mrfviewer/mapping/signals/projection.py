"""A series' frames in its model's subspace, and at its model's phase."""

import numpy as np

from mrfviewer.core.parallel import chunks
from mrfviewer.inference.subspace import Subspace
from mrfviewer.mapping.models.model import Model


def series_basis(model: Model, length: int) -> np.ndarray:
    """The model's subspace (`length`, r), for a series of frames or of coefficients."""
    basis = model.subspace.basis if isinstance(model.subspace, Subspace) else np.eye(model.samples, dtype=np.float32)
    if model.gllim.free_scale and model.subspace and model.subspace.real:
        # A phase that all frames share belongs to the scale, and without it the products are half the work.
        basis = np.real_if_close(basis / np.exp(1j * np.angle(basis.flat[np.abs(basis).argmax()])), 1000)
    return basis if length == model.samples or model.expansion is None else model.expansion @ basis


def is_real(model: Model) -> bool:
    """Whether each of its fingerprints has real coefficients."""
    return model.subspace is None or model.subspace.real


def at_phase_of(fitted: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Each of `fitted` (..., T), turned to the phase of its `measured` signal."""
    return fitted * np.sign(np.vecdot(fitted, measured))[..., None]


def along_main_direction(fitted: np.ndarray, measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One voxel's complex signals (T,) as real ones, along the direction that they mostly take."""
    fitted = at_phase_of(fitted, measured)
    turn = np.exp(-0.5j * np.angle(np.sum(fitted**2)))
    turn *= 1 if (fitted * turn).real[len(fitted) // 2 :].sum() >= 0 else -1
    return (fitted * turn).real, (measured * turn).real


def in_phase(signals: np.ndarray, model: Model) -> np.ndarray:
    """Where the scale is free, each row turned so that as much of it as possible is real."""
    if not (model.gllim.free_scale and np.iscomplexobj(signals)):
        return signals
    return signals * np.exp(-0.5j * np.angle((signals**2).sum(axis=1, keepdims=True)))


def project(frames: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients (n, r) and the energy (n,) of `frames` (n, T), in one pass over memory."""
    # Transposed, a run of voxels is contiguous, and a real view of it treats both parts of a complex one alike.
    columns = frames.T if frames.strides[0] == frames.itemsize else np.ascontiguousarray(frames.T)
    values, parts = columns.view(np.float32), 1 + np.iscomplexobj(frames)
    rank = basis.shape[1]
    rows = np.vstack([basis.real.T, basis.imag.T] if np.iscomplexobj(basis) else [basis.T], dtype=np.float32)
    sums, energy = np.zeros((len(rows), values.shape[1]), np.float32), np.zeros(values.shape[1])
    for part in chunks(len(values), 32):
        sums += rows[:, part] @ values[part]
        energy += np.einsum("tn,tn->n", values[part], values[part])
    sums = sums.view(columns.dtype).T
    coefficients = sums[:, :rank] - 1j * sums[:, rank:] if len(rows) > rank else sums
    return coefficients, energy.reshape(-1, parts).sum(axis=1)

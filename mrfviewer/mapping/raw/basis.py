"""The few curves in time that a source's fingerprints mix, in which a raw series is reconstructed."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mrfviewer.core.caching import cache_file, keep
from mrfviewer.core.errors import InputError
from mrfviewer.core.jit import kernel_digest
from mrfviewer.core.limits import shape_text
from mrfviewer.core.progress import Progress
from mrfviewer.inference.subspace import Subspace
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.models.model import Model
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.protocol import Protocol, Tissues
from mrfviewer.sequences.simulation import make_dictionary

# The share of an average fingerprint's energy that the curves may leave out. Each curve costs as much as a coil.
_LOST_ENERGY = 4e-4
_MOST_CURVES = 16
_ENTRIES = 512
# Fluids take many curves, but fill few voxels. Their fingerprints count for this share of another's energy.
_FLUID_WEIGHT = 0.03
_USUAL = {"B1": (0.75, 1.2), "df": (-100.0, 100.0)}


def in_curves(case: Case, protocol: Protocol | None, progress: Progress) -> tuple[Case, np.ndarray]:
    """Orthonormal curves (frames, rank), and the case that will take their coefficients for its series.

    They depend on the source alone, so scans of one protocol share them, and with them their model.
    """
    source = case.source or protocol
    assert source
    frame_count = case.series.frame_count
    if source.lengths[0] != frame_count:
        raise InputError(f"{case.series.name} has {frame_count} frames, but the {source.kind} has {source.lengths[0]}.")
    if model := source.model:
        trains = _trains_of(model)
    elif dictionary := source.dictionary:
        trains = _trains_in(dictionary)
    if case.basis is not None:
        if len(case.basis) != frame_count:
            raise InputError(f"The basis is {shape_text(case.basis.shape)}, but the scan has {frame_count} frames.")
        curves = _plain(np.linalg.qr(case.basis).Q)
    elif source.adjustable:
        assert protocol
        curves = _of_protocol(protocol, tuple(case.given), case.series.grid[2], progress)
    else:
        curves = _leading_curves(trains)
    return replace(case, basis=curves, source=_in_curves(model, curves) if model else case.source), curves


def _of_protocol(protocol: Protocol, given: tuple[str, ...], slices: int, progress: Progress) -> np.ndarray:
    timings = list(dict.fromkeys(protocol.for_slice(index) for index in (0, slices // 2, slices - 1)))
    unstated = sorted(type(protocol).model_fields.keys() - protocol.model_fields_set)
    code = kernel_digest("sequences", "mapping.raw.basis")
    file = cache_file("curves", code, [each.identity for each in timings], unstated, given)
    with suppress(OSError, ValueError, KeyError, EOFError), np.load(file) as stored:
        return stored["curves"]
    progress("Finding the fingerprints' curves", 0)
    varied = {*given, *(["B1"] if "b1" in unstated else [])} & _USUAL.keys()
    ranges = {name: _USUAL[name] for name in sorted(varied)} | protocol.ranges
    # Half of the entries have ideal pulses, which are the likeliest.
    variants = dict.fromkeys([*timings, *(each.changed(ranges=ranges) for each in timings)])
    trains = [_trains_in(make_dictionary(each, _ENTRIES)) for each in variants]
    curves = _leading_curves(np.vstack(trains))
    keep(file, partial(np.savez, curves=curves))
    return curves


def _trains_in(dictionary: Dictionary) -> np.ndarray:
    some = np.random.default_rng(0).permutation(len(dictionary.signals))[: 4 * _ENTRIES]
    trains = dictionary.signals[some] if dictionary.basis is None else dictionary.signals[some] @ dictionary.basis.T
    return _weighted(trains, dict(zip(dictionary.names, dictionary.parameters[some].T, strict=True)))


def _weighted(trains: np.ndarray, tissues: Tissues) -> np.ndarray:
    """`trains` (M, frames), each as large as it should count."""
    sizes = np.ones(len(trains), np.float32)
    if {"T1", "T2"} <= tissues.keys():
        sizes[tissues["T2"] > np.minimum(tissues["T1"] / 4, 300)] = np.sqrt(_FLUID_WEIGHT)
    return trains * (sizes / np.maximum(np.linalg.norm(trains, axis=1), np.float32(1e-30)))[:, None]


def _leading_curves(trains: np.ndarray) -> np.ndarray:
    # A phase of an entry's own, as off-resonance gives, would keep the curves from being real.
    trains = trains * np.exp(-0.5j * np.angle(np.square(trains).sum(axis=1, keepdims=True)))
    subspace = Subspace.of(trains)
    _, sizes, directions = np.linalg.svd(subspace.coefficients(trains), full_matrices=False)
    kept = np.cumsum(np.square(sizes, dtype=float))
    rank = min(1 + np.count_nonzero(kept < (1 - _LOST_ENERGY) * kept[-1]), _MOST_CURVES, trains.shape[1] - 1)
    return _plain(subspace.basis @ directions[:rank].T)


def _plain(curves: np.ndarray) -> np.ndarray:
    """Real, if one phase for each curve makes them so. That halves the reconstruction's work."""
    turned = curves * np.exp(-0.5j * np.angle(np.square(curves).sum(axis=0)))
    is_real = np.abs(turned.imag).max() < 1e-4
    return np.ascontiguousarray(turned.real if is_real else curves, np.float32 if is_real else np.complex64)


def _to_frames(model: Model) -> np.ndarray:
    """(frames, r): from the samples that the model works in."""
    basis = model.subspace.basis if isinstance(model.subspace, Subspace) else np.eye(model.samples, dtype=np.float32)
    return basis if model.expansion is None else model.expansion @ basis


def _trains_of(model: Model) -> np.ndarray:
    """The fingerprints (K, frames) at the middle of its components."""
    basis = _to_frames(model)
    rank = basis.shape[1]
    centres = model.gllim.components.signal_centres
    is_real = not model.subspace or model.subspace.real
    trains = (centres[:, :rank] if is_real else centres[:, :rank] + 1j * centres[:, rank : 2 * rank]) @ basis.T
    values = model.warp.values_at(model.gllim.components.centres[:, : len(model.names)])
    return _weighted(trains, dict(zip(model.names, values.T, strict=True)))


def _in_curves(model: Model, curves: np.ndarray) -> Model:
    """The same model, for series of coefficients."""
    subspace = Subspace(curves.conj().T @ _to_frames(model), not model.subspace or model.subspace.real)
    return replace(model, subspace=subspace, samples=curves.shape[1], expansion=curves, magnitude=False)

"""Whether the basis of a series of coefficients was made for the fingerprints that it is fitted with."""

import numpy as np

from mrfviewer.core.arrays import energy
from mrfviewer.inference.subspace import Subspace
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.sequences.simulation import make_dictionary

_ENTRIES = 256
# A basis may come from a richer model of the same sequence, with two pools or more parameters.
TOLERATED_FOREIGN_SHARE = 0.05


def foreign_share(source: FingerprintSource, basis: np.ndarray, coefficients: np.ndarray) -> float:
    """How much of a fingerprint the `basis` (T, r) turns into curves that no tissue gives, as a share of its size.

    It is for the typical tissue among `coefficients` (n, r). A basis of few columns drops part of each fingerprint, but
    if it comes from the same sequence, what it keeps still lies among that sequence's curves.
    """
    if (trains := _some_trains(source)) is None or trains.shape[1] != len(basis):
        return 0.0
    trains = trains[energy(trains) > 0]
    trains = trains / np.linalg.norm(trains, axis=1, keepdims=True)
    curves = Subspace.of(trains).basis
    entries = trains @ np.linalg.pinv(basis.T)
    kept = entries @ basis.T
    foreign = energy(kept - kept @ curves.conj() @ curves.T)
    # A basis that holds next to nothing of a fingerprint is all foreign to it.
    shares = np.sqrt((foreign + 1e-6) / (energy(kept) + 1e-6))
    matches = np.abs(coefficients @ entries.conj().T) / np.sqrt(energy(entries) + 1e-12)
    return float(np.median(shares[matches.argmax(axis=1)]))


def _some_trains(source: FingerprintSource) -> np.ndarray | None:
    """(M, T). A trained model without a protocol has none."""
    if dictionary := source.dictionary:
        signals = dictionary.signals[np.random.default_rng(0).permutation(len(dictionary.signals))[:_ENTRIES]]
        return signals if dictionary.basis is None else signals @ dictionary.basis.T
    return make_dictionary(source.protocol, _ENTRIES).signals if source.protocol else None

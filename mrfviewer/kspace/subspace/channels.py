"""From a scan's coils to fewer channels, whose noise is independent and has an SD of 1 in each part."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft

from mrfviewer.core.errors import InputError
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.readouts import paths_of, positions

# The power of complex noise whose two parts each have an SD of 1.
NOISE_POWER = 2
_MOST_CHANNELS = 12
# A dead coil would otherwise have its rounding errors raised to the size of the others' noise.
_SHRINKAGE = 0.02
# The noise is taken to be at least this share of the samples' RMS, which is as far as single precision goes.
_LEAST_NOISE = 1e-4
_ENOUGH_READOUTS = 256


@dataclass(frozen=True, eq=False)
class Channels:
    """`from_coils` is (channels, coils), and `to_coils` (coils, channels) undoes it."""

    from_coils: np.ndarray
    to_coils: np.ndarray

    @classmethod
    def of(cls, readouts: RawSlice, noise: np.ndarray, lost_signal: float) -> "Channels":
        """Whitening, then the principal components that hold all but a share of the signal (Buehrer et al. 2007)."""
        signal = _covariance(readouts.samples[:: (1 + len(readouts.samples) // _ENOUGH_READOUTS) | 1])
        least = _SHRINKAGE * np.trace(noise) + _LEAST_NOISE**2 * np.trace(signal)
        floor = np.eye(len(signal)) * max(least.real / len(signal), np.finfo(np.float32).tiny)
        root = np.linalg.cholesky(((1 - _SHRINKAGE) * noise + floor) / NOISE_POWER)
        whitening = np.linalg.inv(root)
        powers, directions = np.linalg.eigh(whitening @ signal @ whitening.conj().T)
        powers = np.maximum(powers - NOISE_POWER, 0)
        needed = (np.cumsum(powers) >= lost_signal * powers.sum()) & (powers > 0)
        count = np.clip(np.count_nonzero(needed), 1, _MOST_CHANNELS)
        kept = directions[:, ::-1][:, :count]
        # An eigenvector's phase is arbitrary. A single coil's images should keep theirs.
        kept = kept * np.exp(-1j * np.angle(kept[0]))
        return cls((kept.conj().T @ whitening).astype(np.complex64), (root @ kept).astype(np.complex64))

    def __call__(self, readouts: RawSlice) -> RawSlice:
        samples = np.matmul(self.from_coils, readouts.samples, dtype=np.complex64, order="C")
        return replace(readouts, samples=samples, calibration=readouts.calibration and self(readouts.calibration))


def in_channels(
    scan: RawScan, readouts: RawSlice, curves: np.ndarray | None, lost_signal: float
) -> tuple[RawSlice, Channels]:
    """One of the `scan`'s slices, with channels in place of its coils."""
    if not np.isfinite(readouts.samples).all():
        raise InputError(f"{scan.name} holds NaN or infinite samples.")
    channels = Channels.of(readouts, noise_covariance(scan, readouts, curves), lost_signal)
    return channels(readouts), channels


def noise_covariance(scan: RawScan, readouts: RawSlice, curves: np.ndarray | None) -> np.ndarray:
    """(coils, coils), from the noise scan if there is one.

    Otherwise: the outer part of a readout holds little signal. Where it is repeated in many frames, what the `curves`
    (frames, rank) explain is taken out too. The rest is noise alone at the frequencies that lie beside the object.
    """
    if scan.noise is not None and scan.noise.any():
        return _covariance(scan.noise[None])
    outer = readouts.samples[:, :, _outer_points(readouts, scan.grid[:2])]
    if curves is not None and len(unexplained := _unexplained(outer, readouts, curves)) >= 8:
        outer = unexplained
    outer = outer[:: 1 + len(outer) // _ENOUGH_READOUTS]
    taper = np.hanning(outer.shape[2] + 2)[1:-1]
    spectra = fft.fft(outer * (taper / np.linalg.norm(taper)).astype(np.float32))
    # Frequencies are ranked on half of the readouts and measured on the others, or chance would choose the lowest.
    ranked, measured = (spectra[::2], spectra[1::2]) if len(spectra) > 1 else (spectra, spectra)
    order = np.argsort(np.square(np.abs(ranked)).sum(axis=(0, 1)))
    # The very quietest may lie where the receiver's filter falls off.
    return _covariance(measured[:, :, order[len(order) // 8 : len(order) // 2 + 1]])


def _outer_points(readouts: RawSlice, shape: tuple[int, ...]) -> slice:
    """The longest run of measured points that lie farther out than most."""
    radii = np.linalg.norm(positions(readouts, shape) / shape, axis=-1).mean(axis=0)
    measured = readouts.samples[:: 1 + len(readouts.samples) // 16].any(axis=(0, 1))
    if not measured.any():
        return slice(None)
    outer = measured & (radii >= np.median(radii[measured]))
    starts, stops = np.flatnonzero(np.diff(outer, prepend=False, append=False)).reshape(-1, 2).T
    longest = np.argmax(stops - starts)
    return slice(starts[longest], stops[longest])


def _unexplained(samples: np.ndarray, readouts: RawSlice, curves: np.ndarray) -> np.ndarray:
    """Orthonormal mixtures (n, coils, points) of the `samples` of one line or arm, in which every curve cancels."""
    paths = paths_of(readouts)
    rank = curves.shape[1]
    mixtures = [samples[:0]]
    for path in np.flatnonzero(np.bincount(paths) > rank):
        repeats = np.flatnonzero(paths == path)[:_ENOUGH_READOUTS]
        cancelling = np.linalg.svd(curves[readouts.frames[repeats]]).U[:, rank:]
        mixtures.append(np.tensordot(cancelling.conj().T, samples[repeats], 1))
        if sum(map(len, mixtures)) >= _ENOUGH_READOUTS:
            break
    return np.concatenate(mixtures)


def _covariance(samples: np.ndarray) -> np.ndarray:
    """Between the coils of (readouts, coils, points)."""
    table = samples.swapaxes(0, 1).reshape(samples.shape[1], -1).astype(complex)
    return table @ table.conj().T / table.shape[1]

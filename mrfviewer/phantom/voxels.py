"""Simulated scans of unrelated voxels, whose parameters are known."""

from collections.abc import Mapping

import numpy as np

from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.simulation import simulate
from mrfviewer.sequences.simulators.architecture import NAMES, log_moments, log_offsets

REFOCUSING_LOSS = 0.82
POST_GAIN = 1.02
_T2_MS = 60.0
COLUMN_VOXEL_MM3 = 10.0


def simulated_voxels(
    protocol: Protocol,
    truth: Mapping[str, np.ndarray],
    snr: float,
    seed: int = 0,
    progress: Progress = silent,
    reference: float | None = None,
) -> tuple[Volume, Volume | None]:
    """A column of voxels, each with a peak of `snr` noise SDs; and the scan before contrast, if there is one.

    With a `reference`, it is that share of a series' magnetisation which has this SNR, whatever the voxel's peak.
    """
    random = np.random.default_rng(seed)
    if isinstance(protocol, Gesfidse):
        pre, post = protocol.pre_and_post(dict(truth), progress)
        return with_decay_and_noise(protocol, pre, POST_GAIN * post, snr, random)
    signals = simulate(protocol, truth, progress)
    signals = signals / (reference or np.abs(signals).max(axis=1, keepdims=True))
    if np.isrealobj(signals):
        return column(np.abs(noisy(signals, snr, random))), None
    return column(noisy(signals * np.exp(2j * np.pi * random.random((len(signals), 1))), snr, random)), None


def with_decay_and_noise(
    protocol: Gesfidse, pre: np.ndarray, post: np.ndarray, snr: float, random: np.random.Generator
) -> tuple[Volume, Volume]:
    """The scans after and before contrast, from their vessels' signals (N, D)."""
    decay = tissue_decay(protocol)
    return column(np.abs(noisy(post * decay, snr, random))), column(np.abs(noisy(pre * decay, snr, random)))


def tissue_decay(protocol: Gesfidse) -> np.ndarray:
    """What T2 and the refocusing pulse leave of a usual tissue's first echo (D,)."""
    times = np.array(protocol.echo_times_ms)
    return np.exp((times[0] - times) / _T2_MS) * np.where(times > protocol.spin_echo_ms / 2, REFOCUSING_LOSS, 1)


def noisy(signals: np.ndarray, snr: float, random: np.random.Generator) -> np.ndarray:
    """With complex noise of SD 1 / `snr` in each part."""
    noise = random.standard_normal((len(signals), 2 * signals.shape[1]), np.float32).view(np.complex64)
    return (signals + noise / np.float32(snr)).astype(np.complex64)


def column(signals: np.ndarray) -> Volume:
    """Voxels too far apart to be each other's neighbours."""
    return Volume(
        np.asfortranarray(signals[:, None, None]), np.diag([COLUMN_VOXEL_MM3, 1, 1, 1]), "simulated", simulated=True
    )


def equivalent_cylinders(
    truth: Mapping[str, np.ndarray],
    voxel_mm3: float = COLUMN_VOXEL_MM3,
    adc_known: bool = False,
    arrangement: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """What to simulate for voxels of real vessels. Other tissue is unchanged.

    Their `arrangement` (n, 2) is standard normal, and by default drawn for each voxel.
    """
    if not set(NAMES) <= truth.keys():
        return dict(truth)
    moments = log_moments(truth["BVf"], truth["VSI"], voxel_mm3, adc_known or "ADC" in truth)
    roots = np.linalg.cholesky(moments[[[0, 2], [2, 1]]].transpose(2, 0, 1))
    if arrangement is None:
        arrangement = np.random.default_rng(2).standard_normal((len(roots), 2))
    factors = np.exp(log_offsets(moments[:2]) + (roots @ arrangement[:, :, None])[..., 0].T)
    return dict(truth) | {
        name: np.clip(truth[name] / factor, *Gesfidse.bounds[name]) for name, factor in zip(NAMES, factors, strict=True)
    }

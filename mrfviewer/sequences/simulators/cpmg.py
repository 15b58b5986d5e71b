"""A spin-echo train with its stimulated echoes: a phase graph, summed across the slice."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from mrfviewer.core.jit import kernel
from mrfviewer.core.lanes import WIDTH, aligned_zeros, load, sqrt, store

# A slice's echoes are interpolated between those of these angles. Larger angles mirror them.
_ANGLES_DEG = np.linspace(0, 180, 91)
# Half of a slice, in thicknesses from its middle.
_DEPTHS = (np.arange(60) + 0.5) / 40
# Added to every state, so that none decays into the slow denormal numbers.
_FLOOR = 1e-20
# The states are (order, [dephasing, rephasing, longitudinal], lane), and these are offsets into them.
_REPHASING = WIDTH
_LONGITUDINAL = 2 * WIDTH
_ORDER = 3 * WIDTH


def echoes(t2_ms: ArrayLike, t1_ms: ArrayLike, angles_deg: ArrayLike, spacing_ms: float, count: int) -> np.ndarray:
    """The echoes (..., count) of unit magnetisation along the refocusing pulses' axis. The first three broadcast."""
    angles = np.radians(angles_deg)
    fading, stored = (np.exp(-np.minimum(spacing_ms / np.asarray(each), 40)) for each in (t2_ms, t1_ms))
    tissues = np.array(np.broadcast_arrays(fading, stored, np.cos(angles), np.sin(angles)), np.float32)
    size = tissues[0].size
    lanes = np.pad(tissues.reshape(4, size), [(0, 0), (0, -size % WIDTH)], "edge")
    lanes = lanes.reshape(4, -1, WIDTH).swapaxes(0, 1).copy()
    trains = np.empty((len(lanes), count, WIDTH), np.float32)
    _run_trains(lanes, aligned_zeros(count // 2 + 3, 3, WIDTH), trains)
    return trains.swapaxes(1, 2).reshape(-1, count)[:size].reshape(*tissues.shape[1:], count)


@kernel
def _run_trains(lanes: np.ndarray, states: np.ndarray, trains: np.ndarray) -> None:
    """At a pulse only the odd orders are filled, and their states are real."""
    count = trains.shape[1]
    for block in range(len(lanes)):
        fading = load(lanes[block], 0)
        stored = load(lanes[block], WIDTH)
        cosine = load(lanes[block], 2 * WIDTH)
        sine = load(lanes[block], 3 * WIDTH)
        half_fading = sqrt(fading)
        for at in range(0, states.size, WIDTH):
            store(states, at, 0.0)
        store(states, 0, half_fading)
        for echo in range(count):
            # Higher orders are empty, or cannot return before the train ends.
            top = min(echo + 1, count - echo) * _ORDER
            rising = fading
            for at in range(0, top, _ORDER):
                dephasing = load(states, at)
                longitudinal = load(states, at + _LONGITUDINAL) + _FLOOR
                along = (dephasing + load(states, at + _REPHASING)) * 0.5 + _FLOOR
                across = dephasing - along
                turned = cosine * across + sine * longitudinal
                store(states, at + _LONGITUDINAL, stored * (cosine * longitudinal - sine * across))
                if at:
                    store(states, at, rising)
                    store(states, at - _ORDER + _REPHASING, fading * (along - turned))
                else:
                    store(states, 0, fading * (along - turned))
                    store(trains[block], echo * WIDTH, half_fading * (along - turned))
                rising = fading * (along + turned)
            store(states, top, rising)


def slice_profile(edge: float) -> np.ndarray:
    """The flip across half a slice, as a share of that at its middle.

    `edge` is the SD of its edges' blur, in thicknesses: 0 is a rectangle, 0.2 a windowed sinc, 0.4 nearly a Gaussian.
    """
    blur = max(edge, 1e-6)
    flips = ndtr((0.5 - _DEPTHS) / blur) - ndtr((-0.5 - _DEPTHS) / blur)
    return flips / flips[0]


def slice_echoes(
    t2_ms: np.ndarray, t1_ms: ArrayLike, refocusing_deg: np.ndarray, spacing_ms: float, count: int
) -> np.ndarray:
    """The echoes (..., M, count) of M tissues, for refocusing angles (..., depths) across the slice.

    The excitation is half of the refocusing angle, as B1 and the profile scale both. A whole rectangle gives 1.
    """
    flips = refocusing_deg.reshape(-1, refocusing_deg.shape[-1])
    places = (180 - np.abs(180 - flips)) / _ANGLES_DEG[1]
    below = places.astype(int).clip(0, len(_ANGLES_DEG) - 2)
    beyond = places - below
    excited = np.sin(np.radians(flips / 2)) / np.count_nonzero(_DEPTHS < 0.5)
    cells = below + len(_ANGLES_DEG) * np.arange(len(flips))[:, None]
    shares = np.bincount(
        np.append(cells, cells + 1),
        np.append(excited * (1 - beyond), excited * beyond),
        len(flips) * len(_ANGLES_DEG),
    ).reshape(len(flips), -1)
    trains = np.tensordot(shares.astype(np.float32), echoes(t2_ms, t1_ms, _ANGLES_DEG[:, None], spacing_ms, count), 1)
    return trains.reshape(*refocusing_deg.shape[:-1], -1, count)

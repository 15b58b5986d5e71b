"""What the shaped pulses of a Pulseq file do: their flips, their slice profile, and their course in time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

from mrfviewer.io.protocols.pulseq_file import Block

_STEP_S = 1e-6
_MOST_STEPS = 100_000
# Relaxation acts between the parts of a shaped pulse, each of which turns by no more than this.
_PART_DEG = 45
_PARTS_PER_PULSE = 4, 1000
_STEPS_PER_PART = 32
_LAYERS = 6
# A profile is followed this many slice thicknesses from its centre, in this many steps of space and of time.
_REACH = 2
_PROFILE_STEPS = 256


class HardPulses(NamedTuple):
    """Instantaneous pulses (K,), at times from the start of the file."""

    flip_deg: np.ndarray
    phase_deg: np.ndarray
    times_s: np.ndarray

    @property
    def mz(self) -> np.ndarray:
        """After each pulse (K,), from rest and without relaxation."""
        turns = self.flip_deg / 360 * np.exp(1j * np.radians(self.phase_deg))
        return np.array([2 * abs(alpha) ** 2 - 1 for alpha, _ in _rotations(turns)])

    @property
    def transverse_s(self) -> float:
        """The time for which T2 acts on magnetisation that starts at rest."""
        return float(np.diff(self.times_s) @ (1 - self.mz[:-1] ** 2))


def turns_by_step(rf: Any) -> np.ndarray:
    """The waveform's complex angle, in turns, in each of many equal steps. Its offsets are left out."""
    count = int(np.clip(round(rf.shape_dur / _STEP_S), 1, _MOST_STEPS))
    return np.interp(_middles_s(rf, count), rf.t, rf.signal) * rf.shape_dur / count


def slice_gradient(block: Block) -> np.ndarray:
    """The gradient (3,) at the pulse's centre."""
    return block.gradient_at(block.rf_centre_s)


def hard_pulses(blocks: list[Block], position_m: np.ndarray, larmor_mhz: float) -> HardPulses:
    """The pulses that turn water at a position (3,) as the blocks' shaped pulses do, by the same way."""
    parts = []
    times_s = []
    for block in blocks:
        rf = block.rf
        turns = turns_by_step(rf)
        within_s = _middles_s(rf, len(turns))
        offset_hz = rf.freq_offset + rf.freq_ppm * larmor_mhz
        detuning = offset_hz * within_s - position_m @ _moved(block, within_s)
        turns = turns * np.exp(1j * (rf.phase_offset + rf.phase_ppm * larmor_mhz + 2 * np.pi * detuning))
        count = int(np.clip(np.ceil(360 * np.abs(turns).max() * len(turns) / _PART_DEG), *_PARTS_PER_PULSE))
        parts.append(_rotation(_binned(turns, count * _STEPS_PER_PART).reshape(count, -1).T))
        times_s.append(block.start_s + rf.delay + _middles_s(rf, count))
    alpha, beta = np.concatenate(parts, axis=1)
    # Each part is a hard pulse and then a turn about z, which is the same as turning all later pulses back.
    about_z = -2 * np.angle(alpha)
    phases = np.angle(1j * alpha * beta) - (np.cumsum(about_z) - about_z)
    flips = 2 * np.arctan2(np.abs(beta), np.abs(alpha))
    return HardPulses(np.degrees(flips), np.degrees(phases) % 360, np.concatenate(times_s))


def slice_thickness_m(block: Block) -> float:
    """The full width at half height of a selective pulse's spectrum, over its gradient."""
    turns = _binned(turns_by_step(block.rf), _PROFILE_STEPS)
    padding = 16
    spectrum = np.abs(np.fft.fft(turns, padding * len(turns)))
    bandwidth_hz = np.sum(spectrum > spectrum.max() / 2) / (padding * block.rf.shape_dur)
    return float(bandwidth_hz / np.linalg.norm(slice_gradient(block)))


def slice_profile(block: Block, flip_deg: float) -> list[float]:
    """A few layers that stand for a selective pulse's whole profile, when it is played at this flip."""
    turns = _binned(turns_by_step(block.rf), _PROFILE_STEPS)
    turns *= flip_deg / 360 / turns.sum()
    gradient = slice_gradient(block)
    moved = gradient / np.linalg.norm(gradient) @ _moved(block, _middles_s(block.rf, len(turns)))
    depths_m = slice_thickness_m(block) * np.linspace(-_REACH, _REACH, _PROFILE_STEPS)
    alpha, beta = _rotation(turns[:, None] * np.exp(-2j * np.pi * np.outer(moved, depths_m)))
    flips = np.arctan2((2j * alpha.conj() * beta).real, np.abs(alpha) ** 2 - np.abs(beta) ** 2)
    return _layers(flips / np.radians(flip_deg))


def _layers(profile: np.ndarray) -> list[float]:
    """The layers whose summed signal is in proportion to the profile's, for signals that saturate or oscillate."""

    def signals(relative_flips: np.ndarray) -> np.ndarray:
        scaled = np.outer(np.geomspace(0.3, 6, 12), relative_flips)
        return np.concatenate([scaled / (1 + scaled**2), 0.3 * np.sin(scaled)]).sum(axis=1)

    def misfit(layers: np.ndarray) -> np.ndarray:
        ours = signals(layers)
        # The slight pull to the start settles layers that could trade places.
        return np.append(ours / np.linalg.norm(ours) - wanted / np.linalg.norm(wanted), 1e-3 * (layers - start))

    wanted = signals(profile)
    start = np.quantile(profile[profile > 0.05], (np.arange(_LAYERS) + 0.5) / _LAYERS).clip(-1.9, 1.9)
    return sorted(least_squares(misfit, start, bounds=(-2, 2)).x.round(3).tolist(), reverse=True)


def _middles_s(rf: Any, count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) * rf.shape_dur / count


def _moved(block: Block, within_s: np.ndarray) -> np.ndarray:
    """The place in k-space (3, T) at times within the pulse, from its place at the pulse's centre."""
    return block.area_until(block.rf.delay + within_s) - block.area_until(block.rf_centre_s)[:, None]


def _binned(turns: np.ndarray, count: int) -> np.ndarray:
    running = np.append(0, np.cumsum(turns))
    return np.diff(np.interp(np.linspace(0, len(turns), count + 1), np.arange(len(running)), running))


def _rotation(turns: np.ndarray) -> np.ndarray:
    """The Cayley–Klein parameters (2, …) of hard pulses (T, …) played in turn."""
    return np.array(list(_rotations(turns))[-1])


def _rotations(turns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The Cayley–Klein parameters after each pulse (Pauly et al. 1991)."""
    cosines = np.cos(np.pi * np.abs(turns))
    sines = -1j * np.pi * turns * np.sinc(np.abs(turns))
    alpha = np.ones(turns.shape[1:], complex)
    beta = np.zeros_like(alpha)
    for cosine, sine in zip(cosines, sines, strict=True):
        alpha, beta = cosine * alpha - sine.conj() * beta, sine * alpha + cosine * beta
        yield alpha, beta

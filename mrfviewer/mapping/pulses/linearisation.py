"""What each of some voxels says of the unknown settings, once its own tissue and scale are fitted."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfviewer.core.arrays import chi_square_median
from mrfviewer.core.parallel import chunks
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import silent
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.mapping.signals.observation import Observation
from mrfviewer.sequences.protocol import Protocol, Tissues
from mrfviewer.sequences.relaxometry import SliceSelective

# A model's error lies in about this many shapes of the signal.
ERROR_SHAPES = 4
# A tissue's coordinates run from 0 to 1 over each parameter's range, where the prior's precision is this.
_PRIOR_PRECISION = 12.0
_NUDGE = 1e-3
_LONGEST_STEP = 0.12
# A voxel's noise is drawn towards the typical one, which counts as this many samples.
_BORROWED_SAMPLES = 8
# The simulators' own error, as a share of a signal's root mean square.
_LEAST_NOISE = 5e-4
# A magnitude counts from this many times the level of its noise floor.
_ABOVE_FLOOR = 2.5


class Evidence(NamedTuple):
    """Each voxel's likelihood of a change d (J,) in the settings is exp(pull·d − d·precision·d / 2).

    Its log scale and its tissue then move by `steps` + `following` d. `residuals` (n, D) are in noise SDs, and are
    what no change of the voxel's own tissue or settings explains; they have `freedom` dimensions. `noise` is a factor
    on the observation's. `misfits` (n,) are the χ² under the observation's noise, at these settings.
    """

    precision: np.ndarray
    pull: np.ndarray
    steps: np.ndarray
    following: np.ndarray
    residuals: np.ndarray
    freedom: float
    noise: np.ndarray
    misfits: np.ndarray


@dataclass(frozen=True, eq=False)
class Linearisation:
    """`free` are the parameters that each voxel fits for itself."""

    unknowns: Unknowns
    free: tuple[str, ...]
    observation: Observation

    @property
    def protocol(self) -> Protocol:
        return self.unknowns.protocol

    def evidence(self, tissues: Tissues, settings: np.ndarray, noise: np.ndarray) -> Evidence:
        """About these `tissues` and `settings`. `noise` (n,) is the last estimate of that factor."""
        residuals, columns, counts = self._whitened(tissues, settings, noise)
        own = columns.shape[1] - len(self.unknowns)
        # A complex scale has a phase too, which comes second.
        scales = own - len(self.free)
        moving = [0, *range(scales, own)]
        priors = [1e-3] * scales + [_PRIOR_PRECISION] * len(self.free)
        gram = _gram(columns) + np.diag(priors + [0] * len(self.unknowns))
        pulls = (columns @ residuals[:, :, None]).astype(float)

        solved = np.linalg.solve(gram[:, :own, :own], np.dstack([pulls[:, :own], gram[:, :own, own:]]))
        precision = gram[:, own:, own:] - gram[:, own:, :own] @ solved[:, :, 1:]
        pull = (pulls[:, own:] - gram[:, own:, :own] @ solved[:, :, :1])[:, :, 0]

        misfits = (np.vecdot(residuals, residuals) - np.vecdot(pulls[:, :own, 0], solved[:, :, 0])) * noise**2

        # Settings of each voxel's own take up all of the residual that any settings could.
        loose = np.diag([0] * own + [each.sd**-2 / 9 for each in self.unknowns.each])
        inverse = np.linalg.inv(gram + loose)
        residuals = residuals - ((inverse @ pulls).astype(np.float32).mT @ columns)[:, 0]
        freedom = counts - np.einsum("nij,nji->n", inverse, gram)
        factors = _noise_factors(np.vecdot(residuals, residuals), freedom)
        factors = np.maximum(factors, self._least_noise() / noise)
        variances = factors**2 * (1 + _excess_energies(noise * factors, freedom) / ERROR_SHAPES)
        return Evidence(
            precision / variances[:, None, None],
            pull / variances[:, None],
            solved[:, moving, 0],
            -solved[:, moving, 1:],
            residuals / factors[:, None].astype(np.float32),
            float(np.median(freedom)),
            noise * factors,
            misfits,
        )

    def moved(self, tissues: Tissues, steps: np.ndarray) -> Tissues:
        """By `steps` (n, free) in coordinates, but not far, nor out of range."""
        steps = steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True, initial=0) / _LONGEST_STEP, 1)
        return tissues | {
            name: self._shifted(name, tissues[name], step) for name, step in zip(self.free, steps.T, strict=True)
        }

    def coordinates(self, tissues: Tissues) -> np.ndarray:
        """(n, free)."""
        return np.column_stack([self._coordinate(name, tissues[name]) for name in self.free])

    def relaxations(self, tissues: Tissues) -> np.ndarray:
        """The coordinates of the relaxation times alone, which tell one kind of tissue from another."""
        return self.coordinates(tissues)[:, [describe(name).is_relaxation_time for name in self.free]]

    def _coordinate(self, name: str, values: np.ndarray) -> np.ndarray:
        low, high = self.protocol.priors[name]
        if describe(name).is_relaxation_time:
            return np.log(values / low) / np.log(high / low)
        return (values - low) / (high - low)

    def _shifted(self, name: str, values: np.ndarray, steps: np.ndarray | float, clip: bool = True) -> np.ndarray:
        low, high = self.protocol.priors[name]
        values = values * (high / low) ** steps if describe(name).is_relaxation_time else values + (high - low) * steps
        return values.clip(low, high) if clip else values

    def _simulated(self, tissues: Tissues, settings: np.ndarray) -> list[np.ndarray]:
        """The signals as observed, then their slopes along each free parameter, and along each unknown."""
        unknowns = self.unknowns
        protocol = self._protocol_at(settings)
        trains, profile_slopes = self._along_profile(tissues, settings)
        centre = self.observation.of(trains)

        def slope(nudged: np.ndarray, step: float) -> np.ndarray:
            return (self.observation.of(nudged) - centre) / np.float32(step)

        found = [centre]
        for name in self.free:
            nudged = tissues | {name: self._shifted(name, tissues[name], _NUDGE, clip=False)}
            found.append(slope(protocol.simulate(nudged, silent), _NUDGE))
        for index, each in enumerate(unknowns.each):
            step = each.step / 2 if settings[index] + each.step <= each.high else -each.step / 2
            if each.name == "slice_profile":
                changed = trains + np.float32(step) * profile_slopes.pop(0)
            elif each.name == "b1":
                changed = protocol.simulate(tissues | {"B1": tissues["B1"] + step}, silent)
            else:
                changed = self._protocol_at(settings + step * np.eye(len(unknowns))[index]).simulate(tissues, silent)
            found.append(slope(changed, step))
        return found

    def _protocol_at(self, settings: np.ndarray) -> Protocol:
        return self.protocol.changed(**self.unknowns.settings(settings))

    def _along_profile(self, tissues: Tissues, settings: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """The trains, and their slope along each shape of an unknown profile. Both are sums of the same layers."""
        of_profile = self.unknowns.of_profile
        sharp = self._protocol_at(np.where(of_profile, 0, settings))
        if not (of_profile.any() and isinstance(sharp, SliceSelective)):
            return sharp.simulate(tissues, silent), []
        layers = self.unknowns.layers
        each = np.array(
            [sharp.simulate(tissues | {"B1": flip * sharp.b1_of(tissues)}, silent) for flip in layers.flips]
        )
        thicknesses = np.vstack([layers.thicknesses(settings[of_profile]), layers.shapes], dtype=np.float32)
        trains, *slopes = np.tensordot(thicknesses, each.view(np.float32), 1).view(each.dtype)
        return trains, slopes

    def _whitened(
        self, tissues: Tissues, settings: np.ndarray, factors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The residuals (n, D) and their slopes (n, P, D) as real numbers, and how many samples (n,) count."""
        seen = self.observation
        centre, *slopes = self._simulated(tissues, settings)
        noise = seen.noise * factors[:, None].astype(np.float32)
        weights = np.broadcast_to(1 / noise, centre.shape)
        signals = seen.signals
        scales = _scales(signals, centre, weights)
        if seen.coils:
            # Artefacts raise a voxel's residual, but not its floor.
            floor = np.sqrt(2 * seen.coils - 1) * min(float(np.median(noise)), float(np.median(seen.noise)))
            weights = weights * (scales * centre > _ABOVE_FLOOR * floor)
            fitted = scales * centre
            signals = signals - (np.hypot(fitted, floor) - fitted).astype(np.float32)
            scales = _scales(signals, centre, weights)
        # Turned to the simulation's phase, like voxels have like residuals.
        sizes = np.abs(scales)
        residuals = (signals * np.sign(scales).conj() - sizes * centre) * weights
        slopes = ([centre, 1j * centre] if np.iscomplexobj(residuals) else [centre]) + slopes
        residuals = np.ascontiguousarray(residuals, np.complex64 if np.iscomplexobj(residuals) else np.float32)
        columns = np.empty((len(centre), len(slopes), centre.shape[1]), residuals.dtype)
        weights = weights * sizes
        for index, slope in enumerate(slopes):
            np.multiply(slope, weights, out=columns[:, index])
        counts = np.count_nonzero(weights, axis=1) * (1 + np.iscomplexobj(signals))
        return residuals.view(np.float32), columns.view(np.float32), counts

    def _least_noise(self) -> np.ndarray:
        white = self.observation.signals / self.observation.noise
        least = _LEAST_NOISE * np.sqrt(np.vecdot(white, white).real / white.shape[1])
        return np.maximum(least, 1) if self.observation.is_denoised else least


def _gram(columns: np.ndarray) -> np.ndarray:
    """In double precision, since the settings' slopes differ only a little from the tissue's."""
    parts = (columns[part].astype(float) for part in chunks(len(columns), 32))
    return np.concatenate([each @ each.mT for each in parts])


def _scales(signals: np.ndarray, simulated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, 1), by least squares."""
    weighted = simulated * weights
    return (np.vecdot(weighted, signals * weights) / (np.vecdot(weighted, weighted).real + np.float32(1e-36)))[:, None]


def _noise_factors(energies: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """By how much each voxel's noise is above what it was whitened with, so that one which fits badly counts less."""
    if not (telling := freedom > 0.5).any():
        return np.ones(len(energies))
    typical = np.median(energies[telling] / freedom[telling] / chi_square_median(np.maximum(freedom[telling], 1)))
    return np.sqrt((energies + _BORROWED_SAMPLES * typical) / (np.maximum(freedom, 0) + _BORROWED_SAMPLES) + 1e-12)


def _excess_energies(noise: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """How much more of a residual each voxel has than the typical one, beyond chance, as a wrong solution leaves."""
    freedom = np.maximum(freedom, 0)
    return np.maximum(freedom * (1 - (np.median(noise) / noise) ** 2) - 2 * np.sqrt(2 * freedom), 0)

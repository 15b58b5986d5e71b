"""A series calibrated against its model: its noise, what a reconstruction has hidden, and whether the model holds."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from mrfviewer.core.arrays import chi_square_median, energy
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.inference.subspace import LOST_ENERGY, Frames
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.models.estimator import Estimator
from mrfviewer.mapping.models.model import Model, Rows
from mrfviewer.mapping.residuals.aliasing import LEADING
from mrfviewer.mapping.residuals.basis import TOLERATED_FOREIGN_SHARE, foreign_share
from mrfviewer.mapping.residuals.like_voxels import Residuals
from mrfviewer.mapping.residuals.reconstruction import Reconstruction, quadrature
from mrfviewer.mapping.residuals.roughness import rough_variances
from mrfviewer.mapping.residuals.undersampling import ErrorPattern, has_images, is_aliased
from mrfviewer.mapping.residuals.verdict import Verdict
from mrfviewer.mapping.signals import rician
from mrfviewer.mapping.signals.array_floor import variance_share
from mrfviewer.mapping.signals.noise import NoiseMap, noise_pattern
from mrfviewer.mapping.signals.projection import (
    at_phase_of,
    in_phase,
    is_real,
)
from mrfviewer.mapping.signals.series_rows import SeriesRows
from mrfviewer.results.record import Measurements
from mrfviewer.sequences.protocol import Protocol

# With fewer frames than this beyond the subspace's rank, the noise is read from the fit's residual.
_ENOUGH_SPARE = 6
_BEYOND_RESIDUAL = 1.5
_JUDGED_VOXELS = 512
# As a share of the signal: rounding and the model's own planes leave this much.
_NEGLIGIBLE_ERROR = 3e-4


class SeriesSignals(SeriesRows):
    def __init__(self, case: Case, protocol: Protocol | None) -> None:
        super().__init__(case, protocol)
        self._source = case.source or protocol
        self._user_basis = case.basis

    def calibrated(self, sample: np.ndarray, model: Model) -> tuple[Self, Model]:
        """The noise is the rough part of the residual, and not the background's, so that it covers artefacts too."""
        frames, floored = self._measured(sample, model)
        frames = frames[:, self.kept]
        basis = self._basis(model)[self.kept]
        sizes = np.nan_to_num(np.abs(frames), posinf=0)
        peak = float(np.median(sizes.max(axis=1)))
        signals = copy(self)
        signals.notes = self._array_floor.notes if self._array_floor else ()
        if not self._known:
            whole = np.isfinite(frames).all(axis=1)
            least = 1e-5 * peak
            if basis.shape[1] < self.length:
                # What compression drops is the model's own error, and would pass for misfit in a noise-free scan.
                least = max(least, float(np.sqrt(LOST_ENERGY * np.median(energy(sizes)) / len(basis))))
            if whole.mean() > 0.5 and not self.spikes and len(basis) - basis.shape[1] >= _ENOUGH_SPARE:
                noise = self._noise_from_roughness(sample[whole], frames[whole], floored, np.linalg.qr(basis).Q, least)
            else:
                noise = self._noise_from_fit(sample, model, least, peak)
            signals._noise = noise
            signals._background = self._darkest_background(len(sample))
            signals._reconstruction = signals._reconstructed(sample, model)
        signals.verdict = signals._judged(sample, model)
        coils = round(self._array_floor.coils, 1) if self._array_floor else 1
        sd = signals._noise.typical
        signals.measurements = Measurements(snr=peak / sd, noise_sd=sd, effective_coils=coils)
        return signals, model

    def _noise_from_roughness(
        self, sample: np.ndarray, frames: np.ndarray, floored: bool, basis: np.ndarray, least: float
    ) -> NoiseMap:
        variances, smooth = rough_variances(frames, basis)
        variances = np.maximum(variances, least**2)
        sds = np.sqrt(variances)
        if floored and self._array_floor:
            sds = np.sqrt(variances / variance_share(smooth, self._array_floor.power(sample)).mean(axis=1))
        elif floored:
            for _ in range(2):
                sds = np.sqrt(variances / rician.variance(smooth.real / np.median(sds)).mean(axis=1))
        # Where the residual grows with the signal it is misfit too, and says nothing of how the noise varies.
        if np.ptp(sds) > 0 and np.corrcoef(np.log(sds), np.log(energy(frames)))[0, 1] > 0.5:
            return NoiseMap(np.median(sds), self.grid)
        pattern = noise_pattern(sample, sds, self.grid)
        return NoiseMap(pattern * np.median(sds[:, None] / NoiseMap(pattern, self.grid).at(sample)), self.grid)

    def _noise_from_fit(self, sample: np.ndarray, model: Model, least: float, peak: float) -> NoiseMap:
        """By bisection, the noise at which the median voxel's χ² is as expected."""
        attempt = copy(self)
        attempt._keeps_faint_voxels = True
        attempt._reconstruction = None
        attempt._noise = NoiseMap(peak / 100, self.grid)
        # With few frames, χ² levels off near its expected value, and the search could run on to any noise at all.
        most = _BEYOND_RESIDUAL * _residual_sd(*attempt.main_group(sample, model))
        low, high = np.log([least, np.clip(most, least, peak)])
        for _ in range(10):
            middle = (low + high) / 2
            attempt._noise = NoiseMap(np.exp(middle), self.grid)
            rows, fitting = attempt.main_group(sample, model)
            chi_square, freedom = Estimator(self.spikes).chi_square(rows, fitting)
            freedom += rows.outside_freedom
            if np.median(freedom) <= model.size:
                cause = f"{self.exam.main.name} has too few frames to show its noise."
                raise InputError(cause, Advice("Give its SD with", "noise"))
            if np.median((chi_square + rows.outside) / freedom / chi_square_median(freedom)) > 1:
                low = middle
            else:
                high = middle
        return attempt._noise

    def _darkest_background(self, count: int) -> float:
        """Its brightness, from `count` voxels; infinite without any."""
        levels = self._brightness[:: (1 + self.size // count) | 1]
        levels = levels[levels > 0]
        if len(levels) < 100:
            return np.inf
        darkest = float(np.quantile(levels, 0.05))
        # Anything darker than a fifteenth of the tissue is taken for background.
        return darkest if darkest < np.median(self._brightness[self.sample]) / 15 else np.inf

    def _reconstructed(self, sample: np.ndarray, model: Model) -> Reconstruction | None:
        """None unless the series bears the marks of undersampling."""
        if model.magnitude or not (model.gllim.free_scale and has_images(self.grid)):
            return None
        basis = self._basis(model)
        reconstruction = partial(Reconstruction.of, self._table, self.grid, sample, basis, real=is_real(model))
        if not self._holds_coefficients(model):
            return reconstruction(gridded=True) if is_aliased(self._table, self.grid, sample, basis) else None
        pattern = ErrorPattern.of(partial(self._errors, model=model), sample, self.grid)
        return None if pattern.plain else replace(reconstruction(gridded=False), correlation=pattern.correlation)

    def _errors(self, voxels: np.ndarray, model: Model) -> np.ndarray:
        """What no tissue gives, among the coefficients (n, r) of `voxels`; zero where that is negligible or unknown."""
        signals = np.nan_to_num(self._table[voxels], posinf=0, neginf=0) @ self._basis(model).conj()
        if is_real(model) and np.iscomplexobj(self._table):
            errors = quadrature(signals)
        else:
            signals = in_phase(signals, model).real if is_real(model) else signals
            noise = np.broadcast_to(self._noise.at(voxels), (len(voxels), 1))
            rows = Rows(voxels, signals, noise, self.extra(voxels, model), np.zeros(len(voxels)))
            errors = (signals - _fitted(rows, model)) * np.sign(signals[:, :1]).conj()
        return errors * (energy(errors) > _NEGLIGIBLE_ERROR**2 * energy(signals))[:, None]

    def _judged(self, sample: np.ndarray, model: Model) -> Verdict:
        if self._reconstruction:
            sample = self._reconstruction.structure.tissue_among(sample)
        everything = copy(self)
        everything._keeps_faint_voxels = True
        rows, fitting = everything.main_group(sample[:: 1 + (len(sample) - 1) // _JUDGED_VOXELS], model)
        rows = Estimator(self.spikes).despiked(rows, fitting)
        fitted = _fitted(rows, fitting)
        noise = self._noise.at(rows.voxels)
        sds = np.full(len(fitted), self._noise.typical)
        projection = self._projection(model)
        if isinstance(fitting.subspace, Frames):
            # Gaps, spikes and frames on an array's floor count for as little as they do in the fit.
            misses = (rows.signals - fitted) * np.minimum(noise / rows.noise, 1)
            projection = projection * fitting.subspace.phases.conj()[:, None]
        else:
            measured, floored = self._measured(rows.voxels, model)
            fitted = fitted @ self._basis(model).T
            if self._gridded:
                measured = measured @ projection.conj() @ self._basis(model).T
            if floored:
                fitted = (rician.mean(fitted.real / noise) * noise).astype(np.float32)
                sds = sds * np.sqrt(rician.variance(fitted / noise).mean(axis=1))
            elif model.gllim.free_scale:
                fitted = at_phase_of(fitted, measured)
            misses = measured - fitted
        if self._gridded:
            # Distant voxels share their aliasing, of which little reaches the subspace.
            fitted, misses = (each @ projection[:, :LEADING].conj() for each in (fitted, misses))
        places = np.column_stack(np.unravel_index(rows.voxels, self.grid, "F"))
        verdict = Verdict.on(Residuals(places, fitted, misses, model.size), sds, self._foreign_share(rows, model))
        return replace(verdict, noise_share=1.0) if self._known or self._gridded else verdict

    def _foreign_share(self, rows: Rows, model: Model) -> float:
        # A raw scan was reconstructed for these very fingerprints.
        if self._user_basis is None or not self._source or self.exam.main.raw_digest:
            return 0.0
        coefficients = np.nan_to_num(self._table[rows.voxels])
        share = foreign_share(self._source, self._user_basis, coefficients)
        if share > TOLERATED_FOREIGN_SHARE and model.protocol:
            # The basis may be for the pulses as they were measured, and not as they are stated.
            return foreign_share(model, self._user_basis, coefficients)
        return share


def _residual_sd(rows: Rows, model: Model) -> float:
    """The noise that the median voxel's residual stands for; infinite if its fit leaves no freedom."""
    freedom = model.freedom(rows) - model.size + rows.outside_freedom
    if np.median(freedom) < 1:
        return np.inf
    misses = (rows.signals - _fitted(rows, model)) * np.isfinite(rows.noise)
    energies = energy(misses) + rows.outside * rows.noise.min(axis=1) ** 2
    freedom = np.maximum(freedom, 1)
    return float(np.sqrt(np.median(energies / freedom / chi_square_median(freedom))))


def _fitted(rows: Rows, model: Model) -> np.ndarray:
    posterior, norms = model.invert(rows)
    return model.as_signals(posterior.fitted() * norms, rows)

"""One value for a whole region, or for repeated scans of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import PARAMETERS, Parameter
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.variants.pooling import pooled
from mrfviewer.mapping.fitting.completion import Completion
from mrfviewer.mapping.fitting.posteriors import Posteriors
from mrfviewer.mapping.fitting.refinement import importance_draws, summarised
from mrfviewer.mapping.further.joint import OF_EACH_VOXEL, TissueError
from mrfviewer.mapping.models.estimator import score_moments
from mrfviewer.mapping.models.model import LEVELS, Estimates, Model, Rows
from mrfviewer.render.text import number, quantity
from mrfviewer.results.maps import NOT_DETERMINED, UNDETERMINED_SD_RATIO

# What the correction for the Rician floor leaves, in noise SDs. All voxels share it, so it does not average out.
_SHARED_ERROR = 0.08
# A few skewed posteriors, more SDs away than this, do not make a region mixed.
_FAR = 4.0
_MANY = 4
_LEAST_SCATTER = 2.0


@dataclass(frozen=True, eq=False)
class Pooled:
    """`estimates` has one row. `scatter` is the voxels' reduced χ² about what they share.

    Parameters that were `given` as maps are not estimated, and so are not told.
    """

    parameters: tuple[Parameter, ...]
    estimates: Estimates
    count: int
    scatter: float
    uniform: bool
    given: tuple[str, ...]

    def lines(self) -> list[str]:
        lines = []
        for index, parameter in enumerate(self.parameters):
            if parameter.name in self.given:
                continue
            # Unlike voxels' mean R2′ is set against the too low BVf of their mean signal, and so looks hypoxic.
            if parameter.name == "StO2" and not self.uniform and PARAMETERS["R2prime"] in self.parameters:
                lines.append("StO2 has no one value here: see the region's oxygen")
                continue
            value, _, low, high, confidence = (float(table[0, index]) for table in self.estimates[:5])
            verdict = f", {NOT_DETERMINED}" if 1 - confidence > UNDETERMINED_SD_RATIO else ""
            found = f"{quantity(value, parameter.unit)} ({number(low)}–{number(high)}){verdict}"
            lines.append(f"{parameter.name} {found if np.isfinite(value) else 'is not measured here'}")
        warning = (
            f"Not uniform: the voxels differ {np.sqrt(self.scatter):.1f} times as much as their noise, so one value "
            "misdescribes them. Read the median and quartiles instead."
        )
        return lines if self.uniform else [*lines, warning]


def pooled_lines(regions: Sequence[tuple[Posteriors, np.ndarray]], progress: Progress = silent) -> list[str]:
    """One region in several fits, in words. Those that share their source of fingerprints are taken for repeats."""
    lines = []
    for identity in dict.fromkeys(posteriors.identity for posteriors, _ in regions):
        repeats = [each for each in regions if each[0].identity == identity]
        found = pool(repeats, progress)
        scans = f" of {len(repeats)} scans" if len(repeats) > 1 else ""
        lines += [f"From {found.count:,} voxels{scans}", *found.lines()]
    return lines


def pool(regions: Sequence[tuple[Posteriors, np.ndarray]], progress: Progress = silent) -> Pooled:
    """The posterior of parameters that all the sorted voxels of these fits share."""
    first = regions[0][0]
    if any(_kind(each) != _kind(first) for each, _ in regions):
        raise InputError("Only scans with the same protocol, dictionary or model can be pooled.")
    groups = [group for each, voxels in regions for group in replace(each, priors=None).groups(voxels)]
    if not groups:
        raise InputError("No voxel of this region is fitted.")
    if len({(rows.signals.shape[1], model.protocol) for rows, model in groups}) > 1:
        raise InputError("These voxels cannot be pooled: they differ in timing, or in missing frames.")
    model = groups[0][1]
    settled = [_in_terms_of(model, first.estimator.despiked(rows, own), own) for rows, own in groups]
    signals = np.vstack([rows.signals for rows in settled])
    noise = np.vstack([np.broadcast_to(rows.noise, rows.signals.shape) for rows in settled])
    # Each voxel's own scale, or gain, is taken out. A gain's mean over the voxels stays.
    if model.gllim.free_scale or model.gain_scatter > 0.005:
        common = (
            pooled(signals, noise)[0]
            if model.ratio
            else np.linalg.svd(signals[:: 1 + len(signals) // 512], full_matrices=False).Vh[0]
        )
        weights = common.conj() * noise**-2.0
        scales = (weights * signals).sum(axis=1, keepdims=True) / (weights * common).sum(axis=1, keepdims=True)
        if not model.gllim.free_scale:
            scales = np.clip(scales / scales.mean(), 1 - 3 * model.gain_scatter, 1 + 3 * model.gain_scatter)
        signals = signals / scales
        noise = noise / np.abs(scales)
    mean, sd, scatter = pooled(signals, noise)
    # The voxels' own estimates show a difference that their χ², spread over all samples, would hide.
    values, sds = map(np.vstack, zip(*(score_moments(rows, model) for rows in settled), strict=True))
    departures = np.minimum(((values - values.mean(axis=0)) / np.median(sds, axis=0)) ** 2, _FAR**2).mean(axis=0)
    estimated = [name not in model.given for name in model.names[: model.size]]
    scatter = max(scatter, float(departures[estimated].max()))
    chance = 1 + 5 * np.sqrt(2 / max(len(values) - 1, 1))
    uniform = bool(scatter < max(chance, _LEAST_SCATTER))
    fitted = [(each.signals, rows.voxels) for each, voxels in regions for rows, _ in each.groups(voxels)]
    shared = [found for each, voxels in fitted if (found := each.pooled(voxels))]
    if shared and len(signals) >= _MANY * len(shared):
        mean, sd, _ = pooled(*map(np.array, zip(*shared, strict=True)))
    elif first.signals.magnitude:
        sd = np.hypot(sd, _SHARED_ERROR * np.nan_to_num(np.median(noise, axis=0), posinf=0))
    row = groups[0][0].take(slice(1))._replace(signals=mean[None], noise=sd[None] * np.sqrt(1 if uniform else scatter))
    row = row._replace(extra=_mean_of_given(np.vstack([rows.extra for rows in settled])))
    row, misfit = first.estimator.settled(row, model)
    if model.protocol:
        # The pooled signal is cleaner than any that the model was sized for.
        model.simulator(progress)
        estimates = summarised(importance_draws(row, model, 4000), row, model)
    else:
        estimates = model.estimates(*model.invert(row, LEVELS))
    parameters = model.parameters[: model.size]
    if first.vessels:
        fitted_voxels = np.concatenate([rows.voxels for rows, _ in groups])
        # Repeated scans see the same vessels again, so only one scan's voxels average their arrangement out.
        volume_mm3 = first.vessels.volume_mm3 * len(signals) / len(regions)
        region = replace(first.vessels, volume_mm3=volume_mm3)
        further = None
        if first.further and len(regions) == 1:
            further = first.further, replace(first.further, neighbours=None).measured(fitted_voxels).averaged()
            parameters = first.parameters
        elif first.further and first.further.diffusion:
            region = replace(region, adc_known=False)
        own_error = TissueError(*(each / np.sqrt(len(signals)) for each in OF_EACH_VOXEL))
        estimates = Completion(region, estimates, misfit, None, further, own_error).estimates()
    return Pooled(parameters, first.with_errors(estimates), len(signals), scatter, uniform, model.given)


def _kind(posteriors: Posteriors) -> tuple[object, ...]:
    return posteriors.identity, posteriors.model.names, posteriors.model.given


def _mean_of_given(extra: np.ndarray) -> np.ndarray:
    """The `extra` (n, k, 2) of many rows as that of one. A map that has no value in any of them stays unknown."""
    known = np.isfinite(extra[:, :, 1])
    means = (extra[:, :, 0] * known).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    return np.dstack([means, np.where(known.any(axis=0), 0, np.inf)]).astype(np.float32)


def _in_terms_of(model: Model, rows: Rows, own: Model) -> Rows:
    """Repeated scans may have had models for different noise, and so different subspaces."""
    ours, theirs = (getattr(each.subspace, "basis", None) for each in (model, own))
    if own is model or ours is None or theirs is None:
        return rows
    signals = rows.signals @ (theirs.T @ ours.conj())
    return rows._replace(signals=signals if np.iscomplexobj(rows.signals) else signals.real)

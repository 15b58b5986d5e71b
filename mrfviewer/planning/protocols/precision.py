"""The posterior that a protocol would give each tissue, from the slopes of its signal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

from mrfviewer.core.arrays import as_real
from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter, describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.phantom.voxels import tissue_decay
from mrfviewer.render.text import number, symbol
from mrfviewer.results.maps import UNDETERMINED_SD_RATIO, Maps
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol, Tissues
from mrfviewer.sequences.simulation import at_ranks, is_possible
from mrfviewer.sequences.trains import GradientEchoTrain

# Ranks are uniform under the prior.
_PRIOR_PRECISION = 12.0
_RANK_STEP = 0.01
# A train of small flips peaks at about this share of the magnetisation.
_TRAIN_SIGNAL = 0.2
# A scan's unknown pulses are measured from many voxels, which on real tissue count as about this many.
_WITNESSES = 30
# How far a voxel's gain between the scans of a pair lies from the scan's.
_GAIN_SD = 0.01
_SETTING_STEP = 0.02
# A soft slice adds layers of about this flip.
_EDGE_FLIP = 0.5


def reference_signal(protocol: Protocol) -> float:
    """The share of the magnetisation that an SNR refers to. No schedule changes it, so equal SNR is equal noise."""
    return _TRAIN_SIGNAL if isinstance(protocol, GradientEchoTrain) else 1.0


def snr_of_scan(maps: Maps) -> float:
    """In these terms. A record's own SNR is of the scan's peak signal."""
    record = maps.record
    if not (record.protocol and isinstance(record.noise_sd, float) and ("PD", "value") in maps.layers):
        return record.snr
    return float(np.nanmedian(maps["PD"])) * reference_signal(record.protocol) / record.noise_sd


class Precision(NamedTuple):
    """Of one parameter, at the `values` (M,) of some tissues. The `sds` (M,) are relative if it is a scale.

    `rms` is their root mean square in its unit, and `over_prior` their median over the prior's SD.
    """

    parameter: Parameter
    values: np.ndarray
    sds: np.ndarray
    rms: float
    over_prior: float

    @property
    def is_determined(self) -> bool:
        return self.over_prior <= UNDETERMINED_SD_RATIO

    def text(self) -> str:
        if not self.is_determined:
            return "not determined"
        typical = float(np.median(self.sds))
        unit = self.parameter.unit
        if self.parameter.logarithmic:
            return f"±{number(100 * typical, 2)} %{' of its value' if unit == '%' else ''}"
        return f"±{number(typical, 2)} {'points' if unit == '%' else unit}"


def in_words(precisions: Sequence[Precision], snr: float) -> str:
    """The plain answer to what a protocol determines."""
    known = [f"{symbol(each.parameter.name)} to {each.text()}" for each in precisions if each.is_determined]
    unknown = [symbol(each.parameter.name) for each in precisions if not each.is_determined]
    answer = f"At SNR {snr:g}, a typical voxel gives {_listed(known, 'and')}." if known else ""
    return f"{answer} It does not determine {_listed(unknown, 'or')}.".strip() if unknown else answer


@dataclass(frozen=True, eq=False)
class Forecast:
    """For `count` tissues from the prior of a `protocol`, under any protocol with the same parameters."""

    protocol: Protocol
    snr: float
    count: int = 512

    def __post_init__(self) -> None:
        if not 2 <= self.snr <= 1e4:
            raise InputError("The SNR must be from 2 to 10,000.")
        if not self.protocol.sample_count:
            raise InputError("The protocol gives no echo_times_ms, or no inversion_ms.")

    @property
    def names(self) -> list[str]:
        return list(self.protocol.priors)

    @cached_property
    def _ranks(self) -> np.ndarray:
        ranks = qmc.Sobol(len(self.names), rng=0).random_base2(self.count.bit_length() + 2) * (1 - _RANK_STEP)
        values = at_ranks(self.protocol, ranks)
        present = np.all([values[name] > 0 for name in self.names if describe(name).logarithmic], axis=0)
        return ranks[is_possible(self.protocol, values) & present][: self.count]

    @cached_property
    def _tissues(self) -> Tissues:
        """The tissues, and then the same again with each parameter raised a little."""
        steps = _RANK_STEP * np.eye(len(self.names) + 1, len(self.names), -1)
        return at_ranks(self.protocol, np.vstack(self._ranks + steps[:, None]))

    @cached_property
    def values(self) -> np.ndarray:
        """(M, L)."""
        return np.column_stack(list(at_ranks(self.protocol, self._ranks).values()))

    @cached_property
    def units_per_rank(self) -> np.ndarray:
        """(M, L)."""
        raised = np.column_stack(list(at_ranks(self.protocol, self._ranks + _RANK_STEP).values()))
        return (raised - self.values) / _RANK_STEP

    def precisions(self, protocol: Protocol, progress: Progress = silent) -> list[Precision]:
        ranks = np.sqrt(np.einsum("mll->ml", self.covariances(protocol, progress)))
        sds = ranks * self.units_per_rank
        return [
            Precision(
                parameter,
                values,
                sd / values if parameter.logarithmic else sd,
                float(np.sqrt(np.mean(sd**2))),
                float(np.median(rank) * np.sqrt(_PRIOR_PRECISION)),
            )
            for parameter, sd, values, rank in zip(
                map(describe, self.names), sds.T, self.values.T, ranks.T, strict=True
            )
        ]

    def covariances(self, protocol: Protocol, progress: Progress = silent) -> np.ndarray:
        """Of the parameters' ranks (M, L, L), with the scale free and with what stays unknown of the pulses."""
        size = len(self.names)
        if isinstance(protocol, Gesfidse):
            slopes = self._of_ratios(protocol, progress)
            own_priors = [_GAIN_SD**-2]
        else:
            slopes = self._of_series(protocol, progress)
            own_priors = [1e-6] * (slopes.shape[1] - size - len(self._unknown_sds))
        own = size + len(own_priors)
        gram = slopes @ slopes.mT
        inverse = np.linalg.inv(gram[:, :own, :own] + np.diag([_PRIOR_PRECISION] * size + own_priors))
        if not self._unknown_sds:
            return inverse[:, :size, :size]
        following = inverse @ gram[:, :own, own:]
        told = (gram[:, own:, own:] - gram[:, own:, :own] @ following).mean(axis=0)
        doubt = np.linalg.inv(_WITNESSES * told + np.diag(np.array(list(self._unknown_sds.values())) ** -2))
        return (inverse + following @ doubt @ following.mT)[:, :size, :size]

    @cached_property
    def _unknown_sds(self) -> dict[str, float]:
        """Of the main settings that nobody stated. A profile's first entry is its largest."""
        unknowns = reversed(Unknowns(self.protocol).each)
        return {each.name: each.sd for each in unknowns if each.name in ("b1", "slice_profile", "inversion_efficiency")}

    def _of_ratios(self, protocol: Gesfidse, progress: Progress) -> np.ndarray:
        """The slopes (M, L + 1, D) in noise SDs, along each rank and the gain."""
        shape = len(self.names) + 1, len(self._ranks), -1
        pre, post = (each.reshape(shape).astype(float) for each in protocol.pre_and_post(self._tissues, progress))
        ratios, *raised = post / pre
        noise = np.sqrt(1 + ratios**2) / (self.snr * pre[0] * tissue_decay(protocol))
        return np.stack([*((each - ratios) / _RANK_STEP for each in raised), ratios], axis=1) / noise[:, None]

    def _of_series(self, protocol: Protocol, progress: Progress) -> np.ndarray:
        """The slopes (M, P, D) in noise SDs, along each rank, the scale, its phase, and each unknown setting."""
        count = len(self._ranks)
        tissues = self._tissues
        plain = {name: values[:count] for name, values in tissues.items()}
        flips = {"b1": 1 + _SETTING_STEP, "slice_profile": _EDGE_FLIP}
        scaled = [name for name in self._unknown_sds if name in flips]
        if scaled:
            # One call of the simulator serves them all.
            b1 = tissues.get("B1", np.full(len(self.names) * count + count, getattr(protocol, "b1", 1)))
            tissues = {name: np.r_[values, np.tile(plain[name], len(scaled))] for name, values in tissues.items()}
            tissues["B1"] = np.concatenate([b1, *(flips[name] * b1[:count] for name in scaled)])
        centre, *others = protocol.simulate(tissues, progress).reshape(-1, count, protocol.sample_count)
        slopes = [(each - centre) / _RANK_STEP for each in others[: len(self.names)]]
        slopes += [centre, 1j * centre] if np.iscomplexobj(centre) else [centre]
        by_flip = dict(zip(scaled, others[len(self.names) :], strict=True))
        for name in self._unknown_sds:
            if name == "slice_profile":
                slopes.append(by_flip[name] / _EDGE_FLIP - centre)
            elif name == "b1":
                slopes.append((by_flip[name] - centre) / _SETTING_STEP)
            else:
                lower = protocol.model_copy(update={name: getattr(protocol, name) - _SETTING_STEP})
                slopes.append((centre - lower.simulate(plain, silent)) / _SETTING_STEP)
        stacked = as_real(np.stack(slopes, axis=1).reshape(-1, protocol.sample_count))
        return stacked.reshape(count, len(slopes), -1).astype(float) * (self.snr / reference_signal(protocol))


def _listed(items: list[str], word: str) -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))

"""What a user asks to have fitted, and the settings that follow from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.limits import shape_text
from mrfviewer.core.protocol import Protocol
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.maps import Method
from mrfviewer.mapping.model import Model
from mrfviewer.mapping.noise import Noise
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.mapping.scan import series_length

__all__ = ["Case", "Noise", "Settings", "settle", "with_basis"]

Origin = Literal["scan", "given", "assumed"]


@dataclass(frozen=True, eq=False)
class Case:
    """A `series`, with its `pre`-contrast scan if it is vascular, and one `source` of fingerprints.

    `basis` (T, r) says that the series holds subspace coefficients. `given` holds maps of parameters, such as B1.
    """

    series: Volume
    pre: Volume | None = None
    source: Protocol | Dictionary | Model | None = None
    mask: Volume | None = None
    method: Method = "gllim"
    free_scale: bool | None = None
    basis: np.ndarray | None = None
    given: dict[str, Volume] = field(default_factory=dict)
    noise: float | Noise | None = None
    remedies: Remedies = field(default_factory=Remedies)

    @property
    def volumes(self) -> list[Volume]:
        return [self.pre, self.series] if self.pre else [self.series]


class Settings(NamedTuple):
    """The protocol in force, if one is known, and where each of its settings came from."""

    protocol: Protocol | None
    origins: dict[str, Origin]
    notes: list[str]


def settle(case: Case) -> Settings:
    """Check that the case's parts fit together, and complete its protocol from the scans' sidecars."""
    lengths = [series_length(volume) for volume in case.volumes]
    if case.pre:
        _check_pair(case.pre, case.series, lengths)
    source, name = case.source, case.series.name
    protocol = source if isinstance(source, Protocol) else source and source.protocol
    if isinstance(source, Dictionary | Model) and not protocol and source.echo_times_ms is not None and case.pre:
        protocol = Gesfidse().changed(echo_times_ms=source.echo_times_ms.tolist())
    if case.pre and protocol and not protocol.ratio:
        raise InputError(f"A pre-contrast scan was given, but {protocol.sequence} is fitted to a single series.")
    if not case.pre and (source is None or (source.ratio and case.free_scale is not False)):
        remedy = "Give its pre-contrast scan too" + ("" if source else ", or a protocol, a dictionary or a model")
        raise InputError(f"{name} cannot be fitted alone. {remedy}.")
    settings = _completed(protocol or Gesfidse(), case) if protocol or case.pre else Settings(None, {}, [])
    _check_length(case, settings.protocol, lengths[0])
    return settings


def with_basis(dictionary: Dictionary, basis: np.ndarray | None) -> Dictionary:
    """The dictionary as coefficients in the series' basis."""
    if basis is None:
        return dictionary
    to_coefficients = np.linalg.pinv(basis.T)
    if dictionary.basis is not None:
        to_coefficients = dictionary.basis.T @ to_coefficients
    kind = np.result_type(np.float32, *(np.complex64 for each in (dictionary.signals, basis) if np.iscomplexobj(each)))
    return replace(dictionary, signals=(dictionary.signals @ to_coefficients).astype(kind), basis=basis)


def _check_pair(pre: Volume, post: Volume, lengths: list[int]) -> None:
    both = f"{pre.name} and {post.name}"
    if pre.grid != post.grid:
        raise InputError(f"{both} are on different grids: {shape_text(pre.grid)} and {shape_text(post.grid)} voxels.")
    if not pre.shares_grid(post):
        raise InputError(f"{both} are on different grids: their voxels differ in size, position or direction.")
    if lengths[0] != lengths[1]:
        raise InputError(f"{both} have unequal numbers of echoes: {lengths[0]} and {lengths[1]}.")


def _stated(case: Case, protocol: Protocol) -> dict[str, object]:
    """The protocol's settings that the sidecars give, on which they have to agree."""
    stated: dict[str, object] = {}
    for volume in case.volumes:
        own: dict[str, object] = dict(volume.settings)
        if volume.echo_times_ms is not None and len(volume.echo_times_ms) > 1:
            own["echo_times_ms"] = volume.echo_times_ms.tolist()
        for key, value in own.items():
            if key in stated and _differ(stated[key], value) and key not in protocol.model_fields_set:
                raise InputError(f"{case.volumes[0].name} and {volume.name} differ in {key}, so they are not a pair.")
            if key in type(protocol).model_fields:
                stated[key] = value
    return stated


def _differ(first: object, second: object) -> bool:
    one, other = np.asarray(first, float), np.asarray(second, float)
    return one.shape != other.shape or not np.allclose(one, other, rtol=0.01, atol=0.02)


def _completed(protocol: Protocol, case: Case) -> Settings:
    stated, name, notes = _stated(case, protocol), case.series.name, []
    own = {key for key in protocol.model_fields_set if getattr(protocol, key) != ()}
    for key in sorted(own & stated.keys()):
        if _differ(getattr(protocol, key), stated[key]):
            if not isinstance(case.source, Protocol):
                made = "dictionary" if isinstance(case.source, Dictionary) else "model"
                ours, theirs = (_brief(value) for value in (stated[key], getattr(protocol, key)))
                raise InputError(f"{name} has {key} {ours}, but the {made} was made for {theirs}.")
            notes.append(f"{key} is taken from the protocol, although the sidecar of {name} says otherwise.")
    from_scan = {key: value for key, value in stated.items() if key not in own}
    try:
        protocol = protocol.changed(**from_scan)
    except InputError as error:
        raise InputError(f"The sidecar of {name}: {error}") from error
    if not protocol.sample_count:
        other = "--echo-times" if isinstance(case.source, Dictionary | Model) else "a protocol"
        raise InputError(f"{name} has no echo times: list them as EchoTime in its JSON sidecar, or give {other}.")
    if isinstance(protocol, Gesfidse) and "spin_echo_ms" not in protocol.model_fields_set:
        protocol = _with_spin_echo(protocol)
    origins: dict[str, Origin] = {
        key: "scan" if key in from_scan else "given" if key in own else "assumed"
        for key in type(protocol).model_fields
        if key not in ("sequence", "ranges")
    }
    return Settings(protocol, origins, notes)


def _brief(value: object) -> str:
    values = np.atleast_1d(np.asarray(value, float))
    return f"{values[0]:g}" if len(values) == 1 else f"{values[0]:g}…{values[-1]:g} ({len(values)} values)"


def _with_spin_echo(protocol: Gesfidse) -> Gesfidse:
    """The refocusing pulse takes time, so it lies in the train's one long gap, if there is one."""
    times = np.array(protocol.echo_times_ms)
    gaps = np.diff(times)
    if len(gaps) < 3 or gaps.max() < 1.3 * np.median(gaps):
        return protocol
    start, end = times[gaps.argmax() :][:2]
    return protocol if start < protocol.spin_echo_ms / 2 < end else protocol.changed(spin_echo_ms=float(start + end))


def _check_length(case: Case, protocol: Protocol | None, length: int) -> None:
    source, name = case.source, case.series.name
    if isinstance(source, Dictionary | Model):
        made = "dictionary" if isinstance(source, Dictionary) else "model"
        samples, basis = (
            (source.signals.shape[1], source.basis)
            if isinstance(source, Dictionary)
            else (source.samples, source.expansion)
        )
        accepted = [samples] if basis is None else [len(basis), samples]
    else:
        assert protocol
        made, accepted = "protocol", [protocol.sample_count]
    if case.basis is not None:
        if isinstance(source, Model):
            raise InputError("A model keeps the basis that it was trained with; give a protocol or a dictionary.")
        if case.basis.shape != (accepted[0], length):
            raise InputError(
                f"The basis is {shape_text(case.basis.shape)}, but the {made} has {accepted[0]} frames "
                f"and {name} has {length} coefficients."
            )
    elif length not in accepted:
        remedy = f"Give the {made} that belongs to this scan"
        if not case.pre and length < accepted[0] and len(accepted) == 1:
            remedy += ", or, if these are subspace coefficients, their basis (--basis)"
        kind = "echoes" if case.pre else "frames"
        raise InputError(f"{name} has {length} {kind}, but the {made} has {' or '.join(map(str, accepted))}. {remedy}.")
    if case.pre and protocol and protocol.sample_count != length:
        raise InputError(f"{name} has {length} echoes, but its sidecar lists {protocol.sample_count} echo times.")
    if isinstance(protocol, Gesfidse) and max(protocol.free_decay_count, length - protocol.free_decay_count) < 3:
        raise InputError(f"{name} has too few echoes: at least three must lie on one side of the refocusing pulse.")

"""The protocol that a case is fitted under: its source's, completed from the scans and checked against them."""

from typing import Literal, NamedTuple, cast

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.core.notes import Note
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Role
from mrfviewer.mapping.header_protocol import (
    TRAIN_SETTINGS,
    has_tr_between_inversions,
    header_protocol,
    header_schedules,
)
from mrfviewer.mapping.pulses.measured import MeasuredPulses
from mrfviewer.mapping.signals.pair_headers import check_one_subject
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.setting_names import DOSE_SETTINGS, STANDS_FOR

# A setting is "variable" where a map or a range of its parameter takes its place.
Origin = Literal["scan", "given", "assumed", "measured", "variable"]
_FULL_RECOVERY = Note(
    "The headers give no time between inversions, so recovery is taken as complete. "
    "A Look-Locker or MOLLI readout then gives an apparent T1, which is too short."
)


class ProtocolInForce(NamedTuple):
    """Another tool's dictionary may leave the protocol unknown."""

    protocol: Protocol | None
    origins: dict[str, Origin]
    notes: list[Note]

    def with_pulses(self, pulses: MeasuredPulses | None) -> "ProtocolInForce":
        if not (pulses and self.protocol):
            return self
        measured = pulses.found.settings
        origins = self.origins | dict.fromkeys(pulses.measured_settings, cast(Origin, "measured"))
        return ProtocolInForce(self.protocol.changed(**measured), origins, [*self.notes, *pulses.notes])


def protocol_in_force(case: Case) -> ProtocolInForce:
    exam = case.exam.fingerprinted
    lengths = [series_length(volume) for volume in exam.images]
    if exam.is_pair:
        _check_pair(exam[Role.BEFORE_CONTRAST], exam.main, lengths)
    elif not (source := case.source or header_protocol(exam.main)) or (source.ratio and case.free_scale is not False):
        raise _not_alone(exam.main, has_source=bool(source))
    protocol = _starting_protocol(case)
    if case.fluid:
        protocol = _with_fluid(protocol, case)
    found = _completed(protocol, case) if protocol else ProtocolInForce(None, {}, [])
    _check_length(case, found.protocol, lengths[0])
    return found


def _with_fluid(protocol: Protocol | None, case: Case) -> Protocol:
    source = case.source or protocol
    assert source
    if not (protocol and (source.adjustable or "Fluid" in protocol.priors)):
        raise InputError(f"The {source.kind} holds no fluid. To separate it, give a protocol.")
    return protocol.with_fluid() if source.adjustable else protocol


def _not_alone(series: Volume, has_source: bool) -> InputError:
    if not has_source and series.varying - {"te_ms"}:
        cause = f"The headers of {series.name} give each frame's settings, but not the kind of sequence."
        return InputError(cause, Advice("Name it, as fisp, bssfp or se_epi, with", "protocol"))
    others = "" if has_source else ", or a protocol, a dictionary or a model"
    cause = f"{series.name} cannot be fitted alone. Give its pre-contrast scan too{others}."
    has_one_echo = not has_source and series.echo_times_ms is not None and len(series.echo_times_ms) == 1
    advice = Advice("Its headers give one echo time; if its frames are echoes, give", "echo_times_ms")
    return InputError(cause, advice if has_one_echo else None)


def _starting_protocol(case: Case) -> Protocol | None:
    protocol = case.source.protocol if case.source else None
    if not case.exam.is_pair:
        return protocol if case.source else header_protocol(case.exam.main)
    if protocol and not protocol.ratio:
        raise InputError(f"A pre-contrast scan was given, but {protocol.sequence} is fitted to a single series.")
    stored = (case.source.dictionary or case.source.model) if case.source else None
    if not protocol and stored and stored.echo_times_ms is not None:
        return Gesfidse().changed(echo_times_ms=stored.echo_times_ms.tolist())
    return protocol or Gesfidse()


def _check_pair(pre: Volume, post: Volume, lengths: list[int]) -> None:
    check_one_subject(pre.identity, post.identity)
    both = f"{pre.name} and {post.name}"
    if pre.grid != post.grid:
        raise InputError(f"{both} are on different grids: {shape_text(pre.grid)} and {shape_text(post.grid)} voxels.")
    if not pre.shares_grid(post):
        raise InputError(f"{both} are on different grids: their voxels differ in size, position or direction.")
    if lengths[0] != lengths[1]:
        raise InputError(f"{both} have unequal numbers of echoes: {lengths[0]} and {lengths[1]}.")


def _stated(volumes: list[Volume], protocol: Protocol) -> dict[str, object]:
    """The protocol's settings that the sidecars give, on which they have to agree."""
    stated: dict[str, object] = {}
    for volume in volumes:
        own: dict[str, object] = {**volume.settings, **header_schedules(volume, protocol)}
        if volume.echo_times_ms is not None and len(volume.echo_times_ms) > 1:
            own["echo_times_ms"] = volume.echo_times_ms.tolist()
        for key, value in own.items():
            if key in stated and _differ(stated[key], value) and key not in protocol.model_fields_set:
                raise InputError(f"{volumes[0].name} and {volume.name} differ in {key}, so they are not a pair.")
            if key in type(protocol).model_fields:
                stated[key] = value
    return stated


def _differ(first: object, second: object) -> bool:
    one, other = (np.asarray(each, float) for each in (first, second))
    return one.shape != other.shape or not np.allclose(one, other, rtol=0.01, atol=0.02)


def _completed(protocol: Protocol, case: Case) -> ProtocolInForce:
    name = case.exam.main.name
    source = case.source or protocol
    stated = _stated(case.exam.fingerprinted.images, protocol)
    own = {key for key in protocol.model_fields_set if getattr(protocol, key) != ()}
    overruled = [key for key in sorted(own & stated.keys()) if _differ(getattr(protocol, key), stated[key])]
    # Headers round a train's values and drop the signs of its flips, so a difference there only earns a note.
    binding = [key for key in overruled if key not in TRAIN_SETTINGS]
    if binding and not source.adjustable:
        ours, theirs = map(_brief, (stated[binding[0]], getattr(protocol, binding[0])))
        raise InputError(f"{name} has {binding[0]} {ours}, but the {source.kind} was made for {theirs}.")
    from_scan = {key: value for key, value in stated.items() if key not in own}
    if not source.adjustable:
        from_scan.pop("tr_ms", None)
    try:
        protocol = protocol.changed(**from_scan)
    except InputError as error:
        raise InputError(f"The sidecar of {name}: {error}") from error
    if not protocol.sample_count:
        raise _untimed(case.exam.main, protocol)
    given = own if source.adjustable else own - _left_at_default(protocol)
    # The dose by weight is never assumed, and it gives the dose in ppm.
    given = given | {"iron_mg_per_kg", *(DOSE_SETTINGS if getattr(protocol, "iron_mg_per_kg", None) else ())}
    idle = {key for key in ("r1_over_r2", "fluid_t1_ms", "fluid_t2_ms") if key not in protocol.settings_in_play}
    origins: dict[str, Origin] = {
        key: "scan" if key in from_scan else "given" if key in given else "assumed"
        for key in type(protocol).model_fields
        if key not in ("sequence", "ranges", *idle)
    }
    origins |= {key: "variable" for key in origins if STANDS_FOR.get(key) in (*case.given, *protocol.priors)}
    notes = [
        Note(f"{key} is taken from the protocol, although the scan's sidecar says otherwise.") for key in overruled
    ]
    if "inversion_ms" in stated and "tr_ms" not in own and not has_tr_between_inversions(case.exam.main):
        notes.append(_FULL_RECOVERY)
    return ProtocolInForce(protocol.completed(), origins, notes)


def _untimed(series: Volume, protocol: Protocol) -> InputError:
    if "inversion_ms" in type(protocol).model_fields:
        cause = f"The headers of {series.name} give no inversion time for each frame."
        return InputError(cause, Advice("Give inversion_ms with", "edits"))
    if series.dicom_series:
        stated = "no" if series.echo_times_ms is None else "one"
        cause = f"The headers of {series.name} give {stated} echo time for its {series.frame_count} frames."
        return InputError(cause, Advice("Give each frame's with", "echo_times_ms"))
    cause = f"{series.name} has no echo times: list them as EchoTime in its JSON sidecar."
    return InputError(cause, Advice("Or give", "echo_times_ms"))


def _left_at_default(protocol: Protocol) -> set[str]:
    """A dictionary stores every setting, also those of the subject that nobody gave when it was made."""
    fields = type(protocol).model_fields
    of_subject = fields.keys() & {"contrast_ppm", "haematocrit", "adc_um2_per_s"}
    return {key for key in of_subject if getattr(protocol, key) == fields[key].default}


def _brief(value: object) -> str:
    values = np.atleast_1d(np.asarray(value, float))
    return f"{values[0]:g}" if len(values) == 1 else f"{values[0]:g}…{values[-1]:g} ({len(values)} values)"


def _check_length(case: Case, protocol: Protocol | None, length: int) -> None:
    name = case.exam.main.name
    source = case.source if case.source and not case.source.adjustable else protocol
    assert source
    if case.basis is not None:
        if source.model and source.model.expansion is not case.basis:
            raise InputError("A model keeps the basis that it was trained with; give a protocol or a dictionary.")
        if case.basis.shape != (source.lengths[0], length):
            raise InputError(
                f"The basis is {shape_text(case.basis.shape)}, but the {source.kind} has {source.lengths[0]} frames "
                f"and {name} has {length} coefficients."
            )
    elif length not in source.lengths:
        cause = (
            f"{name} has {length} {'echoes' if case.exam.is_pair else 'frames'}, but the {source.kind} has "
            f"{' or '.join(map(str, source.lengths))}. Give the {source.kind} that belongs to this scan."
        )
        is_image_series = not case.exam.is_pair and isinstance(case.series, Volume)
        compressed = is_image_series and length < source.lengths[0] and len(source.lengths) == 1
        raise InputError(cause, Advice("If these are subspace coefficients, give", "basis") if compressed else None)
    if case.exam.is_pair and protocol and protocol.sample_count != length:
        raise InputError(f"{name} has {length} echoes, but its sidecar lists {protocol.sample_count} echo times.")


def series_length(volume: Volume) -> int:
    if sum(size > 1 for size in volume.data.shape[3:]) != 1:
        kind = "a single 3-D image" if volume.data.size == np.prod(volume.grid) else "an image with too many axes"
        raise InputError(
            f"{volume.name} is {kind} ({shape_text(volume.data.shape)}); a fit needs a 4-D series of echoes or frames."
        )
    return int(np.prod(volume.data.shape[3:]))

"""Which of an exam's further scans an image is."""

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.volume import Volume
from mrfviewer.io.images.names import words_in
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.exam import FURTHER_ROLES, Image, Role
from mrfviewer.mapping.signals.map_units import unit_factor

Scan = Volume | str | PathLike[str]

_WORDS = {
    Role.SPIN_ECHOES: {"msme", "mese", "mse", "mems", "semc", "cpmg"},
    Role.GRADIENT_ECHOES: {"mge", "megre", "mgre", "mgems", "mffe"},
    Role.DIFFUSION: {"dwi", "dw", "dti", "adc", "adcmap", "dadc", "diff", "diffusion"},
}
# These name a family of sequences, of which only those with several echoes are trains.
_FAMILIES = {
    Role.SPIN_ECHOES: {"se", "spin", "spinecho"},
    Role.GRADIENT_ECHOES: {"gr", "gre", "ffe", "gradient", "gradientecho"},
}
_PAIR_SEQUENCE = re.compile(r"ge[s_-]?fids?e|gesse|mgese", re.IGNORECASE)
# Narrower than what a map may hold, so that the frame of the ADC's own SD falls outside.
_TISSUE_ADC = 300, 3000
# Frames whose medians lie within this factor may all be diffusion-weighted images, whose b-values were lost.
_WEIGHTED_RANGE = 30
# Single images that a scanner derives from diffusion, and whose values may pass for an ADC.
_NO_ADC = {"fa", "colfa", "tracew"}


def role_of(volume: Volume) -> Role | None:
    """By its header, or else by its name. None if neither tells, and for a scan of the pair."""
    names = *volume.sequence_names, volume.name
    if has_pair_sequence(volume):
        return None
    if volume.frame_count == 1 and _NO_ADC & words_in(" ".join(names)) and "adc" not in words_in(volume.name):
        return None
    if volume.b_values is not None and volume.b_values.any():
        return Role.DIFFUSION
    role = _first_named(names, _WORDS)
    several_echoes = volume.echo_times_ms is not None and len(set(volume.echo_times_ms)) > 2
    # Gradient echoes about a spin echo are the pair's own sequence.
    if role is None and several_echoes and "spin_echo_ms" not in volume.settings:
        role = _first_named(names, _FAMILIES)
    # A map that was made from a train inherits its header.
    return role if role is Role.DIFFUSION or volume.frame_count > 1 else None


def has_pair_sequence(volume: Volume) -> bool:
    """Whether its header or its name speaks of the sequence of a vascular pair."""
    return any(map(_PAIR_SEQUENCE.search, (*volume.sequence_names, volume.name)))


def _first_named(names: Iterable[str], words: Mapping[Role, set[str]]) -> Role | None:
    """From the first of the names that speaks of one role alone."""
    for name in names:
        roles = [role for role in words if words[role] & words_in(name)]
        if len(roles) == 1:
            return roles[0]
    return None


def has_b_values(volume: Volume) -> bool:
    """Whether it is a series to fit an ADC to. A scanner's results may keep the b-values of their series."""
    return volume.b_values is not None and len(volume.b_values) == volume.frame_count > 1


def adc_frame(volume: Volume) -> int | None:
    """The one frame that can be an ADC, counted from 1 as `Choices.frame` is; None if none can, or several."""
    frames = enumerate(np.moveaxis(volume.frames.real, 3, 0), 1)
    medians = {number: float(np.median(values)) for number, frame in frames if len(values := frame[frame > 0])}
    if len(medians) > 1 and max(medians.values()) < _WEIGHTED_RANGE * min(medians.values()):
        return None
    found = [number for number, median in medians.items() if unit_factor("µm²/s", median, _TISSUE_ADC)]
    return found[0] if len(found) == 1 else None


def told_role(volume: Volume) -> Role:
    """`role_of`, where there is nobody to ask."""
    if role := role_of(volume):
        return role
    kinds = ", ".join(role.keyword for role in FURTHER_ROLES)
    raise InputError(
        f"Neither the header nor the name of {volume.name} says that it is a spin-echo train, a gradient-echo train "
        "or diffusion.",
        Advice("If it is, give", further=f"KIND=FILE, where KIND is one of {kinds}"),
    )


def one_of_each(scans: Iterable[tuple[Role, Image]], name: Callable[[Image], str]) -> dict[Role, Image]:
    found: dict[Role, Image] = {}
    for role, scan in scans:
        if role in found:
            raise InputError(f"An exam has one {role.noun}, but {name(found[role])} and {name(scan)} were both given.")
        found[role] = scan
    return found


def stated_role(word: str) -> Role:
    """A further scan's role, from its keyword or its own value."""
    for role in FURTHER_ROLES:
        if word.lower().replace("_", "-") in (role.keyword, role):
            return role
    raise InputError(f"{word!r} is no kind of further scan: {', '.join(role.keyword for role in FURTHER_ROLES)}.")


def by_role(scans: Scan | Iterable[Scan] | Mapping[Role, Scan] | Mapping[str, Scan]) -> dict[Role, Volume]:
    """Further scans, read if they are files. Without keys, they get the roles that they tell."""
    if isinstance(scans, Mapping):
        return {stated_role(word): _volume(scan) for word, scan in scans.items()}
    volumes = map(_volume, [scans] if isinstance(scans, Volume | str | PathLike) else scans)
    return one_of_each(((told_role(volume), volume) for volume in volumes), lambda volume: volume.name)


def _volume(scan: Scan) -> Volume:
    return scan if isinstance(scan, Volume) else load_volume(scan)

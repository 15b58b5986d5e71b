"""What a Pulseq file's definitions tell of a protocol, beside what its pulses do: the field, the dose and the ranges."""

from typing import Any

from mrfviewer.sequences.protocol import Protocol

_NAMES = {"field_T": "B0", "contrast_ppm": "ContrastPpm", "haematocrit": "Haematocrit", "adc_um2_per_s": "Diffusivity"}
_RANGE = "Range"


def protocol_definitions(protocol: Protocol) -> dict[str, Any]:
    settings = {name: getattr(protocol, key) for key, name in _NAMES.items() if hasattr(protocol, key)}
    return settings | {_RANGE + name: list(ends) for name, ends in protocol.ranges.items()}


def defined_settings(definitions: dict[str, Any], kind: type[Protocol]) -> dict[str, Any]:
    settings = {key: definitions[name] for key, name in _NAMES.items() if name in definitions and key in kind.model_fields}
    ranges = {name: tuple(definitions[_RANGE + name]) for name in kind.bounds if _RANGE + name in definitions}
    return settings | ({"ranges": ranges} if ranges else {})


def frame_count(definitions: dict[str, Any]) -> int:
    """How many frames the readouts run through in each shot; 1 where the file does not say."""
    frames = definitions.get("Frames")
    return int(frames) if isinstance(frames, float) and 1 <= frames < 1e9 else 1

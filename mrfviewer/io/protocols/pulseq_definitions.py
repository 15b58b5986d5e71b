"""What a Pulseq file's definitions tell beside what it plays: its frames and matrix, the field, dose and ranges."""

from typing import Any

import numpy as np

from mrfviewer.sequences.protocol import Protocol

_NAMES = {"field_T": "B0", "contrast_ppm": "ContrastPpm", "haematocrit": "Haematocrit", "adc_um2_per_s": "Diffusivity"}
_RANGE = "Range"


def protocol_definitions(protocol: Protocol) -> dict[str, Any]:
    settings = {name: getattr(protocol, key) for key, name in _NAMES.items() if hasattr(protocol, key)}
    return settings | {_RANGE + name: list(ends) for name, ends in protocol.ranges.items()}


def defined_settings(definitions: dict[str, Any], kind: type[Protocol]) -> dict[str, Any]:
    settings = {
        key: definitions[name] for key, name in _NAMES.items() if name in definitions and key in kind.model_fields
    }
    ranges = {name: tuple(definitions[_RANGE + name]) for name in kind.bounds if _RANGE + name in definitions}
    return settings | ({"ranges": ranges} if ranges else {})


def frame_count(definitions: dict[str, Any]) -> int:
    """How many frames the readouts run through in each shot; 1 where the file does not say."""
    frames = definitions.get("Frames")
    return int(frames) if isinstance(frames, float) and 1 <= frames < 1e9 else 1


def matrix_of(definitions: dict[str, Any]) -> tuple[int, ...] | None:
    sizes = np.ravel(definitions.get("Matrix", ()))
    is_stated = sizes.dtype.kind in "fi" and len(sizes) == 3 and ((sizes >= 1) & (sizes < 1e5)).all()
    return tuple(sizes.astype(int).tolist()) if is_stated else None

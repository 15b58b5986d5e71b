"""The lists that a protocol keeps in other files: text tables, MATLAB vectors and Pulseq sequences."""

import re
from collections.abc import Callable
from functools import cache, partial
from math import pi
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.units import factors_to
from mrfviewer.io.tables import Table, read_table
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.gradient_echo import GradientEcho
from mrfviewer.sequences.protocol import Protocol

# The words by which a column or variable names each setting. The first setting to match takes it.
_WORDS = {
    "refocus_deg": {"refocus", "refocusing"},
    "receiver_phase_deg": {"receiver", "adc"},
    "rf_phase_deg": {"phase", "phases", "ph", "phi"},
    "flip_deg": {"flip", "flips", "flipangle", "flipangles", "fa", "fas", "alpha", "excitation"},
    "tr_ms": {"tr", "trs", "repetition", "repetitiontime"},
    "te_ms": {"te", "tes", "echo", "echotime", "echotimes"},
    "inversion_ms": {"ti", "tis", "inversion", "inversiontime"},
}
_UNITS = factors_to("ms") | factors_to("°")
_JOINED = re.compile(
    "(?:variable|var|nominal|rf|mrf)?"
    f"({'|'.join(word for words in _WORDS.values() for word in sorted(words))})"
    "(?:angles?|times?)?(?:array|list|pattern|schedule|train|values)?(ms|us|sec|deg|rad|offset|extension)?"
)
# Times below these are in seconds.
_LEAST_MS = {"te_ms": 0.02, "tr_ms": 1.0}
# Words that mark a column as relative, and what makes it absolute.
_RELATIVE = {"fraction": "scale", "relative": "scale", "extension": "offset", "offset": "offset"}

# Each column is parsed only when asked for, since others may hold text.
Columns = dict[str, Callable[[], np.ndarray]]


def resolve_schedules(settings: dict[str, Any], kind: type[Protocol], folder: Path) -> dict[str, Any]:
    """The settings, with `schedule` and every reference to a file replaced by numbers."""
    settings = dict(settings)
    if kind in (Gesfidse, GradientEcho) and _is_pulseq(str(settings.get("schedule"))):
        from mrfviewer.io.protocols.pulseq_echoes import read_pulseq_echoes

        settings = read_pulseq_echoes(_path(folder, settings.pop("schedule")), kind is Gesfidse) | settings
    pulseq = cache(lambda file: _read_pulseq(_path(folder, file), settings))
    read = cache(lambda file: _pulseq_columns(pulseq(file)) if _is_pulseq(file) else _read_columns(_path(folder, file)))
    keys = [key for key in (*_WORDS, "echo_times_ms", "slice_profile") if key in kind.model_fields]
    if "schedule" in settings:
        file = str(settings.pop("schedule"))
        if not (found := [key for key in keys if _columns_for(key, read(file))]):
            raise InputError(f"{file} names no setting of this sequence; it holds {', '.join(read(file))}.")
        settings = dict.fromkeys(found, file) | settings
        _check_required(settings, kind, file, read(file))
        if _is_pulseq(file):
            settings = _pulseq_events(pulseq(file), settings, kind) | settings
    for key in keys:
        if reference := _reference(key, settings.get(key)):
            values = _values(key, read(reference["file"]), **reference)
            settings[key] = values.item() if len(values) == 1 else values.tolist()
    return settings


def _path(folder: Path, file: str) -> Path:
    return folder / file.replace("\\", "/")


def _is_pulseq(file: str) -> bool:
    return file.lower().endswith(".seq")


def _read_pulseq(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    from mrfviewer.io.protocols.pulseq import read_pulseq

    return read_pulseq(path, settings.get("every_repeat"), bool(settings.get("repeats") or settings.get("periodic")))


def _pulseq_columns(train: dict[str, Any]) -> Columns:
    return {name: train[name].copy for name in _WORDS if name in train}


def _pulseq_events(train: dict[str, Any], settings: dict[str, Any], kind: type[Protocol]) -> dict[str, Any]:
    """What the file tells beside its lists."""
    events = {name: value for name, value in train.items() if name not in _WORDS}
    if settings.get("periodic"):
        events.pop("repeats", None)
    # A stated efficiency covers all that an inversion loses.
    if "inversion_efficiency" in settings:
        events.pop("inversion_pulse_efficiency", None)
        events.pop("inversion_transverse_ms", None)
    if "preparations" in kind.model_fields:
        return events
    if events.keys() & {"preparations", "unread_pulses", "repeats"}:
        raise InputError("the schedule has preparations, dummy pulses or repeats, which only fisp and bssfp take.")
    return {}


def _check_required(settings: dict[str, Any], kind: type[Protocol], file: str, columns: Columns) -> None:
    missing = [key for key, field in kind.model_fields.items() if field.is_required() and key not in settings]
    if missing:
        unused = [name for name in columns if not _setting(name)]
        choice = (
            f'; it also holds {", ".join(unused)}. Choose one with {missing[0]} = {{ file = "{file}", column = ... }}'
        )
        raise InputError(f"neither the protocol nor {file} gives {' or '.join(missing)}{choice if unused else ''}.")


def _reference(key: str, given: object) -> dict[str, Any]:
    """Where a setting's values are kept; empty if the protocol holds them itself."""
    if isinstance(given, str) and not re.fullmatch(r"[-+\d.\s]*", given):
        return {"file": given}
    if not isinstance(given, dict):
        return {}
    reference = {name.lower(): value for name, value in given.items()}
    kinds = {"file": (str,), "column": (str, int), "unit": (str,), "scale": (int, float), "offset": (int, float)}
    if "file" not in reference or any(not isinstance(v, kinds.get(k, ())) for k, v in reference.items()):
        raise InputError(f'{key}: name a file as {{ file = "name", column = 1, unit = "s", scale = 1, offset = 0 }}.')
    return reference


def _words(name: str) -> set[str]:
    return _whole_words(name) | _joined_words(name)


def _whole_words(name: str) -> set[str]:
    return set(re.findall(r"[a-zµ]+", name.lower()))


def _joined_words(name: str) -> set[str]:
    """Those of a name such as VariableTR or FlipAnglesRad. EchoSpacing and minTE name something else."""
    matches = (_JOINED.fullmatch(word) for word in _whole_words(name))
    return {word for match in matches if match for word in match.groups() if word}


def _setting(name: str) -> str | None:
    return next((key for key, words in _WORDS.items() if words & _words(name)), None)


def _columns_for(key: str, columns: Columns) -> list[str]:
    """Those that name it plainly, or failing them, those that join it to other words."""
    key = key.replace("echo_times", "te")
    found = [name for name in columns if _setting(name) == key]
    return [name for name in found if _WORDS[key] & _whole_words(name)] or found


def _values(
    key: str, columns: Columns, file: str, column: str | int | None = None, unit: str = "", **change: float
) -> np.ndarray:
    if column is None:
        only = [name for name in columns if len(columns) == 1 and (key == "slice_profile" or not _setting(name))]
        matches = _columns_for(key, columns) or only
    else:
        matches = [name for i, name in enumerate(columns, 1) if str(column).lower() in (name.lower(), str(i))]
    if len(matches) != 1:
        raise InputError(
            f'{key}: {file} holds {", ".join(columns)}; choose one with {key} = {{ file = "{file}", column = ... }}.'
        )
    name = matches[0]
    words = _words(name)
    for word, needed in _RELATIVE.items():
        if word in words and needed not in change and not key.endswith("phase_deg"):
            raise InputError(
                f"{key}: {name!r} in {file} is relative to a value that the file does not give; "
                f'write {key} = {{ file = "{file}", {needed} = ... }}.'
            )
    named = next((factor for word, factor in _UNITS.items() if word in words), None)
    factor = _factor(key, unit) * change.get("scale", 1) if unit else change.get("scale", named)
    unstated = factor is None
    values = columns[name]() * (1 if factor is None else factor) + change.get("offset", 0)
    if key.endswith("_deg") and unstated and abs(np.abs(values).max() - pi) < 1e-4:
        return np.degrees(values)
    # Neither flips of a few degrees nor an RF phase cycle of π degrees are ever meant.
    if key.endswith("_deg") and unstated and 0 < np.abs(values).max() <= (2.001 if "phase" in key else 1.001) * pi:
        raise InputError(
            f"{key}: the angles in {file} reach only {np.abs(values).max():.3g}; "
            f'write {key} = {{ file = "{file}", unit = "rad" }} for radians, or unit = "deg" for degrees.'
        )
    if unstated and 0 < values.max() < _LEAST_MS.get(key, 0):
        raise InputError(f'{key}: {file} looks like seconds; write {key} = {{ file = "{file}", unit = "s" }}.')
    return values


def _factor(key: str, unit: str) -> float:
    factors = factors_to("°" if key.endswith("_deg") else "ms")
    if (factor := factors.get(unit.strip().lower())) is None:
        raise InputError(f"{key}: unit is one of {', '.join(factors)}, not {unit!r}.")
    return factor


def _read_columns(path: Path) -> Columns:
    if path.suffix.lower() == ".mat":
        from mrfviewer.io.matlab import read_mat

        vectors = {
            name: value.ravel().copy
            for name, value in read_mat(path).items()
            if isinstance(value, np.ndarray) and np.isrealobj(value) and 0 < value.size == max(value.shape)
        }
        if not vectors:
            raise InputError(f"{path.name} holds no vector of real numbers.")
        return dict(vectors)
    return _table_columns(read_table(path))


def _table_columns(table: Table) -> Columns:
    width = len(table.rows[0])
    if len(table.rows) == 1 and not table.header:
        return {"one row": lambda: np.concatenate([table.numbers(index) for index in range(width)])}
    names = table.header or ("",) * width
    return {
        name if name and names.count(name) == 1 else f"{name} column {index + 1}".strip(): partial(table.numbers, index)
        for index, name in enumerate(names)
    }

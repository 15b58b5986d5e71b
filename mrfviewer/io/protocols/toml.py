"""Protocols as TOML files."""

import json
import tomllib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.protocols.schedules import resolve_schedules
from mrfviewer.sequences.catalogue import make_protocol, protocol_class
from mrfviewer.sequences.preparations import Preparation
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.relaxometry import MEASURABLE_SETTINGS
from mrfviewer.sequences.trains import EVENT_SETTINGS

FORMAT_VERSION = 2
_SINCE_VERSION_2 = {*EVENT_SETTINGS, "slice_weights", "r1_over_r2", "first_echo_gain", "fluid_t1_ms", "fluid_t2_ms"}
MAX_BYTES = 2**23
BUILT_IN = ("gesfidse", "fisp", "bssfp")


def load_protocol(source: Path | str) -> Protocol:
    """Read a TOML file, with the schedule files that it names, or a Pulseq sequence; or take one of `BUILT_IN`."""
    path = Path(source)
    if (name := str(source).lower()) in BUILT_IN and not path.is_file():
        path = Path(str(files("mrfviewer.resources") / "protocols" / f"{name}.toml"))
    if path.suffix.lower() == ".seq":
        from mrfviewer.io.protocols.pulseq_echoes import pulseq_protocol

        return _protocol(pulseq_protocol(path), path.parent)
    with reading(path, "a TOML protocol"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_BYTES >> 20} MB, the limit for a protocol.")
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    try:
        return _protocol(settings, path.parent)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def pulseq_file_of(path: Path) -> Path | None:
    """The Pulseq sequence that a protocol takes its schedule from, if it does."""
    if path.suffix.lower() == ".seq":
        return path
    with reading(path, "a TOML protocol"):
        settings = _respelled(tomllib.loads(path.read_text(encoding="utf-8-sig")), ["schedule"])
    schedule = str(settings.get("schedule", "")).replace("\\", "/")
    return path.parent / schedule if schedule.lower().endswith(".seq") else None


def save_protocol(protocol: Protocol, path: Path) -> None:
    """Write every setting, defaults and schedules included, so that the file stands alone.

    What a scan can measure is left out unless it was stated, since the file would state it.
    """
    unstated = set(MEASURABLE_SETTINGS) - protocol.model_fields_set
    settings = protocol.model_dump(exclude={"ranges", *unstated}, exclude_none=True)
    version = FORMAT_VERSION if settings.keys() & _SINCE_VERSION_2 else 1
    preparations = settings.pop("preparations", ())
    lines = _assignments({"format_version": version} | settings)
    for preparation in preparations:
        lines += ["", "[[preparations]]", *_assignments(preparation)]
    lines += ["", "[ranges]", *_assignments(protocol.priors), ""]
    with atomic(Path(path)) as target:
        target.write_text("\n".join(lines), encoding="utf-8")


def _assignments(settings: dict[str, Any]) -> list[str]:
    """Numbers, plain text and lists of numbers are spelled alike in JSON and TOML."""
    return [f"{key} = {json.dumps(value)}" for key, value in settings.items() if value != ()]


def _protocol(settings: dict[str, Any], folder: Path) -> Protocol:
    settings = _respelled(settings, ["sequence", "format_version", "schedule"])
    if settings.pop("format_version", FORMAT_VERSION) not in range(1, FORMAT_VERSION + 1):
        raise InputError("it was written by a newer mrfviewer; upgrade to open it.")
    kind = protocol_class(settings.get("sequence"))
    settings = _respelled(settings, kind.model_fields)
    if isinstance(settings.get("ranges"), dict):
        settings["ranges"] = _respelled(settings["ranges"], kind.bounds)
    if "preparations" in settings:
        settings["preparations"] = _preparations(settings["preparations"])
    return make_protocol(resolve_schedules(settings, kind, folder))


def _preparations(tables: Any) -> list[dict[str, Any]]:
    tables = tables if isinstance(tables, list) else [tables]
    if not all(isinstance(table, dict) for table in tables):
        raise InputError('preparations: give each as a table, such as { kind = "inversion", delay_ms = 20 }.')
    return [_respelled(table, Preparation.model_fields) for table in tables]


def _respelled(settings: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The settings, with each key in the letter case of the name that it matches."""
    spelling = {name.lower(): name for name in names}
    result = {}
    for key, value in settings.items():
        if (name := spelling.get(key.lower(), key)) in result:
            raise InputError(f"{name} is given twice.")
        result[name] = value
    return result

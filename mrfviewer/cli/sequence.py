"""The flags that describe an exported Pulseq sequence."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from mrfviewer.cli.flags import Flag, declare
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings


def _flag(kind: Any, help_text: str, name: str, metavar: str) -> Flag:
    return declare(kind | None, None, f"For a .seq: {help_text}", name, metavar=metavar)


SEQUENCE = {
    "pixel_mm": _flag(float, "the pixel size.", "--pixel-mm", "MM"),
    "fov_mm": _flag(str, "or the field of view: the longer side, or ROWS,COLUMNS.", "--fov-mm", "MM"),
    "slice_mm": _flag(float, "the slice's thickness.", "--slice-mm", "MM"),
    "te_ms": _flag(float, "a plain gradient echo's TE. [default: short]", "--te-ms", "MS"),
    "tr_ms": _flag(float, "TR. [default: the shortest, or 4000 for GESFIDSE]", "--tr-ms", "MS"),
    "flip_deg": _flag(float, "the flip angle. [default: 10, or 90 for GESFIDSE]", "--flip-deg", "DEG"),
    "wait_ms": _flag(float, "repeat a FISP train after this wait, not after full recovery.", "--wait-ms", "MS"),
    "arms_per_frame": _flag(int, "each frame takes this many arms in turn. [default: all]", "--arms-per-frame", "N"),
    "limits": _flag(
        Literal["modest", "clinical", "preclinical"],
        "the limits of a modest, clinical or preclinical scanner.",
        "--limits",
        "KIND",
    ),
    "gradient_mt_per_m": _flag(float, "the largest gradient, in mT/m.", "--max-gradient", "G"),
    "slew_t_per_m_s": _flag(float, "the largest slew rate, in T/m/s.", "--max-slew", "S"),
    "b1_ut": _flag(float, "the largest B1, in µT.", "--max-b1", "B1"),
}


def given_for_sequence(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: flags[name] for name in SEQUENCE if flags.get(name) is not None}


def sequence_settings(given: dict[str, Any], defaults: "ExportSettings") -> "ExportSettings":
    from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS

    given = dict(given)
    preset = SCANNERS[given.pop("limits")] if "limits" in given else defaults.limits
    limits = replace(preset, **{name: given.pop(name) for name in vars(preset) if name in given})
    if "pixel_mm" in given and "fov_mm" in given:
        raise InputError("Give --pixel-mm or --fov-mm, not both.")
    if "pixel_mm" in given:
        given["fov_mm"] = None
    elif "fov_mm" in given:
        given["fov_mm"] = _sides_mm(given["fov_mm"])
    return replace(defaults, limits=limits, **given)


def _sides_mm(text: str) -> float | tuple[float, ...]:
    try:
        sides = tuple(map(float, text.lower().replace("x", ",").split(",")))
    except ValueError:
        raise InputError(f"--fov-mm takes one number or two, such as 220 or 220,180, not {text!r}.") from None
    return sides if len(sides) > 1 else sides[0]

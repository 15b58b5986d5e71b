"""The shared flags, and the settings that they stand for. A flag has the name of its field."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer

from mrfviewer.cli.flags import Flag, declare, option
from mrfviewer.core.errors import InputError
from mrfviewer.mapping.methods import METHODS

if TYPE_CHECKING:
    from mrfviewer.io.choices import Choices
    from mrfviewer.io.dictionaries.layouts import Layout
    from mrfviewer.mapping.request import FitSettings
    from mrfviewer.sequences.protocol import Protocol

Folder = Annotated[Path, option("The folder to write to.", "-o", "--output", metavar="DIR")]
Output = Annotated[Path, option("The file to write.", "-o", "--output", metavar="FILE")]
PreFile = Annotated[Path | None, option("The series before contrast.", metavar="FILE")]
ProtocolArgument = Annotated[Path, typer.Argument(help="A protocol file, or gesfidse, fisp or bssfp.")]
Edits = Annotated[
    list[str] | None,
    option(
        "Change a setting or a range: contrast_ppm=2.35, B1=0.7,1.3. May be repeated.", "--set", metavar="KEY=VALUE"
    ),
]

SOURCE = {
    "protocol": declare(Path | None, None, "A protocol file, or a sequence's name.", metavar="TOML"),
    "dictionary": declare(Path | None, None, "A dictionary, .npz or .mat.", metavar="FILE"),
    "model": declare(Path | None, None, "A model from `train`.", metavar="FILE"),
    "edits": Flag(Edits),
}
OPTIONS = {
    "method": declare(
        Literal[*METHODS], "gllim", "Only gllim and refined, which checks it by sampling, give uncertainty."
    ),
    "free_scale": declare(
        Literal["free", "fixed"] | None,
        None,
        "Whether each voxel has an unknown scale. [default: free, but fixed for ratios]",
        "--scale",
    ),
    "noise": declare(float | None, None, "The noise SD. [default: measured]", min=1e-30, metavar="SD"),
    "fluid": declare(bool, False, "Map the share of fluid, and T1 and T2 of the rest.", "--fluid"),
    "reference_bvf": declare(
        float | None, None, "Set the dose so that the reference region has this BVf.", metavar="%"
    ),
}
REMEDIES = {
    "corrupt_echoes": declare(str, "", "Leave out these echoes or frames, counted from 1.", metavar="N,N"),
    "spikes": declare(bool, False, "Find and ignore single samples that are far off.", "--spikes"),
    "uneven_noise": declare(bool, False, "Some voxels or entries are far noisier than the rest.", "--uneven-noise"),
    "hidden_variation": declare(bool, False, "The dictionary varies in ways it does not label.", "--hidden-variation"),
    "noisy_maps": declare(bool, False, "Let similar neighbours inform each voxel.", "--noisy-maps"),
    "simulations": declare(int | None, None, "Simulate only this many, where the scan lies.", min=256, max=2**18),
}
LAYOUT = {
    "signals": declare(str, "", "The dictionary's variable of signals.", metavar="VAR"),
    "parameters": declare(str, "", "The dictionary's variable of parameters.", metavar="VAR"),
    "names": declare(str, "", "The names of those parameters.", metavar="T1,T2"),
    "units": declare(str, "", "Their units in the file.", metavar="s,s"),
    "basis": declare(
        str | None, None, "The subspace basis: a file, or a variable of the dictionary.", metavar="FILE|VAR"
    ),
    "stacked": declare(str, "", "How its real array holds complex signals.", metavar="halves|interleaved"),
}
CHOICES = {
    "series": declare(
        str | None, None, "Which series of a folder to read; several, with commas, are joined.", metavar="KEY"
    ),
    "variable": declare(str | None, None, "Which array of a .mat, .npz or HDF5 file to read.", metavar="NAME"),
    "axes": declare(str | None, None, "The order of an array's axes; t is echoes or frames.", "--axes", metavar="xyzt"),
    "voxel_size_mm": declare(str | None, None, "In mm, in place of the file's.", "--voxel-size", metavar="X,Y,Z"),
    "echo_times_ms": declare(str | None, None, "In ms, in place of the file's.", "--echo-times", metavar="MS,MS,..."),
    "phase": declare(Path | None, None, "The phase of a magnitude series.", metavar="FILE"),
    "imaginary": declare(Path | None, None, "The imaginary part of a real series.", metavar="FILE"),
    "phase_unit": declare(
        str | None, None, "radians, milliradians, degrees, 12-bit, 13-bit or 16-bit.", metavar="UNIT"
    ),
    "coefficients": declare(
        str | None, None, "How a series holds subspace coefficients: halves, interleaved or leading.", metavar="ORDER"
    ),
}
RAW = {
    "trajectory": declare(Path | None, None, "Raw data's trajectory: an array, or a Pulseq .seq.", metavar="FILE"),
    "lines": declare(Path | None, None, "The lines that a Cartesian array holds: a mask or a list.", metavar="FILE"),
    "frames": declare(
        str | None,
        None,
        "What counts raw frames: contrast, repetition, set, phase or order; or how many.",
        metavar="BY",
    ),
    "matrix": declare(str | None, None, "The images' size, for a trajectory. [default: the file's]", metavar="X,Y"),
    "trajectory_unit": declare(
        str | None, None, "Such as cycles/pixel, cycles/fov or cycles/m. [default: judged by its reach]", metavar="UNIT"
    ),
    "dwell_us": declare(float | None, None, "Between a readout's points, to correct off-resonance.", metavar="µS"),
}
FIT = SOURCE | OPTIONS | REMEDIES | LAYOUT


def choices_from(flags: dict[str, Any]) -> "Choices":
    from mrfviewer.io.choices import Choices

    return Choices().changed(**_of(CHOICES | RAW, flags))


def layout_from(flags: dict[str, Any]) -> "Layout":
    from mrfviewer.io.dictionaries.layouts import Layout

    given = _of(LAYOUT, flags)
    for key in ("names", "units"):
        given[key] = tuple(word.strip() for word in given[key].split(",")) if given[key] else ()
    return Layout(**given)


def settings_from(flags: dict[str, Any]) -> "FitSettings":
    from mrfviewer.mapping.remedies import Remedies
    from mrfviewer.mapping.request import FitSettings

    options = _of(OPTIONS, flags)
    options["free_scale"] = is_free(options["free_scale"])
    remedies = _of(REMEDIES, flags)
    remedies["corrupt_echoes"] = _echo_numbers(remedies["corrupt_echoes"])
    basis = flags.get("basis")
    is_file = basis and (not flags["dictionary"] or Path(basis).exists() or basis.endswith((".npy", ".mat", ".cfl")))
    return FitSettings(
        **_source_fields(flags.get("protocol"), flags.get("dictionary"), flags.get("model")),
        layout=layout_from(flags | {"basis": None} if is_file else flags),
        edits=assignments_from("--set", flags.get("edits")),
        basis=Path(flags["basis"]) if is_file else None,
        remedies=Remedies(**remedies),
        **options,
    )


def protocol_from(protocol: Path, edits: list[str] | None) -> "Protocol":
    from mrfviewer.mapping.library import Library, holds_simulations
    from mrfviewer.sequences.setting_names import edited

    if holds_simulations(protocol):
        raise InputError(f"{protocol.name} is not a protocol; give a TOML file or a sequence's name.")
    settings = settings_from({"protocol": protocol, "edits": edits})
    return edited(cast("Protocol", Library().source(settings)), settings.edits)


def assignments_from(flag: str, texts: list[str] | None) -> dict[str, str]:
    if wrong := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}.")
    return {key.strip(): value for key, value in (text.split("=", 1) for text in texts or ())}


def is_free(scale: str | None) -> bool | None:
    return None if scale is None else scale == "free"


def check_output(output: Path, suffixes: tuple[str, ...], *inputs: Path) -> None:
    if not output.name.lower().endswith(suffixes):
        raise InputError(f"{output.name} must end in {' or '.join(suffixes)}.")
    if output.resolve() in (each.resolve() for each in inputs):
        raise InputError(f"{output.name} is an input; choose another name for the output.")


def _of(group: dict[str, Flag], flags: dict[str, Any]) -> dict[str, Any]:
    """A command may lack some of a group's flags."""
    return {name: flags.get(name, each.default) for name, each in group.items()}


def _echo_numbers(text: str) -> tuple[int, ...]:
    words = text.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) for word in words):
        raise InputError(f"--corrupt-echoes takes numbers counted from 1, such as 3,17, not {text!r}.")
    return tuple(map(int, words))


def _source_fields(protocol: Path | None, dictionary: Path | None, model: Path | None) -> dict[str, Any]:
    from mrfviewer.mapping.library import is_model

    if sum(each is not None for each in (protocol, dictionary, model)) > 1:
        raise InputError("Give only one of --protocol, --dictionary and --model.")
    if model and not is_model(model):
        raise InputError(f"{model.name} is not a model; `mrfviewer train` makes one from a dictionary.")
    if protocol and not protocol.suffix and not protocol.exists() and len(protocol.parts) == 1:
        return {"sequence": protocol.name.lower()}
    return {"fingerprints": protocol or dictionary or model}

"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import typer

from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.core.protocol import Protocol
    from mrfviewer.io.dictionaries import Layout
    from mrfviewer.mapping.remedies import Remedies


Method = Literal["gllim", "refined", "match", "fast-match", "network", "closed-form"]
Scale = Literal["free", "fixed"]
Covariance = Literal["diagonal", "isotropic", "shared-diagonal", "shared-isotropic"]
Arrangement = Literal["grid", "planes", "lightbox"]
Confidence = Literal["fade", "threshold", "sd", "width", "off"]


def option(help_text: str, *flags: str, metavar: str | None = None, **limits: Any) -> Any:
    return typer.Option(*flags, help=help_text, metavar=metavar, **limits)


Folder = Annotated[Path, option("The folder to write to.", "-o", "--output", metavar="DIR")]
Output = Annotated[Path, option("The file to write.", "-o", "--output", metavar="FILE")]
Settings = Annotated[
    list[str] | None,
    option(
        "Change a setting or a range: contrast_ppm=2.35, B1=0.7,1.3. May be repeated.", "--set", metavar="KEY=VALUE"
    ),
]
ScaleOption = Annotated[
    Scale | None, option("Whether each voxel has an unknown scale. [default: free, but fixed for ratios]")
]
PreFile = Annotated[Path | None, option("The series before contrast.", metavar="FILE")]
ProtocolFile = Annotated[Path | None, option("A protocol file, or a sequence's name.", metavar="TOML")]
DictionaryFile = Annotated[Path | None, option("A dictionary, .npz or .mat.", metavar="FILE")]
ModelFile = Annotated[Path | None, option("A model from `train`.", metavar="FILE")]
MethodOption = Annotated[Method, option("Only gllim and refined, which checks it by sampling, give uncertainty.")]
Signals = Annotated[str, option("The dictionary's variable of signals.", metavar="VAR")]
Parameters = Annotated[str, option("The dictionary's variable of parameters.", metavar="VAR")]
Names = Annotated[str, option("The names of those parameters.", metavar="T1,T2")]
Units = Annotated[str, option("Their units in the file.", metavar="s,s")]
ProtocolArgument = Annotated[Path, typer.Argument(help="A protocol file, or gesfidse, fisp or bssfp.")]
CorruptEchoes = Annotated[str, option("Leave out these echoes or frames, counted from 1.", metavar="N,N")]
Spikes = Annotated[bool, option("Find and ignore single samples that are far off.", "--spikes")]
UnevenNoise = Annotated[bool, option("Some voxels or entries are far noisier than the rest.", "--uneven-noise")]
HiddenVariation = Annotated[bool, option("The dictionary varies in ways it does not label.", "--hidden-variation")]
NoisyMaps = Annotated[bool, option("Let similar neighbours inform each voxel.", "--noisy-maps")]
Simulations = Annotated[int | None, option("Simulate only this many, where the scan lies.", min=256, max=2**18)]


def remedies_from(corrupt_echoes: str, **others: Any) -> "Remedies":
    from mrfviewer.mapping.remedies import Remedies

    words = corrupt_echoes.replace(",", " ").split()
    if not all(word.isdecimal() and int(word) for word in words):
        raise InputError(f"--corrupt-echoes takes numbers counted from 1, such as 3,17, not {corrupt_echoes!r}.")
    return Remedies(corrupt_echoes=tuple(map(int, words)), **others)


def protocol_from(protocol: Path, settings: list[str] | None) -> "Protocol":
    from mrfviewer.core.setting_names import edited
    from mrfviewer.study.scan_files import Library

    edits = assignments_from("--set", settings)
    if protocol.suffix.lower() in (".npz", ".mat"):
        raise InputError(f"{protocol.name} is not a protocol; give a TOML file or a sequence's name.")
    return edited(cast("Protocol", Library().source(**source_fields(protocol, None, None), edits=edits)), edits)


def assignments_from(flag: str, texts: list[str] | None) -> dict[str, str]:
    if wrong := [text for text in texts or () if "=" not in text]:
        raise InputError(f"{flag} takes KEY=VALUE, not {wrong[0]!r}.")
    return {key.strip(): value for key, value in (text.split("=", 1) for text in texts or ())}


def layout_from(
    signals: str, parameters: str, names: str, units: str, basis: str | None, ratio: bool | None = None
) -> "Layout":
    from mrfviewer.io.dictionaries import Layout

    named, measured = (tuple(word.strip() for word in text.split(",")) if text else () for text in (names, units))
    return Layout(signals, parameters, named, measured, basis, ratio)


def is_free(scale: Scale | None) -> bool | None:
    return None if scale is None else scale == "free"


def source_fields(protocol: Path | None, dictionary: Path | None, model: Path | None) -> dict[str, Any]:
    """The fields of `ScanFiles` that say where the fingerprints come from."""
    from mrfviewer.study.scan_files import is_model

    if sum(each is not None for each in (protocol, dictionary, model)) > 1:
        raise InputError("Give only one of --protocol, --dictionary and --model.")
    if model and not is_model(model):
        raise InputError(f"{model.name} is not a model; `mrfviewer train` makes one from a dictionary.")
    if protocol and not protocol.suffix and not protocol.exists() and len(protocol.parts) == 1:
        return {"sequence": protocol.name.lower()}
    return {"fingerprints": protocol or dictionary or model}


def check_output(output: Path, suffixes: tuple[str, ...], *inputs: Path) -> None:
    if output.suffix.lower() not in suffixes:
        raise InputError(f"{output.name} must end in {' or '.join(suffixes)}.")
    if output.resolve() in (each.resolve() for each in inputs):
        raise InputError(f"{output.name} is an input; choose another name for the output.")

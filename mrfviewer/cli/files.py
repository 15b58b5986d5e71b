"""The command that describes a file, and the flags that say how to read one."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfviewer.cli.console import note

if TYPE_CHECKING:
    from mrfviewer.core.volume import Volume
    from mrfviewer.io.choices import Choices

commands = typer.Typer()

Series = Annotated[str | None, typer.Option("--series", metavar="KEY", help="Which series of a folder to read.")]
Variable = Annotated[
    str | None, typer.Option("--variable", metavar="NAME", help="Which array of a .mat, .npz or HDF5 file to read.")
]
Axes = Annotated[
    str | None, typer.Option("--axes", metavar="xyzt", help="The order of an array's axes; t is echoes or frames.")
]
VoxelSize = Annotated[
    str | None, typer.Option("--voxel-size", metavar="X,Y,Z", help="The voxel size in mm, in place of the file's.")
]
EchoTimes = Annotated[
    str | None, typer.Option("--echo-times", metavar="MS,MS,...", help="The echo times in ms, in place of the file's.")
]
Phase = Annotated[Path | None, typer.Option("--phase", metavar="FILE", help="The phase of a magnitude series.")]
Imaginary = Annotated[
    Path | None, typer.Option("--imaginary", metavar="FILE", help="The imaginary part of a real series.")
]
PhaseUnit = Annotated[
    str | None,
    typer.Option("--phase-unit", metavar="UNIT", help="radians, milliradians, degrees, 12-bit, 13-bit or 16-bit."),
]


def choices_from(
    series: str | None = None,
    variable: str | None = None,
    axes: str | None = None,
    voxel_size: str | None = None,
    echo_times: str | None = None,
    phase: Path | None = None,
    imaginary: Path | None = None,
    phase_unit: str | None = None,
) -> "Choices":
    from mrfviewer.io.choices import Choices

    return Choices(series=series, variable=variable, phase=phase, imaginary=imaginary).changed(
        axes=axes, voxel_size_mm=voxel_size, echo_times_ms=echo_times, phase_unit=phase_unit
    )


@commands.command()
def info(
    file: Annotated[Path, typer.Argument(help="An image, or a DICOM, ParaVision or BIDS folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print shape, affine, echo_times_ms and mean.")] = False,
    series: Series = None,
    variable: Variable = None,
    axes: Axes = None,
    voxel_size: VoxelSize = None,
    echo_times: EchoTimes = None,
    phase: Phase = None,
    imaginary: Imaginary = None,
    phase_unit: PhaseUnit = None,
) -> None:
    """Describe an image as mrfviewer reads it."""
    from mrfviewer.io.volumes import load_volume

    choices = choices_from(series, variable, axes, voxel_size, echo_times, phase, imaginary, phase_unit)
    volume = load_volume(file, choices)
    for message in volume.notes:
        note(message)
    facts = {
        "shape": volume.data.shape,
        "affine": volume.affine.tolist(),
        "echo_times_ms": None if volume.echo_times_ms is None else volume.echo_times_ms.tolist(),
        **_values(volume),
        "side_known": volume.side_known,
        "simulated": volume.simulated,
        "settings": volume.settings,
    }
    print(json.dumps(facts) if as_json else _as_text(volume, facts))


def _values(volume: "Volume") -> dict[str, Any]:
    """The mean and range of the finite values, or of their magnitudes, a cache-sized run at a time."""
    import numpy as np

    flat, is_complex = volume.data.ravel("K"), np.iscomplexobj(volume.data)
    total, count, low, high = 0.0, 0, np.inf, -np.inf
    for run in np.array_split(flat, 1 + len(flat) // 2**18):
        values = np.abs(run) if is_complex else run
        values = values[np.isfinite(values)]
        total, count = total + values.sum(dtype=float), count + len(values)
        low, high = float(values.min(initial=low)), float(values.max(initial=high))
    return {"mean": total / count if count else None, "range": [low, high] if count else None, "complex": is_complex}


def _as_text(volume: "Volume", facts: dict[str, Any]) -> str:
    from nibabel import aff2axcodes

    from mrfviewer.core.limits import shape_text

    times = facts["echo_times_ms"]
    lines = {
        "Size": shape_text(facts["shape"]) + ", complex" * facts["complex"] + ", simulated" * volume.simulated,
        "Voxel": "×".join(f"{size:.4g}" for size in volume.spacing_mm) + " mm",
        "Axes": "".join(aff2axcodes(volume.affine))
        if volume.side_known
        else "the file does not say which side is left",
        "Echo times": ", ".join(f"{time:g}" for time in times) + " ms" if times else "not given",
        "Values": "{:.6g} to {:.6g}, mean {:.6g}".format(*facts["range"], facts["mean"]) if facts["range"] else "none",
        **{key: f"{value:g}" for key, value in volume.settings.items()},
    }
    return "\n".join(f"{label:<14}{text}" for label, text in lines.items())

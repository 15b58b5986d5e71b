"""The command that describes a file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfviewer.cli.console import note
from mrfviewer.cli.flags import with_flags
from mrfviewer.cli.options import CHOICES, RAW, choices_from
from mrfviewer.core.flags import flag

if TYPE_CHECKING:
    from mrfviewer.core.volume import Volume

commands = typer.Typer()


@commands.command()
@with_flags(CHOICES, RAW)
def info(
    file: Annotated[Path, typer.Argument(help="An image, raw k-space, or a DICOM, ParaVision or BIDS folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print shape, affine, echo_times_ms and mean.")] = False,
    **flags: Any,
) -> None:
    """Describe an image or a raw scan as mrfviewer reads it."""
    from mrfviewer.io.raw_formats import is_raw
    from mrfviewer.io.volumes import load_volume

    choices = choices_from(flags)
    if is_raw(file, choices):
        from mrfviewer.io.raw.scans import load_raw

        scan = load_raw(file, choices)
        volume = scan.header
        values: dict[str, Any] = {"mean": None, "range": None, "complex": True, "raw": dict(scan.description)}
    else:
        volume = load_volume(file, choices)
        values = _values(volume)
    for each in volume.notes:
        note(each.worded(flag))
    facts = {
        "shape": volume.data.shape,
        "affine": volume.affine.tolist(),
        "echo_times_ms": None if volume.echo_times_ms is None else volume.echo_times_ms.tolist(),
        **values,
        "side_known": volume.side_known,
        "simulated": volume.simulated,
        "settings": volume.settings,
    }
    print(json.dumps(facts) if as_json else _as_text(volume, facts))


def _values(volume: "Volume") -> dict[str, Any]:
    """The mean and range of the finite values, or of their magnitudes, a cache-sized run at a time."""
    import numpy as np

    flat = volume.data.ravel("K")
    is_complex = np.iscomplexobj(flat)
    total = count = 0
    low, high = np.inf, -np.inf
    for run in np.array_split(flat, 1 + len(flat) // 2**18):
        values = np.abs(run) if is_complex else run
        values = values[np.isfinite(values)]
        total += values.sum(dtype=float)
        count += len(values)
        low = float(values.min(initial=low))
        high = float(values.max(initial=high))
    return {"mean": total / count if count else None, "range": [low, high] if count else None, "complex": is_complex}


def _as_text(volume: "Volume", facts: dict[str, Any]) -> str:
    from nibabel import aff2axcodes

    from mrfviewer.core.limits import shape_text

    times = facts["echo_times_ms"]
    axes = "".join(aff2axcodes(volume.affine)) if volume.side_known else "the file does not say which side is left"
    kinds = {"raw k-space": "raw" in facts, "complex": facts["complex"], "simulated": facts["simulated"]}
    values = "{:.6g} to {:.6g}, mean {:.6g}".format(*facts["range"], facts["mean"]) if facts["range"] else "none"
    lines = {
        "Size": ", ".join([shape_text(facts["shape"]), *(kind for kind, holds in kinds.items() if holds)]),
        "Voxel": "×".join(f"{size:.4g}" for size in volume.spacing_mm) + " mm",
        "Axes": axes,
        "Echo times": ", ".join(f"{time:g}" for time in times) + " ms" if times else "not given",
        **facts.get("raw", {"Values": values}),
        **{key: f"{value:g}" for key, value in volume.settings.items()},
    }
    return "\n".join(f"{label:<14}{text}" for label, text in lines.items())

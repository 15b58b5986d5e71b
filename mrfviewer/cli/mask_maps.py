"""The command that shows what masks do to the maps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfviewer.cli import files as reading
from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.options import (
    DictionaryFile,
    Folder,
    ModelFile,
    PreFile,
    ProtocolFile,
    Settings,
    assignments_from,
    option,
    source_fields,
)
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from mrfviewer.mapping.case import Case
    from mrfviewer.study.mask_maps_scan import FullScan

commands = typer.Typer()


@commands.command()
def mask_maps(
    file: Annotated[
        Path, typer.Argument(metavar="SERIES", help="A fully sampled series; of a pair, the one after contrast.")
    ],
    output: Folder,
    pre: PreFile = None,
    protocol: ProtocolFile = None,
    dictionary: DictionaryFile = None,
    model: ModelFile = None,
    settings: Settings = None,
    acceleration: Annotated[float, option("Each frame keeps one line in this many.", min=1, metavar="R")] = 4,
    phase_axis: Annotated[int, option("The image's phase-encode axis.", min=0, max=1, metavar="0|1")] = 0,
    mask: Annotated[
        Path | None, option("Also try this k-space mask: one for all frames, or frames × lines.", metavar="FILE")
    ] = None,
    train: Annotated[Path | None, option("Design on this series. [default: on SERIES]", metavar="FILE")] = None,
    train_pre: Annotated[Path | None, option("Its series before contrast.", metavar="FILE")] = None,
    variable: reading.Variable = None,
    axes: reading.Axes = None,
    voxel_size: reading.VoxelSize = None,
    echo_times: reading.EchoTimes = None,
    phase: reading.Phase = None,
    imaginary: reading.Imaginary = None,
    phase_unit: reading.PhaseUnit = None,
) -> None:
    """Undersample a scan with designed, random and low-pass masks, and compare the maps."""
    from mrfviewer.study.scan_files import ImageFile, Library, ScanFiles

    if bool(train_pre) != bool(train and pre):
        raise InputError("--train-pre goes with --train, for a scan that has a --pre.")
    if (phase or imaginary) and (pre or train):
        raise InputError("--phase and --imaginary complete one series; with --pre or --train, give complex files.")
    choices = reading.choices_from(None, variable, axes, voxel_size, echo_times, phase, imaginary, phase_unit)
    source = source_fields(protocol, dictionary, model) | {"edits": assignments_from("--set", settings)}

    def case(series: Path, before: Path | None) -> "Case":
        first, second = (ImageFile(path=path, choices=choices) if path else None for path in (series, before))
        return Library().case(ScanFiles(series=first, pre=second, **source))  # type: ignore[arg-type]

    tested, other = case(file, pre), case(train, train_pre) if train else None
    from mrfviewer.study import mask_maps_results as results
    from mrfviewer.study.mask_maps import SAME_SCAN_NOTE, compare_masks
    from mrfviewer.study.mask_maps_scan import SIMULATED_NOTE, FullScan

    with progress_bar() as progress:
        scan = FullScan(tested, phase_axis, progress)
        training = FullScan(other, phase_axis, progress) if other else None
        trials = list(compare_masks(scan, acceleration, _lines(mask, scan) if mask else None, training, progress))
        results.save(scan.maps, trials, output, progress)
    for message in [*scan.maps.warnings, *[SIMULATED_NOTE] * scan.simulated, *[SAME_SCAN_NOTE] * (not train)]:
        note(message)
    for name in results.shown_names(scan.maps):
        for cells in [[name, *list(results.HEADINGS)[1:]], *results.table(scan.maps, trials, name), []]:
            print("".join(f"{cell:<16}" for cell in cells).rstrip())
    print(f"Wrote the maps and the masks to {output}.")


def _lines(path: Path, scan: "FullScan") -> "np.ndarray":
    from mrfviewer.io.arrays import ARRAY_SUFFIXES, read_array
    from mrfviewer.io.masks import read_mask

    shape = scan.case.series.grid[:2]
    if path.suffix.lower() in ARRAY_SUFFIXES:
        array = read_array(path, ("mask", "pattern", "lines")).squeeze()
        # Where the two shapes coincide, a mask of whole lines is the same for all frames.
        whole = array.shape == shape and (array == array.take([0], 1 - scan.phase_axis)).all()
        if array.shape == (scan.frames, scan.rows) and not whole:
            return array
    stored = read_mask(path, shape, scan.phase_axis)
    if stored.lines is None or stored.phase_axis != scan.phase_axis:
        raise InputError(f"{path.name} is not made of whole lines along axis {scan.phase_axis}; see --phase-axis.")
    return stored.mask.take(0, 1 - scan.phase_axis)

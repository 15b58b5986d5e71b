"""Commands that make maps and figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mrfviewer.cli import files as reading
from mrfviewer.cli import options
from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.options import (
    Arrangement,
    Confidence,
    DictionaryFile,
    Folder,
    MethodOption,
    ModelFile,
    Names,
    Output,
    Parameters,
    PreFile,
    ProtocolFile,
    ScaleOption,
    Settings,
    Signals,
    Units,
    assignments_from,
    check_output,
    is_free,
    layout_from,
    option,
    source_fields,
)
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.mapping.maps import Maps

commands = typer.Typer()


@commands.command()
def demo(output: Folder) -> None:
    """Write a simulated subject: scans, protocols, true maps and regions."""
    from mrfviewer.study.demo import write_demo

    with progress_bar() as progress:
        write_demo(output, progress)
    print(f"Wrote the simulated scans to {output}.")


@commands.command()
def fit(
    file: Annotated[
        Path, typer.Argument(metavar="SERIES", help="The series; of a vascular pair, the one after contrast.")
    ],
    output: Folder,
    pre: PreFile = None,
    protocol: ProtocolFile = None,
    dictionary: DictionaryFile = None,
    model: ModelFile = None,
    mask: Annotated[Path | None, option("Fit inside this mask, on any grid.", metavar="FILE")] = None,
    method: MethodOption = "gllim",
    scale: ScaleOption = None,
    settings: Settings = None,
    given: Annotated[list[str] | None, option("A known map, such as B1=b1.nii.gz.", metavar="NAME=FILE")] = None,
    basis: Annotated[
        str | None, option("The series' subspace basis: a file, or a variable of the dictionary.", metavar="FILE|VAR")
    ] = None,
    noise: Annotated[float | None, option("The noise SD. [default: measured]", min=1e-30, metavar="SD")] = None,
    dicom: Annotated[
        bool, option("For a DICOM series, also write Parametric Maps. They carry the patient's identity.", "--dicom")
    ] = False,
    corrupt_echoes: options.CorruptEchoes = "",
    spikes: options.Spikes = False,
    uneven_noise: options.UnevenNoise = False,
    hidden_variation: options.HiddenVariation = False,
    noisy_maps: options.NoisyMaps = False,
    simulations: options.Simulations = None,
    signals: Signals = "",
    parameters: Parameters = "",
    names: Names = "",
    units: Units = "",
    series: reading.Series = None,
    pre_series: Annotated[str | None, option("Which series of the --pre folder to read.", metavar="KEY")] = None,
    variable: reading.Variable = None,
    axes: reading.Axes = None,
    voxel_size: reading.VoxelSize = None,
    echo_times: reading.EchoTimes = None,
    phase: reading.Phase = None,
    imaginary: reading.Imaginary = None,
    phase_unit: reading.PhaseUnit = None,
) -> None:
    """Fit maps, with their uncertainty, to a series or a vascular pair."""
    from mrfviewer.io.folders import pair_choices
    from mrfviewer.study.scan_files import ImageFile, Library, ScanFiles

    choices = reading.choices_from(series, variable, axes, voxel_size, echo_times, phase, imaginary, phase_unit)
    choices, pre_choices = pair_choices(file, pre, choices, pre_series) if pre else (choices, choices)
    basis_is_variable = bool(
        dictionary and basis and not Path(basis).exists() and not basis.endswith((".npy", ".mat", ".cfl"))
    )
    files = ScanFiles(
        series=ImageFile(path=file, choices=choices),
        pre=ImageFile(path=pre, choices=pre_choices) if pre else None,
        **source_fields(protocol, dictionary, model),
        layout=layout_from(signals, parameters, names, units, basis if basis_is_variable else None),
        edits=assignments_from("--set", settings),
        mask=ImageFile(path=mask) if mask else None,
        basis=Path(basis) if basis and not basis_is_variable else None,
        given={name: ImageFile(path=Path(path)) for name, path in assignments_from("--given", given).items()},
        method=method,
        free_scale=is_free(scale),
        noise=noise,
        remedies=options.remedies_from(
            corrupt_echoes,
            spikes=spikes,
            uneven_noise=uneven_noise,
            hidden_variation=hidden_variation,
            noisy_maps=noisy_maps,
            simulations=simulations,
        ),
    )
    case = Library().case(files)
    if dicom and not case.series.dicom_series:
        raise InputError(f"--dicom needs a DICOM series, and {case.series.name} is not one.")
    from mrfviewer.mapping.fit import Fit

    with progress_bar() as progress:
        maps = Fit(case, progress).finish(progress)
        maps.save(output, progress)
        if dicom:
            from mrfviewer.mapping.dicom_export import export_dicom

            export_dicom(maps, file, output / "dicom", progress)
    _summarise(maps, output)


def _summarise(maps: "Maps", output: Path) -> None:
    import numpy as np

    from mrfviewer.mapping.regions import Regions
    from mrfviewer.mapping.statistics import region_statistics
    from mrfviewer.render.text import quantity

    for message in (
        *filter(None, [maps.settings_line()]),
        *maps.notes,
        *(f"Warning: {each}" for each in maps.warnings),
    ):
        note(message)
    print(
        f"Fitted {maps.record['FittedVoxels']:,} voxels, {maps.record['PoorFitFraction']:.0%} of them poorly. Medians:"
    )
    # A sample is enough for three figures.
    fitted = np.isfinite(maps.misfit).ravel("F")
    fitted[np.arange(fitted.size) % (1 + 2 * (maps.record["FittedVoxels"] // 100_000)) > 0] = False
    for row in region_statistics(maps, Regions(fitted.view(np.uint8).reshape(maps.misfit.shape, order="F"))):
        print(f"  {row.parameter:<6} {quantity(row.median, row.unit)}  {row.verdict}".rstrip())
    print(f"Wrote the maps to {output}.")


@commands.command()
def figure(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Maps, anatomy, regions, scans or a workspace.")
    ],
    output: Output,
    layout: Annotated[Arrangement | None, option("[default: grid]")] = None,
    show: Annotated[list[str] | None, option("Show only this map; may be repeated.", metavar="NAME")] = None,
    at: Annotated[int | None, option("The slice, counted from 1.", "--slice", min=1)] = None,
    confidence: Annotated[Confidence | None, option("[default: fade]")] = None,
    neurological: Annotated[bool, option("Put the subject's right on the right.", "--neurological")] = False,
    report: Annotated[bool, option("Make a one-page report, with the regions' table.", "--report")] = False,
) -> None:
    """Draw maps to a .png or .pdf, as the window does."""
    from mrfviewer.core.qt_libraries import explaining_missing_libraries
    from mrfviewer.render.planes import Plane
    from mrfviewer.study.reading import open_and_fit

    with explaining_missing_libraries():
        from mrfviewer.study.exports import export_figure, export_report, scene_of

    check_output(output, (".png", ".pdf"))
    with progress_bar() as progress:
        opened = open_and_fit(files, progress)
    view, keys = opened.workspace.view, {layer.key.lower(): layer.key for layer in opened.layers}
    view.layout, view.confidence = layout or view.layout, confidence or view.confidence
    view.radiological &= not neurological
    if show:
        if unknown := [name for name in show if name.lower() not in keys]:
            raise InputError(f"There is no {unknown[0]} to show; there are {', '.join(keys.values())}.")
        view.selected = keys[show[0].lower()]
        view.shown = {key: low in map(str.lower, show) for low, key in keys.items()}
    if at:
        axis, cursor = Plane.of(opened.reference, view).axes[2], list(scene_of(opened).cursor)
        if at > opened.reference.grid[axis]:
            raise InputError(f"There is no slice {at}; there are {opened.reference.grid[axis]}.")
        cursor[axis] = at - 1
        view.cursor = cursor[0], cursor[1], cursor[2]
    (export_report if report else export_figure)(opened, output)
    print(f"Wrote {output}.")

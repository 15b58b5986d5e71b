"""Commands that make maps and figures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import option, with_flags
from mrfviewer.cli.further import FURTHER, WithManyFiles, further_from
from mrfviewer.cli.options import (
    CHOICES,
    FIT,
    RAW,
    Folder,
    Output,
    PreFile,
    assignments_from,
    check_output,
    choices_from,
    settings_from,
)
from mrfviewer.core.errors import InputError
from mrfviewer.core.flags import flag

if TYPE_CHECKING:
    from mrfviewer.results.maps import Maps

commands = typer.Typer()


@commands.command()
def demo(
    output: Folder,
    raw: Annotated[bool, option("Also write the FISP series as raw spirals, in ISMRMRD.", "--raw")] = False,
) -> None:
    """Write a simulated subject: scans, protocols, true maps and regions."""
    from mrfviewer.workspace.demo import write_demo

    with progress_bar() as progress:
        write_demo(output, progress, raw=raw)
    print(f"Wrote the simulated scans to {output}.")


@commands.command(cls=WithManyFiles)
@with_flags(FURTHER, FIT, CHOICES, RAW)
def fit(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="SERIES", help="The series, as images or raw k-space; of a pair, the one after contrast."
        ),
    ],
    output: Folder,
    pre: PreFile = None,
    pre_series: Annotated[str | None, option("Which series of the --pre folder to read.", metavar="KEY")] = None,
    mask: Annotated[Path | None, option("Fit inside this mask, on any grid.", metavar="FILE")] = None,
    given: Annotated[list[str] | None, option("A known map, such as B1=b1.nii.gz.", metavar="NAME=FILE")] = None,
    reference_region: Annotated[
        Path | None, option("The region of --reference-bvf, as a mask.", metavar="FILE")
    ] = None,
    dicom: Annotated[
        bool, option("For a DICOM series, also write Parametric Maps. They carry the patient's identity.", "--dicom")
    ] = False,
    **flags: Any,
) -> None:
    """Fit maps, with their uncertainty, to a series or a vascular pair."""
    from mrfviewer.mapping.library import Library
    from mrfviewer.mapping.request import FitSettings, ImageFile, Request, exam_at

    library = Library()
    request = Request(
        exam_at(file, pre, choices_from(flags), pre_series, further_from(flags, library)),
        ImageFile(path=mask) if mask else None,
        {name: ImageFile(path=Path(path)) for name, path in assignments_from("--given", given).items()},
        ImageFile(path=reference_region) if reference_region else None,
        **settings_from(flags).part(FitSettings),
    )
    case = library.case(request)
    if dicom and not case.exam.main.dicom_series:
        raise InputError(f"--dicom needs a DICOM series, and {case.exam.main.name} is not one.")
    from mrfviewer.mapping.fitting.fit import Fit

    with progress_bar() as progress:
        started = Fit(case, progress)
        # A clash is refused before the work, not after it.
        request.check_kept(started.maps.replaced_in(output))
        maps = started.finish(progress)
        maps.save(output, progress)
        if dicom:
            from mrfviewer.mapping.dicom_export import export_dicom

            export_dicom(maps, file, output / "dicom", progress)
    _summarise(maps, output)


def _summarise(maps: "Maps", output: Path) -> None:
    from mrfviewer.regions.statistics import whole_statistics
    from mrfviewer.render.text import quantity

    record = maps.record
    note(*(each.worded(flag) for each in record.notes if not each.doubt), *record.captions())
    print(f"Fitted {record.fitted_voxels:,} voxels, {record.poor_fit_fraction:.0%} of them poorly. Medians:")
    # A sample is enough for three figures.
    for row in whole_statistics(maps, most=50_000):
        print(f"  {row.parameter:<6} {quantity(row.median, row.unit)}  {row.verdict}".rstrip())
    print(f"Wrote the maps to {output}.")


@commands.command()
def figure(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Maps, anatomy, regions, scans or a workspace.")
    ],
    output: Output,
    layout: Annotated[Literal["grid", "planes", "lightbox"] | None, option("[default: grid]")] = None,
    show: Annotated[list[str] | None, option("Show only this map; may be repeated.", metavar="NAME")] = None,
    at: Annotated[int | None, option("The slice, counted from 1.", "--slice", min=1)] = None,
    confidence: Annotated[Literal["fade", "threshold", "sd", "width", "off"] | None, option("[default: fade]")] = None,
    neurological: Annotated[bool, option("Put the subject's right on the right.", "--neurological")] = False,
    report: Annotated[bool, option("Make a one-page report, with the regions' table.", "--report")] = False,
) -> None:
    """Draw maps to a .png or .pdf, as the window does."""
    from mrfviewer.core.qt_libraries import explaining_missing_libraries
    from mrfviewer.workspace.opening import open_and_fit

    with explaining_missing_libraries():
        from mrfviewer.workspace import exports

    check_output(output, (".png", ".pdf"))
    with progress_bar() as progress:
        opened = open_and_fit(files, progress)
    view = opened.workspace.view
    view.layout = layout or view.layout
    view.confidence = confidence or view.confidence
    view.radiological &= not neurological
    if show:
        exports.show_only(opened, show)
    if at:
        exports.show_slice(opened, at)
    (exports.export_report if report else exports.export_figure)(opened, output)
    note(*opened.captions())
    print(f"Wrote {output}.")

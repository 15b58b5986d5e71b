"""Commands that look closer: at one voxel, and at whole regions."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import option, with_flags
from mrfviewer.cli.further import FURTHER, WithManyFiles, further_from
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress

if TYPE_CHECKING:
    from mrfviewer.workspace.opened import OpenWorkspace

commands = typer.Typer()

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Scans with their protocol, or a workspace.")]


@commands.command(cls=WithManyFiles)
@with_flags(FURTHER)
def voxel(
    files: Files,
    at: Annotated[tuple[int, int, int], option("The voxel, counted from 0.", metavar="I J K")],
    sampler: Annotated[
        Literal["instant", "importance", "abc", "synthetic"],
        option("abc and synthetic are for a simulator with no likelihood."),
    ] = "instant",
    as_json: Annotated[bool, option("Print the marginals and the signal too.", "--json")] = False,
    **flags: Any,
) -> None:
    """Print one voxel's posterior, as the inspector shows it."""
    from mrfviewer.workspace.measuring import inspect_exams

    with progress_bar() as progress:
        opened = _prepared(files, flags, progress)
        found = [
            (inspection if sampler == "instant" else inspection.sampled(sampler, progress), record)
            for inspection, record in inspect_exams(opened, at)
        ]
    note(*opened.captions())
    for inspection, record in found:
        print(inspection.as_json(at, record) if as_json else "\n".join(inspection.lines()))


@commands.command(cls=WithManyFiles)
@with_flags(FURTHER)
def pool(
    files: Files,
    hypoxic_below: Annotated[
        float, option("Where the scans measure StO2, count this as the limit of hypoxia.", min=0, max=100, metavar="%")
    ] = 40,
    **flags: Any,
) -> None:
    """Print one value for each region among the files. Repeated scans with one protocol are pooled too."""
    from mrfviewer.workspace.measuring import pooled_region, region_oxygen, region_voxels

    with progress_bar() as progress:
        opened = _prepared(files, flags, progress)
        if not ((names := opened.editor.regions.names) and opened.exams):
            raise InputError("Give scans to fit, and a file of regions with roi, dseg or mask in its name.")
        for exam in opened.exams:
            assert exam.fit
            exam.fit.finish(progress)
            exam.finished = True
        lines = []
        for label, name in names.items():
            regions = region_voxels(opened, label)
            try:
                lines += [name, *(f"  {line}" for line in pooled_region(regions, progress))]
                for exam, voxels in regions:
                    if exam.maps and exam.maps.record.measures_oxygen:
                        oxygen = region_oxygen(exam, voxels, hypoxic_below, progress)
                        lines += ["  Oxygen, where voxels may differ:", *(f"    {line}" for line in oxygen)]
            except InputError as error:
                note(f"{name}: {error}")
    note(*opened.captions())
    print("\n".join(lines))


def _prepared(files: list[Path], flags: dict[str, Any], progress: Progress) -> "OpenWorkspace":
    """The files' fits, not yet run. The scans of `--with` join the one pair among them."""
    from mrfviewer.mapping.library import Library
    from mrfviewer.workspace.joining import with_further
    from mrfviewer.workspace.opening import open_and_fit

    library = Library()
    further = further_from(flags, library)
    opened = open_and_fit(files, progress, maps=False)
    if further:
        pairs = [exam for exam in opened.exams if exam.request.exam.is_pair]
        if len(pairs) != 1:
            raise InputError(f"--with goes with one vascular pair, but these files hold {len(pairs)}.")
        (pair,) = pairs
        scans = pair.request.exam
        pair.request = replace(pair.request, exam=with_further(scans, scans.further | further))
        pair.fit = pair.prepared(library, progress)
        opened.refresh()
    return opened

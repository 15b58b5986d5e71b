"""Commands that look closer: at a protocol, at one voxel, and at whole regions."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.options import ProtocolArgument, Settings, check_output, option, protocol_from
from mrfviewer.core.errors import InputError

commands = typer.Typer()

Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Scans with their protocol, or a workspace.")]


@commands.command()
def validate(
    protocol: ProtocolArgument,
    snr: Annotated[float, option("The peak signal over the noise SD.")] = 60,
    draws: Annotated[int, option("How many voxels to simulate.")] = 5000,
    exact: Annotated[bool, option("Also refine, and compute the exact posterior.", "--exact")] = False,
    rivals: Annotated[bool, option("Compare with matching, the network and dictionary sizes.")] = True,
    settings: Settings = None,
    output: Annotated[Path | None, option("Also write the table here.", "-o", "--output", metavar="CSV")] = None,
) -> None:
    """Fit simulated voxels whose truth is known: errors, coverage, and what the protocol can determine."""
    from mrfviewer.study import validation
    from mrfviewer.study.validation_table import COLUMNS, save_results

    if output:
        check_output(output, (".csv",))
    chosen = protocol_from(protocol, settings)
    with progress_bar() as progress:
        results = list(validation.validate(chosen, snr, draws, exact, validation.SIZES * rivals, progress))
    rows = [list(COLUMNS), *(each.cells() for each in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{draws:,} simulated voxels of {chosen.sequence} at SNR {snr:g}")
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    if output:
        save_results(results, output)


@commands.command()
def voxel(
    files: Files,
    at: Annotated[tuple[int, int, int], option("The voxel, counted from 0.", metavar="I J K")],
    sampler: Annotated[
        Literal["instant", "importance", "abc", "synthetic"],
        option("abc and synthetic are for a simulator with no likelihood."),
    ] = "instant",
    as_json: Annotated[bool, option("Print the marginals and the signal too.", "--json")] = False,
) -> None:
    """Print one voxel's posterior, as the inspector shows it."""
    from mrfviewer.study.reading import open_and_fit

    with progress_bar() as progress:
        fits = [scan.fit for scan in open_and_fit(files, progress, maps=False).scans if scan.fit]
        if not fits:
            raise InputError("There is no scan to fit among these files; give a pair, or a series with its protocol.")
        found = []
        for fit in fits:
            if not all(0 <= index < size for index, size in zip(at, fit.case.series.grid, strict=True)):
                raise InputError(f"The voxel {at} lies outside {fit.case.series.name}.")
            if not (inspection := fit.inspect(at)):
                raise InputError(f"The voxel {at} of {fit.case.series.name} is not fitted.")
            found.append(inspection if sampler == "instant" else inspection.sampled(sampler, progress))
    for inspection in found:
        print(inspection.as_json(at) if as_json else "\n".join(inspection.lines()))


@commands.command()
def pool(files: Files) -> None:
    """Print one value for each region among the files. Repeated scans with one protocol are pooled too."""
    from mrfviewer.mapping.pooled import pooled_lines
    from mrfviewer.study.reading import open_and_fit

    with progress_bar() as progress:
        reading = open_and_fit(files, progress)
        if not ((names := reading.editor.regions.names) and reading.scans):
            raise InputError("Give scans to fit, and a file of regions with roi, dseg or mask in its name.")
        lines = []
        for label, name in names.items():
            try:
                lines += [name, *(f"  {line}" for line in pooled_lines(reading.members(label), progress))]
            except InputError as error:
                note(f"{name}: {error}")
    print("\n".join(lines))

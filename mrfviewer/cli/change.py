"""The command that compares two days."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import option
from mrfviewer.cli.options import Folder
from mrfviewer.core.errors import InputError

commands = typer.Typer()


@commands.command()
def change(
    earlier: Annotated[Path, typer.Argument(metavar="EARLIER", help="A folder that fit wrote, or one map.")],
    later: Annotated[Path, typer.Argument(metavar="LATER", help="The same of a later day, or another tool's map.")],
    output: Folder,
    regions: Annotated[Path | None, option("Regions drawn on the earlier day.", metavar="FILE")] = None,
    reference: Annotated[
        str | None, option("The region that shows the scan's shift. [default: most of the tissue]", metavar="NAME")
    ] = None,
    raw: Annotated[bool, option("Leave the shift of the whole scan in.", "--raw")] = False,
    registration: Annotated[
        Literal["rigid", "affine", "none"] | None, option("[default: rigid; none for two maps of one scan]")
    ] = None,
) -> None:
    """Map the change between two days, and the probability of a rise, on the earlier day's grid."""
    from mrfviewer.regions.labels import load_regions
    from mrfviewer.regions.sentences import INTERVALS
    from mrfviewer.study.change.agreement import Agreement
    from mrfviewer.study.change.days import Day, align, shared_parameters
    from mrfviewer.study.change.files import matched, results_at, save_changes
    from mrfviewer.study.change.maps import Change
    from mrfviewer.study.change.regional import regional_changes
    from mrfviewer.workspace.day_names import names_of_days

    if reference and not regions:
        raise InputError("--reference names one of the regions of --regions.")
    names = names_of_days(earlier, later)
    comparisons = []
    with progress_bar() as progress:
        for maps, later_maps in matched(results_at(earlier), results_at(later)):
            first, second = Day(names[0], maps), Day(names[1], later_maps)
            if regions:
                outlines = load_regions(regions, maps.reference)
                label = outlines.label_of(reference) if reference else None
                if reference and not label:
                    known = ", ".join(outlines.names.values()) or "none"
                    raise InputError(f"{regions.name} has no region {reference!r}; it has {known}.")
                first = replace(first, regions=outlines, reference=label)
            alignment = align(first, second, registration, progress)
            found = Change.of(first, second, alignment, shared_parameters(first, second)[0], raw, progress)
            comparisons.append(found.with_other_maps(progress))
    for changes in comparisons:
        save_changes(changes, output)
        pairing = changes[0].pairing
        print(pairing.alignment.description)
        note(*(f"Warning: {text}" for text in changes[0].warnings()))
        for found in changes:
            print(found.shift_line(), *(f"  {row.sentence()}" for row in regional_changes(found)), sep="\n")
            if pairing.earlier.foreign != pairing.later.foreign and (agreement := Agreement.of(found.as_raw(True))):
                print(f"  Raw values: {agreement.sentence()}")
    print(f"{INTERVALS} Wrote the maps to {output}.")

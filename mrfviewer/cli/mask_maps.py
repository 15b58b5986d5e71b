"""The command that shows what masks do to the maps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import option, with_flags
from mrfviewer.cli.options import CHOICES, SOURCE, Folder, PreFile, check_output, choices_from, settings_from
from mrfviewer.cli.sequence import SEQUENCE, given_for_sequence, sequence_settings
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.mapping.case import Case
    from mrfviewer.planning.acceleration import RegionError
    from mrfviewer.planning.mask_maps import MaskedMaps

commands = typer.Typer()


@commands.command()
@with_flags(SOURCE, CHOICES, SEQUENCE, but=["series", "te_ms", "arms_per_frame"])
def mask_maps(
    file: Annotated[
        Path, typer.Argument(metavar="SERIES", help="A fully sampled series; of a pair, the one after contrast.")
    ],
    output: Folder,
    pre: PreFile = None,
    acceleration: Annotated[float, option("Each frame keeps one line in this many.", min=1, metavar="R")] = 4,
    phase_axis: Annotated[int, option("The image's phase-encode axis.", min=0, max=1, metavar="0|1")] = 0,
    masks: Annotated[
        list[Path] | None,
        option("Also try this mask, for all frames or as frames × lines; may be repeated.", "--mask", metavar="FILE"),
    ] = None,
    train: Annotated[Path | None, option("Design on this series. [default: on SERIES]", metavar="FILE")] = None,
    train_pre: Annotated[Path | None, option("Its series before contrast.", metavar="FILE")] = None,
    regions: Annotated[Path | None, option("Find how fast each of these regions may go.", metavar="FILE")] = None,
    sweep: Annotated[
        list[float] | None,
        option("An acceleration to try for them; may be repeated. [default: 2, 3, 4, 6, 8]", min=1, metavar="R"),
    ] = None,
    tolerance: Annotated[
        float | None, option("The relative error that they may have, in %. [default: 5]", min=0, metavar="PERCENT")
    ] = None,
    exports: Annotated[
        list[Path] | None,
        option("Write the best mask as .csv, .cfl, .npy, .mat or .seq; may be repeated.", "--export", metavar="FILE"),
    ] = None,
    export_mask: Annotated[str | None, option("Export the mask of this name instead.", metavar="NAME")] = None,
    **flags: Any,
) -> None:
    """Undersample a scan with designed, random and low-pass masks, and compare the maps."""
    from mrfviewer.mapping.library import Library
    from mrfviewer.mapping.request import FitSettings, Request, exam_at
    from mrfviewer.sampling.files import DESIGN_SUFFIXES

    if bool(train_pre) != bool(train and pre):
        raise InputError("--train-pre goes with --train, for a scan that has a --pre.")
    if not regions and (sweep or tolerance is not None):
        raise InputError("--sweep and --tolerance go with --regions.")
    # A sequence can be refused for its timing, so it comes last.
    targets = sorted(exports or [], key=lambda path: path.suffix.lower() == ".seq")
    has_sequence = any(path.suffix.lower() == ".seq" for path in targets)
    for path in targets:
        check_output(path, DESIGN_SUFFIXES, file, *filter(None, [pre, train, train_pre]), *(masks or []))
    if (export_mask and not targets) or (given_for_sequence(flags) and not has_sequence):
        raise InputError("--export-mask goes with --export, and a sequence's settings with --export FILE.seq.")
    choices = choices_from(flags)
    if (choices.phase or choices.imaginary) and (pre or train):
        raise InputError("--phase and --imaginary complete one series; with --pre or --train, give complex files.")

    def case(series: Path, before: Path | None) -> "Case":
        return Library().case(Request(exam_at(series, before, choices), **settings_from(flags).part(FitSettings)))

    tested = case(file, pre)
    other = case(train, train_pre) if train else None
    from mrfviewer.planning import acceleration as speed
    from mrfviewer.planning import mask_tables as results
    from mrfviewer.planning.full_scan import FullScan
    from mrfviewer.planning.mask_export import export_lines, scan_settings
    from mrfviewer.planning.mask_maps import OWN, SAME_SCAN_NOTE, budget_for, compare_masks, read_lines
    from mrfviewer.regions.labels import load_regions

    tolerance = speed.TOLERANCE_PERCENT if tolerance is None else tolerance
    paths = list(dict.fromkeys(masks or []))
    with progress_bar() as progress:
        scan = FullScan(tested, phase_axis, progress)
        full = scan.maps
        sequence = sequence_settings(given_for_sequence(flags), scan_settings(scan)) if has_sequence else None
        names = results.shown_names(full)
        training = FullScan(other, phase_axis, progress) if other else None
        own = {OWN if len(paths) == 1 else str(path): read_lines(path, scan) for path in paths}
        drawn = speed.fitted_regions(load_regions(regions, full.reference), full) if regions else {}
        for each in sweep or []:
            budget_for(scan, each)
        masked = list(compare_masks(scan, acceleration, own, training, progress))
        results.save(full, masked, output, progress)
        trials = [speed.Trial.of(result) for result in masked]
        if drawn:
            trials += speed.sweep(scan, sweep or (), (), list(trials), training, progress)
    note(*full.record.captions(), *scan.caveats)
    if not train:
        note(SAME_SCAN_NOTE)
    for name in names:
        _print_table([[name, *list(results.HEADINGS)[1:]], *results.table(full, masked, name)])
        print(results.recommendation(full, masked, name), end="\n\n")
    errors = {(key, name): speed.region_errors(full, trials, name, drawn[key]) for key in drawn for name in names}
    for (region, name), found in errors.items():
        _print_errors(f"{region}, {name}", found)
        print(speed.answer(found, region, name, tolerance), end="\n\n")
    if errors:
        speed.write_errors(output / speed.TABLE_NAME, errors)
    print(f"Wrote the maps and the masks to {output}.")
    for path in targets:
        chosen = _named(masked, export_mask) if export_mask else results.recommended(full, masked, names[0])
        print(f"{chosen.name} is in {export_lines(path, scan, chosen.lines, sequence)}")


def _named(masked: "list[MaskedMaps]", name: str) -> "MaskedMaps":
    for result in masked:
        if result.name.lower() == name.lower():
            return result
    raise InputError(f"No mask is called {name!r}; there are {', '.join(result.name for result in masked)}.")


def _print_errors(title: str, errors: "list[RegionError]") -> None:
    rows = [
        [each.mask, f"{each.acceleration:.1f}×", f"{each.bias_percent:+.1f} %", f"{each.spread_percent:.1f} %"]
        for each in sorted(errors, key=lambda each: each.mask)
    ]
    _print_table([[title, "Acceleration", "Relative bias", "Relative spread"], *rows])


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    for cells in rows:
        print("".join(map(str.ljust, cells, widths)).rstrip())

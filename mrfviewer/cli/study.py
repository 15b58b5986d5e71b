"""The command that fits a whole study."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from mrfviewer.cli import files
from mrfviewer.cli.console import note, progress_bar
from mrfviewer.core.errors import InputError

commands = typer.Typer()


@commands.command()
def batch(
    table: Annotated[Path, typer.Argument(help="Columns: subject, series, pre, then optional ones.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the maps and the tables.")],
    protocol: Annotated[str | None, typer.Option(help="A TOML protocol, or a built-in one's name.")] = None,
    dictionary: Annotated[Path | None, typer.Option(help="A dictionary (.npz or .mat).")] = None,
    model: Annotated[Path | None, typer.Option(help="A model from `mrfviewer train`.")] = None,
    method: Annotated[str, typer.Option(help="The method of estimation, as for `fit`.")] = "gllim",
    reference: Annotated[str | None, typer.Option(help="The region, by name or label, that ratios refer to.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    series: files.Series = None,
    variable: files.Variable = None,
    axes: files.Axes = None,
    voxel_size: files.VoxelSize = None,
    echo_times: files.EchoTimes = None,
    phase_unit: files.PhaseUnit = None,
) -> None:
    """Fit every subject of a table. A rerun redoes only what is missing or changed.

    Optional columns: group, day, mask, regions, contrast_ppm, haematocrit, phase, series_key and pre_key.
    """
    from mrfviewer.study import batch as batches
    from mrfviewer.study.derivatives import STATISTICS
    from mrfviewer.study.subject import Plan
    from mrfviewer.study.table import read_study

    study = read_study(table)
    if study.ignored_columns:
        note(f"Columns that are not used: {', '.join(study.ignored_columns)}.")
    choices = files.choices_from(series, variable, axes, voxel_size, echo_times, phase_unit=phase_unit)
    plan = Plan(output, _source(protocol, dictionary, model), method, None, choices, reference)  # type: ignore[arg-type]
    counts: Counter[str] = Counter()
    with progress_bar() as progress:
        for outcome in batches.batch(study.subjects, plan, progress, scheduler):
            counts[outcome.status] += 1
            for message in filter(None, (outcome.error, *outcome.warnings)):
                note(f"{'Error' if outcome.error else 'Warning'}: {outcome.subject.label}: {message}")
    print(f"{counts['fitted']} fitted, {counts['kept']} up to date, {counts['failed']} failed: {output / STATISTICS}")
    if counts["failed"]:
        raise typer.Exit(1)


def _source(protocol: str | None, dictionary: Path | None, model: Path | None) -> Any:
    from mrfviewer.io.dictionaries import load_dictionary
    from mrfviewer.io.protocol import load_protocol
    from mrfviewer.mapping.model_file import load_model

    if sum(each is not None for each in (protocol, dictionary, model)) > 1:
        raise InputError("Give only one of --protocol, --dictionary and --model.")
    if protocol:
        return load_protocol(protocol)
    return load_dictionary(dictionary) if dictionary else model and load_model(model)

"""The command that fits a whole study."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from mrfviewer.cli import files, options
from mrfviewer.cli.console import note, progress_bar

commands = typer.Typer()


@commands.command()
def batch(
    table: Annotated[Path, typer.Argument(help="Columns: subject, series, pre, then optional ones.")],
    output: options.Folder,
    protocol: options.ProtocolFile = None,
    dictionary: options.DictionaryFile = None,
    model: options.ModelFile = None,
    method: options.MethodOption = "gllim",
    scale: options.ScaleOption = None,
    corrupt_echoes: options.CorruptEchoes = "",
    spikes: options.Spikes = False,
    uneven_noise: options.UnevenNoise = False,
    hidden_variation: options.HiddenVariation = False,
    noisy_maps: options.NoisyMaps = False,
    signals: options.Signals = "",
    parameters: options.Parameters = "",
    names: options.Names = "",
    units: options.Units = "",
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
    from mrfviewer.study.scan_files import Library
    from mrfviewer.study.subject import Plan
    from mrfviewer.study.table import read_study

    study = read_study(table)
    if study.ignored_columns:
        note(f"Columns that are not used: {', '.join(study.ignored_columns)}.")
    choices = files.choices_from(series, variable, axes, voxel_size, echo_times, phase_unit=phase_unit)
    layout = options.layout_from(signals, parameters, names, units, None)
    source = Library().source(**options.source_fields(protocol, dictionary, model), layout=layout)
    remedies = options.remedies_from(
        corrupt_echoes,
        spikes=spikes,
        uneven_noise=uneven_noise,
        hidden_variation=hidden_variation,
        noisy_maps=noisy_maps,
    )
    plan = Plan(output, source, method, options.is_free(scale), choices, reference, remedies)
    counts: Counter[str] = Counter()
    with progress_bar() as progress:
        for outcome in batches.batch(study.subjects, plan, progress, scheduler):
            counts[outcome.status] += 1
            for message in filter(None, (outcome.error, *outcome.warnings)):
                note(f"{'Error' if outcome.error else 'Warning'}: {outcome.subject.label}: {message}")
    print(f"{counts['fitted']} fitted, {counts['kept']} up to date, {counts['failed']} failed: {output / STATISTICS}")
    if counts["failed"]:
        raise typer.Exit(1)

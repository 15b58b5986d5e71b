"""Commands that judge a protocol, and improve it."""

from pathlib import Path
from typing import Annotated

import typer

from mrfviewer.cli.console import progress_bar
from mrfviewer.cli.flags import option
from mrfviewer.cli.options import Edits, Output, ProtocolArgument, check_output, protocol_from

commands = typer.Typer()

Snr = Annotated[float, option("Signal over noise. The same SNR is the same noise in every protocol of a kind.")]


@commands.command()
def validate(
    protocol: ProtocolArgument,
    snr: Snr = 60,
    draws: Annotated[int, option("How many voxels to simulate.")] = 5000,
    exact: Annotated[bool, option("Also refine, and compute the exact posterior.", "--exact")] = False,
    rivals: Annotated[bool, option("Compare with matching, the network and dictionary sizes.")] = True,
    settings: Edits = None,
    output: Annotated[Path | None, option("Also write the table here.", "-o", "--output", metavar="CSV")] = None,
) -> None:
    """Fit simulated voxels whose truth is known: errors, coverage, and what the protocol can determine."""
    from mrfviewer.planning import validation
    from mrfviewer.planning.accuracy import COLUMNS, save_accuracies
    from mrfviewer.planning.protocols.precision import Forecast, in_words

    if output:
        check_output(output, (".csv",))
    chosen = protocol_from(protocol, settings)
    with progress_bar() as progress:
        results = list(validation.validate(chosen, snr, draws, exact, validation.SIZES if rivals else (), progress))
        precisions = Forecast(chosen, snr).precisions(chosen, progress)
    print(in_words(precisions, snr))
    rows = [list(COLUMNS), *(each.cells() for each in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(f"{draws:,} simulated voxels of {chosen.sequence} at SNR {snr:g}")
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    if output:
        save_accuracies(results, output)


@commands.command()
def optimise(
    protocol: ProtocolArgument,
    output: Output,
    snr: Snr = 60,
    wanted: Annotated[
        str, option("The parameters that matter. [default: those that it determines]", "--for", metavar="T1,T2")
    ] = "",
    largest_flip: Annotated[float | None, option("[default: the protocol's own]", metavar="DEG")] = None,
    largest_step: Annotated[
        float | None, option("From one flip to the next. [default: the protocol's own, or 1°]", metavar="DEG")
    ] = None,
    largest_dose: Annotated[float | None, option("[default: the protocol's own]", metavar="PPM")] = None,
    settings: Edits = None,
) -> None:
    """Write a more precise protocol of the same scan time: its flips, or its echoes, spin echo and dose."""
    from mrfviewer.io.protocols.toml import save_protocol
    from mrfviewer.planning.protocols import optimisation
    from mrfviewer.planning.protocols.precision import in_words

    check_output(output, (".toml",), protocol)
    chosen = protocol_from(protocol, settings)
    spelling = {name.lower(): name for name in chosen.priors}
    names = [spelling.get(word.lower(), word) for word in wanted.replace(",", " ").split()]
    limits = optimisation.Limits(largest_flip, largest_step, largest_dose)
    with progress_bar() as progress:
        *_, best = optimisation.optimise(chosen, snr, names, limits, progress)
    save_protocol(best.protocol, output)
    print(in_words(best.before, snr))
    print("\n".join(best.lines()))
    print(f"Wrote {output}.")

"""Commands that make dictionaries and models."""

from pathlib import Path
from typing import Annotated

import typer

from mrfviewer.cli.console import progress_bar
from mrfviewer.cli.options import (
    Covariance,
    HiddenVariation,
    Names,
    Output,
    Parameters,
    ProtocolArgument,
    ScaleOption,
    Settings,
    Signals,
    UnevenNoise,
    Units,
    check_output,
    is_free,
    layout_from,
    option,
    protocol_from,
)

commands = typer.Typer()


@commands.command()
def simulate(
    protocol: ProtocolArgument,
    output: Output,
    count: Annotated[int, option("The number of entries.", min=1)] = 16_384,
    settings: Settings = None,
) -> None:
    """Simulate a Sobol dictionary for a protocol."""
    from mrfviewer.io.dictionaries import save_dictionary
    from mrfviewer.physics.sequences import make_dictionary

    check_output(output, (".npz",))
    chosen = protocol_from(protocol, settings)
    with progress_bar() as progress:
        dictionary = make_dictionary(chosen, count, progress)
    save_dictionary(dictionary, output)
    print(f"Wrote {count:,} simulated entries of {', '.join(dictionary.names)} to {output}.")


@commands.command()
def train(
    dictionary: Annotated[Path, typer.Argument(help="A dictionary, .npz or .mat.")],
    output: Output,
    snr: Annotated[float, option("The highest SNR that the model should do justice to.", min=1, max=1e5)] = 90,
    components: Annotated[int | None, option("K. [default: chosen on held-out entries]", min=1)] = None,
    covariance: Annotated[Covariance, option("The structure of Σ, with --components.")] = "diagonal",
    scale: ScaleOption = None,
    magnitude: Annotated[bool, option("Train for scans without phase.", "--magnitude")] = False,
    ratio: Annotated[bool, option("The signals are post/pre ratios.", "--ratio")] = False,
    uneven_noise: UnevenNoise = False,
    hidden_variation: HiddenVariation = False,
    signals: Signals = "",
    parameters: Parameters = "",
    names: Names = "",
    units: Units = "",
    basis: Annotated[str | None, option("The dictionary's variable that holds its basis.", metavar="VAR")] = None,
) -> None:
    """Train a model on a dictionary, for `fit --model`."""
    from mrfviewer.io.dictionaries import load_dictionary

    check_output(output, (".npz",), dictionary)
    entries = load_dictionary(dictionary, layout_from(signals, parameters, names, units, basis, ratio or None))
    from mrfviewer.mapping.model_file import save_model
    from mrfviewer.mapping.model_training import Recipe, train_model

    recipe = Recipe(is_free(scale), magnitude, (), snr, components, covariance, uneven_noise, hidden_variation)
    with progress_bar() as progress:
        model = train_model(entries, recipe, progress)
    save_model(model, output)
    print(f"Wrote a model of {len(model.gllim.components.weights)} components to {output}.")

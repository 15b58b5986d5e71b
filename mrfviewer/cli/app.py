"""The commands, gathered. Each imports what it needs when it runs, so that help is instant."""

from typing import Annotated

import typer

from mrfviewer import __version__
from mrfviewer.cli import change, checks, files, maps, mask_maps, masks, models, protocols, study

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for module in (files, maps, models, protocols, checks, study, change, masks, mask_maps):
    app.add_typer(module.commands)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def overview(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """MR fingerprinting maps with their uncertainty. For research use only.

    `mrfviewer FILE...` opens scans in the window, and `mrfviewer` alone opens the demo.
    """
    if version:
        print(f"mrfviewer {__version__}")


def is_command(word: str) -> bool:
    return word.startswith("-") or word in getattr(typer.main.get_command(app), "commands", {})

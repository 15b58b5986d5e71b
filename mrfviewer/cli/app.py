"""The commands, gathered. Each imports what it needs when it runs, so that help is instant."""

from typing import Annotated

import typer

from mrfviewer import __version__
from mrfviewer.cli import checks, files, maps, mask_maps, masks, models, study

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.add_typer(files.commands)
app.add_typer(maps.commands)
app.add_typer(models.commands)
app.add_typer(checks.commands)
app.add_typer(study.commands)
app.add_typer(masks.commands)
app.add_typer(mask_maps.commands)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def overview(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """MR fingerprinting maps with their uncertainty. For research use only.

    `mrfviewer FILE...` opens scans in the window, and `mrfviewer` alone opens the demo.
    """
    if version:
        print(f"mrfviewer {__version__}")


def is_command(word: str) -> bool:
    return word.startswith("-") or word in getattr(typer.main.get_command(app), "commands", {})

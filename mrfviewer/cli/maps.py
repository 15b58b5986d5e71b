"""Commands that make maps, dictionaries and models."""

import typer

commands = typer.Typer()

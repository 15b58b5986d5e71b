"""Commands that design, apply and compare k-space masks."""

import typer

commands = typer.Typer()

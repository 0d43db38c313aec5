"""`lift`."""

import typer

app = typer.Typer()

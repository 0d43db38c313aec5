"""`ingest`."""

from typing import Annotated

import typer

from lidarloop.cli.options import ProjectArgument
from lidarloop.cli.terminal import hours, shown_progress

app = typer.Typer()


@app.command()
def ingest(
    project: ProjectArgument,
    from_truth: Annotated[
        bool, typer.Option("--from-truth", help="Label the round from the data's own labels.")
    ],
) -> None:
    """Record the labels of the open round."""
    from lidarloop.workflows import rounds

    with shown_progress() as progress:
        totals = rounds.ingest_from_truth(project, progress=progress)
    typer.echo(
        f"Round {totals.number}: {totals.labels} labels in {totals.regions} regions, "
        f"for {hours(totals.spent_s)} labeller hours."
    )

"""`send` and `ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lidarloop.cli.options import ProjectArgument
from lidarloop.cli.terminal import Overwrite, complain, hours, shown_progress, warn
from lidarloop.errors import InputError

if TYPE_CHECKING:
    from lidarloop.workflows.tasks import Ingested

app = typer.Typer()

_DRY_RUN = "This was a dry run: the project is as it was."
_MOST_ERRORS = 50


@app.command()
def send(
    project: ProjectArgument,
    out: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    to: Annotated[
        str,
        typer.Option(
            metavar="cvat|sustech|openlabel|coco",
            help="The labellers' tool. Tasks of 2D boxes are always COCO.",
        ),
    ],
    pre_labels: Annotated[bool, typer.Option(help="Show a model's boxes.")] = True,
    frames_per_task: Annotated[
        int, typer.Option(min=1, help="An unbroken stretch of a log is never divided.")
    ] = 200,
    overwrite: Overwrite = False,
) -> None:
    """Write the waiting regions as tasks for a labelling tool."""
    from lidarloop.report.words import counted
    from lidarloop.workflows.tasks import sending

    with shown_progress() as progress:
        sent = sending.send(
            project,
            out,
            to,
            pre_labels=pre_labels,
            frames_per_task=frames_per_task,
            overwrite=overwrite,
            progress=progress,
        )
    warn(sent.warnings)
    typer.echo(
        f"Round {sent.manifest.round}: {counted(sent.regions, 'region')} in "
        f"{counted(sent.scenes, 'scene')}, as {counted(len(sent.manifest.tasks), 'task')} with "
        f"{counted(sent.frames, 'frame')}, {counted(sent.pre_labels, 'pre-label')} and "
        f"{counted(sent.known_boxes, 'known box', 'known boxes')}.\n"
        + (
            f"{sent.regions_in_2d} of the regions are for 2D boxes, in {out / 'images'}\n"
            if sent.regions_in_2d
            else ""
        )
        + f"Start with {out / sending.INSTRUCTIONS}"
    )


@app.command()
def ingest(
    project: ProjectArgument,
    delivery: Annotated[
        Path | None, typer.Argument(help="What the labellers' tool saved: a file, folder or zip.")
    ] = None,
    from_truth: Annotated[
        bool, typer.Option("--from-truth", help="Label the round from the data's own labels.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what would change.")
    ] = False,
    unmarked_done: Annotated[
        bool, typer.Option("--unmarked-done", help="Take a missing marker to mean done.")
    ] = False,
    all_done: Annotated[
        bool, typer.Option("--all-done", help="Ignore the markers: all the work is finished.")
    ] = False,
    restore: Annotated[
        bool, typer.Option("--restore", help="Go back to a delivery that was corrected since.")
    ] = False,
) -> None:
    """Record the labels that came back, and lift their 2D boxes."""
    if (delivery is not None) == from_truth:
        raise InputError("Give either a DELIVERY or --from-truth.")
    if delivery is None:
        _ingest_truth(project, dry_run)
        return
    from lidarloop.workflows import tasks

    with shown_progress() as progress:
        done = tasks.ingest(
            project,
            delivery,
            unmarked_done=unmarked_done,
            all_done=all_done,
            restore=restore,
            dry_run=dry_run,
            progress=progress,
        )
    _print_ingested(done)
    if dry_run:
        typer.echo(_DRY_RUN)
    if done.errors:
        raise typer.Exit(1)


def _ingest_truth(project: Path, dry_run: bool) -> None:
    from lidarloop.workflows.from_truth import ingest_from_truth

    with shown_progress() as progress:
        totals = ingest_from_truth(project, dry_run=dry_run, progress=progress)
    typer.echo(
        f"Round {totals.number}: {totals.labels} labels in {totals.regions} regions, "
        f"for {hours(totals.spent_s)} labeller hours."
    )
    if dry_run:
        typer.echo(_DRY_RUN)


def _print_ingested(done: Ingested) -> None:
    warn(done.warnings)
    for message in done.errors[:_MOST_ERRORS]:
        complain(message)
    if more := len(done.errors[_MOST_ERRORS:]):
        complain(f"And {more} more.")
    accepted = done.accepted_pre_labels
    typer.echo(
        f"Regions: {done.new_regions} new ({done.empty_regions} of them empty), "
        f"{done.corrected_regions} corrected, {done.unchanged_regions} unchanged, "
        f"{done.waiting_regions} still waiting.\n"
        f"Labels: {done.labels:+}, for {hours(done.spent_s)} labeller hours."
        + (f" {done.lifted_labels} were lifted from 2D boxes." if done.lifted_labels else "")
        + (f" {accepted} pre-labels were accepted as they were." if accepted else "")
    )

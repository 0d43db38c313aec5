"""`ingest --from-truth`."""

from lidarloop.costs import Route
from lidarloop.errors import InputError
from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import Purpose, RoundTotals
from lidarloop.workflows.campaign import generator
from lidarloop.workflows.labeller import SimulatedLabeller
from lidarloop.workflows.projects import open_project
from lidarloop.workflows.sources import Where, truths_of


def ingest_from_truth(
    project: Where, *, dry_run: bool = False, progress: Progress = silent
) -> RoundTotals:
    """Label the open round from the data's own labels, as a stand-in for a vendor."""
    with (
        open_project(project, writing=not dry_run) as opened,
        opened.store.transaction(keep=not dry_run),
    ):
        store, campaign, waiting = opened.store, opened.campaign, opened.open_regions()
        logs = [campaign.logs[id] for id in sorted({r.scene.log for r in waiting.values()})]
        truths = truths_of(list(opened.recordings.values()), logs)
        if unlabelled := [log.id for log in logs if log.id not in truths]:
            raise InputError(
                f"Log {unlabelled[0]} has no 3D labels of its own, so --from-truth cannot label "
                "it. Use `lidarloop send` to have the round labelled."
            )
        routes = {region.route for region in waiting.values() if region.purpose is Purpose.LABEL}
        model, lifter = None, None
        if Route.CORRECT in routes:
            from lidarloop.workflows.learning import current_model  # It imports torch.

            model = current_model(opened)
        if Route.LIFT in routes:
            from lidarloop.workflows.relifting import current_lifter  # It imports torch.

            lifter = current_lifter(opened)
        labeller = SimulatedLabeller(campaign, truths.__getitem__, model, lifter)
        quoted = list(
            tracked(labeller.quote(waiting.values()), len(waiting), "Labelling", progress)
        )
        delivered = labeller.finish(quoted, generator(0, len(store.rounds()), "label"))
        store.deliver(dict(zip(waiting, delivered, strict=True)), "truth")
        return store.rounds()[-1]

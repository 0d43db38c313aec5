"""`send`: the open round as tasks for a labelling tool."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shapely.geometry import mapping

from lidarloop.errors import InputError
from lidarloop.formats.manifest import Manifest, ManifestFrame, ManifestRegion, ManifestTask
from lidarloop.formats.tools import TOOLS
from lidarloop.progress import Progress, silent, tracked
from lidarloop.project import SentFrame, SentTask
from lidarloop.report.page import fill
from lidarloop.scene import FUTURE_S, STEPS, SceneKey
from lidarloop.staging import staged_folder
from lidarloop.workflows.projects import Project, open_project
from lidarloop.workflows.sources import Where
from lidarloop.workflows.tasks import protocol
from lidarloop.workflows.tasks.cloud_tasks import write_clouds
from lidarloop.workflows.tasks.image_tasks import write_images
from lidarloop.workflows.tasks.planning import Order, plan_tasks

INSTRUCTIONS = "instructions.html"
_IMAGES = "coco"


@dataclass(frozen=True)
class Sent:
    manifest: Manifest
    regions: int
    scenes: int
    frames: int
    """Clouds or, for 2D boxes, images."""
    pre_labels: int
    known_boxes: int
    """Boxes that are paid for already, and are shown so that nobody draws them again."""
    warnings: list[str]


def send(
    project: Where,
    out: Where,
    to: str,
    *,
    pre_labels: bool = True,
    frames_per_task: int = 200,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Sent:
    """Write the waiting regions as tasks for `cvat`, `sustech`, `openlabel` or `coco`.

    It may be called again, for what still waits or for another tool: `ingest` knows every task.
    """
    tool = to.strip().lower()
    if tool not in (*TOOLS, _IMAGES):
        raise InputError(f"Unknown tool {to!r}. Choose from {', '.join((*TOOLS, _IMAGES))}.")
    with open_project(project) as opened:
        order = _order(opened)
        with staged_folder(Path(out), overwrite=overwrite) as folder:
            if tool == _IMAGES:
                tasks = [write_images(opened.campaign, order, folder, progress)]
            else:
                model = opened.newest_model() if pre_labels else None
                tasks = plan_tasks(opened.campaign, order, model, frames_per_task, progress)
                for task in tracked(tasks, len(tasks), "Writing tasks", progress):
                    write_clouds(opened.campaign, order, task, tool, folder)
            manifest = _manifest(order, tasks, tool)
            manifest.write(folder)
            (folder / INSTRUCTIONS).write_text(_instructions(opened, manifest), encoding="utf-8")
            # Before the files appear: a task that the project forgot could never be ingested.
            opened.store.tasks.add(tasks)
    return _summary(order, tasks, manifest)


def _order(project: Project) -> Order:
    if not (waiting := project.store.waiting()):
        raise InputError("No region is waiting for labels. Run `lidarloop select` first.")
    for name in (protocol.TODO, protocol.DONE):
        if project.config.class_map().index_of([name])[0] >= 0:
            raise InputError(f"Tasks use {name!r} for their markers. Rename it under [classes].")
    return Order.of(len(project.store.rounds()), project.config.classes, waiting)


def _manifest(order: Order, tasks: Sequence[SentTask], tool: str) -> Manifest:
    def described(frame: SentFrame, sent: set[int]) -> ManifestFrame:
        ids = order.by_scene.get(SceneKey(frame.log, frame.timestamp_ns), ())
        guesses = int((frame.shown.actor == "").sum())
        return ManifestFrame(
            name=frame.name,
            clip=frame.clip,
            log=frame.log,
            timestamp_ns=str(frame.timestamp_ns),
            camera=frame.camera or None,
            regions=[
                ManifestRegion(id=id, area=mapping(order.regions[id].area))
                for id in ids
                if id in sent
            ],
            known_boxes=len(frame.shown) - guesses,
            pre_labels=guesses,
        )

    listed = []
    for task in tasks:
        sent = set(task.regions)
        frames = [described(frame, sent) for frame in task.frames]
        listed.append(ManifestTask(name=task.name, frames=frames))
    return Manifest(round=order.round, tool=tool, classes=list(order.classes), tasks=listed)


def _instructions(project: Project, manifest: Manifest) -> str:
    return fill(
        "instructions.html",
        manifest=manifest,
        classes=project.config.classes,
        future_s=float(FUTURE_S[-1]),
        steps=STEPS,
    )


def _summary(order: Order, tasks: Sequence[SentTask], manifest: Manifest) -> Sent:
    sent = [id for task in tasks for id in task.regions]
    frames = [frame for task in manifest.tasks for frame in task.frames]
    warnings = []
    if unseen := len(order.regions) - len(sent):
        warnings.append(
            f"{unseen} regions show in no image, and were not sent. They need 3D boxes."
        )
    if manifest.tool == _IMAGES:
        warnings.append("`ingest` does not take 2D boxes. `lidarloop lift` turns them into labels.")
    return Sent(
        manifest,
        regions=len(sent),
        scenes=len({order.regions[id].scene for id in sent}),
        frames=len(frames),
        pre_labels=sum(frame.pre_labels for frame in frames),
        known_boxes=sum(frame.known_boxes for frame in frames),
        warnings=warnings,
    )

"""Writing the task of 2D boxes."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import coco_task
from lidarloop.formats.coco_task import TaskImage
from lidarloop.formats.frames import frames_at
from lidarloop.geometry import Ints
from lidarloop.progress import Progress, tracked
from lidarloop.project import SentFrame, SentTask
from lidarloop.scene import Image, Observations, Scene, SceneKey
from lidarloop.scene.clock import in_future
from lidarloop.workflows.campaign import Campaign
from lidarloop.workflows.tasks import protocol
from lidarloop.workflows.tasks.painting import Highlight
from lidarloop.workflows.tasks.planning import Order, clips_of, named_task


def write_images(campaign: Campaign, order: Order, out: Path, progress: Progress) -> SentTask:
    """The images that show a region, and the later ones of the same cameras, as one task."""
    clips = list(clips_of(campaign, order))
    frames: list[SentFrame] = []
    regions: set[int] = set()

    def images() -> Iterator[TaskImage]:
        for index, clip in enumerate(tracked(clips, len(clips), "Writing images", progress)):
            for key, camera, item, seen in _images_of(campaign, order, clip):
                frames.append(SentFrame(item.name, index, *key, Observations.empty(), camera))
                regions.update(seen)
                yield item

    coco_task.write(images(), out, [*campaign.config.classes, protocol.IGNORE])
    if not regions:
        raise InputError(
            "No image shows any of the waiting regions. Send them for 3D boxes, with --to cvat, "
            "sustech or openlabel."
        )
    task = named_task(order, 1, sorted(regions), frames)
    # The files keep the data's own names, which `lift` needs.
    named = (replace(frame, name=f"{task.name}/{frame.name}") for frame in frames)
    return replace(task, frames=tuple(named))


def _images_of(
    campaign: Campaign, order: Order, clip: list[SceneKey]
) -> Iterator[tuple[SceneKey, str, TaskImage, list[int]]]:
    """Each image with its frame, its camera and the regions that it shows."""
    log = campaign.logs[clip[0].log]
    names = {camera: coco_task.image_names(log, camera) for camera in log.cameras}
    last_seen_ns: dict[str, int] = {}
    sent: set[str] = set()
    times = np.array([key.timestamp_ns for key in clip])
    for key, frame in zip(clip, frames_at(log, times), strict=True):
        ids, highlight = np.array(order.by_scene.get(key, ()), int), None
        if len(ids) and frame.images:
            highlight = Highlight.of(Scene(log, key.timestamp_ns), order.areas(key))
        for camera, image in frame.images.items():
            item = TaskImage(names[camera][image.timestamp_ns], image, np.empty((0, 4)))
            item, seen = _windowed(item, highlight, camera, ids) if highlight else (item, [])
            if seen:
                last_seen_ns[camera] = key.timestamp_ns
            since_ns = last_seen_ns.get(camera, key.timestamp_ns)
            wanted = seen or in_future(np.array(key.timestamp_ns), since_ns)
            if wanted and item.name not in sent:  # A slow camera gives two sweeps one image.
                sent.add(item.name)
                yield key, camera, item, seen


def _windowed(
    item: TaskImage, highlight: Highlight, name: str, regions: Ints
) -> tuple[TaskImage, list[int]]:
    camera, image = highlight.scene.log.cameras[name], item.image
    ltrb, in_view = highlight.windows(camera, image.timestamp_ns)
    if not in_view.any():
        return item, []
    painted = Image(image.timestamp_ns, lambda: highlight.picture(camera, image))
    return TaskImage(item.name, painted, ltrb[in_view]), regions[in_view].tolist()

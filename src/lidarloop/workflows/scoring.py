"""Score files: a detector's results by KITTI's rules, and any labels against a data set's own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats import read, read_labels
from lidarloop.formats.files import child, read_text
from lidarloop.formats.kitti import KittiRows, label_files, read_rows
from lidarloop.formats.kitti.rows import NONE, fields_of
from lidarloop.geometry import Bools
from lidarloop.metrics import KittiScores, LabelScores
from lidarloop.metrics.agreement import compare, label_scores
from lidarloop.metrics.kitti import KittiObjects, kitti_scores
from lidarloop.progress import Progress, silent, tracked
from lidarloop.scene import Observations
from lidarloop.scene.truth import Recording
from lidarloop.workflows.sources import Where

_FILES_AT_ONCE = 256


def score_kitti(
    truth: Where, results: Where, frames: Where | Sequence[str] | None = None
) -> KittiScores:
    """The official AP of a folder of KITTI result files, against a folder of label files.

    Every label file is scored, or those that `frames` names: a list of stems, or a file of them.
    A frame whose result file is missing or empty has no detections.
    """
    truth, results = Path(truth), Path(results)
    if (nested := child(results, "data")).is_dir():
        results = nested  # Where the official evaluator wants them, beside its own text files.
    truth_files, result_files = label_files(truth), label_files(results)
    if not truth_files:
        raise InputError(f"{truth} holds no .txt file. Give the folder of labels, such as label_2.")
    if results.is_file():
        raise InputError(f"{results} is a file. Give the folder with a result file for each frame.")
    stems = list(truth_files) if frames is None else _listed(frames, truth, truth_files)
    answered = [index for index, stem in enumerate(stems) if stem in result_files]
    truth_paths = [truth_files[stem] for stem in stems]
    result_paths = [result_files[stems[index]] for index in answered]
    true, found = _read(truth_paths), _read(result_paths)
    _check_rows(true, truth_paths, found, result_paths)
    scores = kitti_scores(_objects(true, range(len(stems))), _objects(found, answered))
    strays = len(result_files.keys() - truth_files.keys())
    notes = _file_notes(results, len(stems), len(answered), strays, true, found)
    return scores.model_copy(update={"notes": (*notes, *scores.notes)})


def score_labels(
    data: Where | Sequence[Recording],
    labels: Where | Mapping[str, Observations],
    progress: Progress = silent,
) -> LabelScores:
    """Compare labels, on disk or by log id, with every true object of a data set."""
    recordings = read(Path(data)) if isinstance(data, str | PathLike) else data
    truths = [(recording.log, recording.truth) for recording in recordings if recording.truth]
    if not truths:
        source = "The data" if data is recordings else data
        raise InputError(f"{source} has no 3D labels to score against. Give labelled data.")
    if isinstance(labels, str | PathLike):
        labels = read_labels(Path(labels), [recording.log for recording in recordings])
    comparisons = [
        compare(truth(), labels.get(log.id, Observations.empty()), log.timestamps_ns)
        for log, truth in tracked(truths, len(truths), "Scoring labels", progress)
    ]
    return label_scores(comparisons, sum(map(len, labels.values())))


def _listed(frames: Where | Sequence[str], truth: Path, files: dict[str, Path]) -> list[str]:
    """The stems asked for, once each. A spreadsheet drops leading zeros, so 7 is 000007."""
    source = "The list of frames"
    if isinstance(frames, str | PathLike):
        source, text = str(frames), read_text(Path(frames), "list of frames")
        frames = [name for line in fields_of(text) for name in line]
    if not frames:
        raise InputError(f"{source} names no frame. List one on each line, such as 000007.")
    unpadded = {stem.lstrip("0"): stem for stem in files}
    stems = []
    for name in frames:
        stem = name.removesuffix(".txt")
        stem = stem if stem in files else unpadded.get(stem.lstrip("0"), stem)
        if stem not in files:
            raise InputError(f"{source} names {name[:40]!r}, which is not in {truth}. Remove it.")
        stems.append(stem)
    return list(dict.fromkeys(stems))


def _read(paths: Sequence[Path]) -> KittiRows:
    """In batches, as rows take many times more memory while they are still words."""
    parts = [read_rows([])]
    for first in range(0, len(paths), _FILES_AT_ONCE):
        rows = read_rows(paths[first : first + _FILES_AT_ONCE])
        parts.append(replace(rows, file=rows.file + first))
    return KittiRows.concatenate(parts)


def _check_rows(
    true: KittiRows, truth_paths: Sequence[Path], found: KittiRows, result_paths: Sequence[Path]
) -> None:
    unscored = np.isnan(found.score)
    if not unscored.all():
        _refuse(found, result_paths, unscored, "no score, though other results have one")
    if len(true):
        tracking = true.frame[0] != NONE
        kinds = ("an object", "a tracking")
        cause = f"{kinds[not tracking]} row, but the truth begins with {kinds[bool(tracking)]} row"
        for rows, paths in ((true, truth_paths), (found, result_paths)):
            _refuse(rows, paths, (rows.frame != NONE) != tracking, cause)


def _refuse(rows: KittiRows, paths: Sequence[Path], wrong: Bools, cause: str) -> None:
    if wrong.any():
        path, line = paths[rows.file[wrong][0]], rows.line[wrong][0]
        raise InputError(f"{path}, line {line}: {cause}. Correct or remove the line.")


def _objects(rows: KittiRows, stem_of_file: Sequence[int]) -> KittiObjects:
    return KittiObjects(
        # A tracking file holds many frames, each numbered below 2**31.
        frame=(np.array(stem_of_file, np.int64)[rows.file] << 32) + rows.frame,
        category=np.strings.lower(rows.category),
        truncated=rows.truncated,
        occluded=rows.occluded,
        alpha=rows.alpha,
        ltrb=rows.ltrb,
        boxes=rows.upright_boxes(),
        score=np.nan_to_num(rows.score, nan=1.0),
    )


def _file_notes(
    results: Path, files: int, answered: int, strays: int, true: KittiRows, found: KittiRows
) -> Iterator[str]:
    if answered < files:
        yield (
            f"{results} has no file for {files - answered} of the {files} label files, so all "
            f"their objects count as missed. To score a subset, list it with --frames."
        )
    if strays:
        yield f"Result files with no label file of the same name are not scored: {strays}."
    if len(found) and np.isnan(found.score).all():
        yield "The results have no scores, so all are taken as equally sure."
        if not np.isnan(true.score).all():
            yield "The truth has scores. Are the two folders the wrong way round?"

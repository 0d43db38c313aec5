"""Our own table of labels, which drops nothing: one row for each observation."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from lidarloop.errors import InputError
from lidarloop.formats.files import reading
from lidarloop.formats.frames import named_actors
from lidarloop.formats.labelled import LabelledLog
from lidarloop.formats.tables import (
    CENTRE,
    SIZE,
    arrow_schema,
    columns_of,
    read_parquet,
    refuse_repeats,
    spread,
    stacked,
)
from lidarloop.geometry import Boxes
from lidarloop.scene import Log, Observations

_FILE = "labels.parquet"
_VERSION = 1
_KEY = b"lidarloop"
_GROUP_ROWS = 16_384
_ANGLES = ("roll_rad", "pitch_rad", "yaw_rad")
_COLUMNS = {"log": str, "timestamp_ns": int, "actor": str, "category": str} | dict.fromkeys(
    (*CENTRE, *SIZE, *_ANGLES, "score"), float
)


def write(labelled: Iterable[LabelledLog], folder: Path) -> Counter[str]:
    import pyarrow.parquet  # Slow to import, and most commands never need it.

    schema, waiting, rows, empty_logs = arrow_schema(_COLUMNS), [], 0, []
    with pyarrow.parquet.ParquetWriter(
        folder / _FILE, schema, compression="zstd", store_schema=False
    ) as writer:
        for item in labelled:
            if item.is_labelled and not len(item.observations):
                empty_logs.append(item.log.id)
            waiting.append(_batch(item, schema))
            if (rows := rows + len(item.observations)) >= _GROUP_ROWS:
                writer.write_table(pa.Table.from_batches(waiting, schema))
                waiting, rows = [], 0
        writer.write_table(pa.Table.from_batches(waiting, schema))
        header = {"version": _VERSION, "empty_logs": empty_logs}
        writer.add_key_value_metadata({_KEY: json.dumps(header)})
    return Counter()


def read(path: Path, logs: Sequence[Log]) -> dict[str, Observations]:
    table = read_parquet(path, "table of labels")
    with reading(path, "table of labels"):
        # A table that another program wrote or saved again has no header.
        header = dict(json.loads((table.schema.metadata or {}).get(_KEY, "{}")))
        labels = dict.fromkeys(map(str, header.get("empty_logs", [])), Observations.empty())
    if header.get("version", _VERSION) != _VERSION:
        raise InputError(f"{path} has version {header['version']}. Upgrade lidarloop.")
    columns = columns_of(table, _COLUMNS, path)
    boxes = Boxes(*(stacked(columns, names) for names in (CENTRE, SIZE, _ANGLES)))
    everything = Observations(
        columns["timestamp_ns"], columns["actor"], columns["category"], boxes, columns["score"]
    )
    order = np.argsort(columns["log"], kind="stable")
    names, starts = np.unique(columns["log"][order], return_index=True)
    for name, rows in zip(names.tolist(), np.split(order, starts)[1:], strict=True):
        labels[name] = everything[rows]
        refuse_repeats(labels[name].timestamp_ns, labels[name].actor, path)
    if unknown := labels.keys() - {log.id for log in logs}:
        raise InputError(f"{path} labels {min(unknown)}, which is not in the data. Give its data.")
    return labels


def _batch(item: LabelledLog, schema: pa.Schema) -> pa.RecordBatch:
    observations = named_actors(item.observations)
    columns = {
        "log": [item.log.id] * len(observations),
        "timestamp_ns": observations.timestamp_ns,
        "actor": observations.actor,
        "category": observations.category,
        **spread(observations.boxes.centre, CENTRE),
        **spread(observations.boxes.size, SIZE),
        **spread(observations.boxes.angles, _ANGLES),
        "score": observations.confidence,
    }
    return pa.RecordBatch.from_pydict(columns, schema)

"""Recorded tracks in front of the simulated sensors."""

from functools import partial

import numpy as np
import shapely

from lidarloop.geometry import Floats, Ints, rotate_xy, wrap_angle
from lidarloop.scene import FUTURE_S, NS_PER_S, Area
from lidarloop.scene.clock import nearest
from lidarloop.scene.traffic import Tracks, Traffic
from lidarloop.scene.truth import Recording
from lidarloop.simulator.clutter import Standing, clear_of, frontage, on_ground, street_furniture
from lidarloop.simulator.recorder import World, record
from lidarloop.simulator.settings import DEFAULTS, LONGEST_RANGE_M, SimulatorSettings

_LONGEST_GAP_NS = 1.1 * NS_PER_S
"""An actor is absent between two of its rows that are further apart than this."""
_FRONT_RAD = np.radians(40)
"""Half the field of KITTI's camera."""
_KERB_M = (4.0, 9.0)


def replay(traffic: Traffic, seed: int, settings: SimulatorSettings = DEFAULTS) -> Recording:
    """The log `replay-<seed>-<id>`: the tracks on level ground, among made-up clutter, with no map.

    Sweeps stop 5 s before the tracks do, so every scene has a future. Where the tracks all lie
    ahead of the ego, as a front camera's labels do, the log's view and coverage are that wedge.
    """
    start_ns = traffic.ego.timestamp_ns[0]
    span_s = (traffic.ego.timestamp_ns[-1] - start_ns) / NS_PER_S
    if settings.duration_s is not None:
        span_s = min(span_s, settings.duration_s + FUTURE_S[-1])
    times_ns = start_ns + settings.ticks_ns(span_s)
    ego = _followed(traffic.ego, times_ns)
    level = Traffic(f"replay-{seed}-{traffic.id}", ego, _resampled(traffic.actors, times_ns))
    world = World(
        level,
        sweeps=len(settings.ticks_ns(max(span_s - FUTURE_S[-1], 0))),
        clutter=partial(_clutter, level),
        view=_view(traffic, settings.truth_range_m),
    )
    return record(world, seed, settings)


def _followed(track: Tracks, times_ns: Ints) -> Tracks:
    """One track, in rising order of time, at other times: on the ground, and of one size."""
    known_ns, wanted_ns = (t - track.timestamp_ns[0] for t in (track.timestamp_ns, times_ns))
    states = (*track.boxes.xy.T, np.unwrap(track.boxes.yaw))
    x, y, yaw = (np.interp(wanted_ns, known_ns, values) for values in states)
    size = np.tile(np.median(track.boxes.size, axis=0), (len(times_ns), 1))
    first = np.zeros(len(times_ns), np.int64)
    boxes = on_ground(np.column_stack([x, y]), size, wrap_angle(yaw))
    return Tracks(times_ns, track.track[first], track.category[first], boxes)


def _resampled(actors: Tracks, times_ns: Ints) -> Tracks:
    actors = actors[np.lexsort((actors.timestamp_ns, actors.track))]
    _, starts, counts = np.unique(actors.track, return_index=True, return_counts=True)
    tracks = [actors[:0]]
    for start, count in zip(starts, counts, strict=True):
        track = actors[start : start + count]
        known_ns = track.timestamp_ns
        wanted_ns = times_ns[(times_ns >= known_ns[0]) & (times_ns <= known_ns[-1])]
        before = known_ns[np.searchsorted(known_ns, wanted_ns, "right") - 1]
        after = known_ns[np.searchsorted(known_ns, wanted_ns)]
        tracks.append(_followed(track, wanted_ns[after - before <= _LONGEST_GAP_NS]))
    return Tracks.concatenate(tracks)


def _view(traffic: Traffic, range_m: float) -> Area | None:
    """The wedge ahead, if next to nobody was recorded beside or behind the ego."""
    ego = traffic.ego.boxes[nearest(traffic.ego.timestamp_ns, traffic.actors.timestamp_ns)]
    x, y = rotate_xy(traffic.actors.boxes.xy - ego.xy, -ego.yaw).T
    # Near by, a box that is partly in a camera's view can have its centre far outside it.
    bearing = np.abs(np.arctan2(y, x))[np.hypot(x, y) > 15]
    if len(bearing) == 0 or np.quantile(bearing, 0.99) > 1.3 * _FRONT_RAD:
        return None
    rim = rotate_xy(np.array([range_m, 0]), np.linspace(-_FRONT_RAD, _FRONT_RAD, 17))
    return shapely.Polygon([(0, 0), *rim])


def _clutter(traffic: Traffic, rng: np.random.Generator) -> Standing:
    """Beside the ego's path, but nowhere that anyone goes, and with no wall to hide anyone."""
    ego, actors = traffic.ego, traffic.actors
    path = _carried_on(ego)
    kerbs = [_beside(way, rng.uniform(*_KERB_M)) for way in (path, path[::-1])]
    trodden = shapely.polygons(np.vstack([ego.boxes.footprints(), actors.boxes.footprints()]))
    seen_from = ego.boxes.xy[np.searchsorted(ego.timestamp_ns, actors.timestamp_ns)]
    sight_lines = shapely.linestrings(np.stack([seen_from, actors.boxes.xy], axis=1))
    behind = clear_of(frontage(kerbs, rng), sight_lines, margin_m=0.1)
    clutter = Standing.concatenate([street_furniture(kerbs, rng), behind])
    off_the_path = clear_of(clutter, [shapely.LineString(path)], margin_m=2.0)
    return clear_of(off_the_path, trodden, margin_m=0.7)


def _carried_on(ego: Tracks) -> Floats:
    """(P, 2): the ego's path in even steps, run straight on at both ends to the sensors' range."""
    reach = rotate_xy(np.array([LONGEST_RANGE_M, 0]), ego.boxes.yaw[[0, -1]])
    xy = ego.boxes.xy
    line = shapely.LineString([xy[0] - reach[0], *xy, xy[-1] + reach[1]])
    return shapely.get_coordinates(line.interpolate(np.arange(0, line.length, 5.0)))


def _beside(path: Floats, right_m: float) -> Floats:
    dx, dy = np.gradient(path, axis=0).T
    return path + rotate_xy(np.array([0, -right_m]), np.arctan2(dy, dx))

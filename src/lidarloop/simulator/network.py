"""A street plan as a graph of lanes for vehicles, cyclists and pedestrians alike.

A way through a junction, and a crossing, is a gated lane: it is entered only while no lane that
conflicts with it is in use.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise, permutations

import numpy as np
import shapely

from lidarloop.geometry import Bools, Floats, Ints, wrap_angle
from lidarloop.scene import LaneMap
from lidarloop.simulator.roads import (
    CROSSING_INSET_M,
    SHOULDER_M,
    Arm,
    Control,
    Junction,
    Roads,
    Street,
    curve,
)

NONE = -1
WALK_LINE_M = 2.2
"""From the kerb to the middle of the part of the pavement on which people walk."""

LANE = np.dtype(
    [
        ("user", "i8"),
        ("length_m", "f8"),
        ("limit_mps", "f8"),
        ("busy", "f8"),  # How crowded it starts, against the main road.
        ("left", "i8"),  # The lanes beside it, or NONE.
        ("right", "i8"),
        ("spacing_m", "f8"),  # How far away those are.
        ("origin", "i8"),  # For a way through a junction, the lane that it starts from.
        ("gated", "?"),
        ("rank", "i8"),  # The lower of two conflicting lanes gives way.
        ("stop", "?"),  # Entered only from rest.
        ("cycle_s", "f8"),  # Its signal is green for `green_s` in each cycle, from `phase_s` on.
        ("phase_s", "f8"),
        ("green_s", "f8"),
    ],
    align=True,
)


class User(IntEnum):
    VEHICLE = 0
    CYCLIST = 1
    PEDESTRIAN = 2


class _Turn(IntEnum):
    """In rising order of priority."""

    LEFT = 0
    RIGHT = 1
    STRAIGHT = 2


_HALF_WIDTH_M = np.array([1.45, 0.5, 1.5])
"""By `User`: the room that a gated lane claims on each side."""
_TURN_ODDS = {_Turn.LEFT: 0.45, _Turn.RIGHT: 1.0, _Turn.STRAIGHT: 1.0}
_CROSSING_ODDS = 0.3
_CORNERING_MPS2 = 3.2
_MAIN_GREEN_SHARE = 0.68
_CLEARANCE_S = 2.0


@dataclass(frozen=True, eq=False)
class Network:
    lanes: np.ndarray
    """(L,) `LANE` records."""
    lines: tuple[Floats, ...]
    """(P, 2) centre lines."""
    odds: Floats
    """(L, L): the chance that the column's lane is taken after the row's."""
    conflicts: Bools
    """(L, L): which gated lanes cannot be used at once."""

    def locate(self, lane: Ints, along_m: Floats) -> tuple[Floats, Floats]:
        """(..., 2) points on lanes, and the (..., 2) unit directions of travel there."""
        points = np.vstack(self.lines)
        first = np.cumsum([0, *map(len, self.lines)])
        steps = np.diff(points, axis=0)
        step_m = np.maximum(np.hypot(*steps.T), 1e-6)
        # With the lines laid end to end, one search serves every lane.
        station_m = np.concatenate([[0], np.cumsum(step_m)])
        wanted_m = station_m[first[lane]] + along_m
        step = np.searchsorted(station_m, wanted_m, "right") - 1
        step = np.clip(step, first[lane], first[lane + 1] - 2)
        direction = (steps / step_m[:, None])[step]
        return points[step] + direction * (wanted_m - station_m[step])[..., None], direction


def lane_map(roads: Roads, network: Network) -> LaneMap:
    def on_ground(lines: list[Floats]) -> tuple[Floats, ...]:
        return tuple(np.column_stack([line, np.zeros(len(line))]) for line in lines)

    driven = [network.lines[i] for i in np.flatnonzero(network.lanes["user"] == User.VEHICLE)]
    return LaneMap(on_ground(driven), on_ground(roads.surfaces()), on_ground(roads.crossings()))


def network_of(roads: Roads, rng: np.random.Generator) -> Network:
    draft = _Draft()
    lanes = {side: _add_street_lanes(draft, side) for side in roads.sides}
    for out, back in roads.dead_ends:
        # Whoever leaves the world comes straight back, so the traffic never thins out.
        for before, after in zip(lanes[out], lanes[back], strict=True):
            draft.odds[before, after] = 1.0
    for junction in roads.junctions:
        _add_turns(draft, junction, lanes, rng)
    _add_footways(draft, roads)
    return draft.finished()


@dataclass
class _Draft:
    fields: list[dict[str, float]] = field(default_factory=list)
    lines: list[Floats] = field(default_factory=list)
    odds: dict[tuple[int, int], float] = field(default_factory=dict)

    def add(self, line: Floats, user: User, **fields: float) -> int:
        length_m = np.hypot(*np.diff(line, axis=0).T).sum()
        self.fields.append({"user": user, "length_m": length_m, **fields})
        self.lines.append(line)
        return len(self.lines) - 1

    def finished(self) -> Network:
        usual = {"left": NONE, "right": NONE, "origin": NONE, "limit_mps": 99.0}
        usual |= {"busy": 1.0, "cycle_s": 1.0, "green_s": 1.0}
        lanes = np.zeros(len(self.lines), LANE)
        for name in LANE.names or ():
            lanes[name] = [fields.get(name, usual.get(name, 0)) for fields in self.fields]
        odds = np.zeros((len(lanes), len(lanes)))
        odds[tuple(np.transpose(list(self.odds)))] = list(self.odds.values())
        odds /= odds.sum(axis=1, keepdims=True)
        return Network(lanes, tuple(self.lines), odds, _conflicts(lanes, self.lines))


def _conflicts(lanes: np.ndarray, lines: list[Floats]) -> Bools:
    gated = np.flatnonzero(lanes["gated"])
    shapes = np.array([shapely.linestrings(lines[lane][::2]) for lane in gated])
    i, j = shapely.STRtree(shapes).query(shapely.buffer(shapely.envelope(shapes), 3, quad_segs=1))
    i, j = i[i < j], j[i < j]
    a, b = lanes[gated[i]], lanes[gated[j]]
    room_m = _HALF_WIDTH_M[a["user"]] + _HALF_WIDTH_M[b["user"]]
    # Those who start from one lane follow each other, and crossings all have the origin NONE.
    clash = shapely.dwithin(shapes[i], shapes[j], room_m) & (a["origin"] != b["origin"])
    conflicts = np.zeros((len(lanes), len(lanes)), bool)
    conflicts[gated[i], gated[j]] = clash
    return conflicts | conflicts.T


def _add_street_lanes(draft: _Draft, side: Street) -> list[int]:
    """One direction's vehicle lanes from the innermost outwards, and last its cyclists' lane."""
    profile = side.profile
    lanes = [
        draft.add(
            side.line(profile.lane_offset_m(lane)),
            User.VEHICLE,
            limit_mps=profile.limit_mps,
            spacing_m=profile.lane_m,
            busy=profile.busy,
        )
        for lane in range(profile.lanes)
    ]
    for inner, outer in pairwise(lanes):
        draft.fields[inner]["right"], draft.fields[outer]["left"] = outer, inner
    return [*lanes, draft.add(side.line(profile.edge_m + SHOULDER_M / 2), User.CYCLIST)]


def _add_turns(
    draft: _Draft, junction: Junction, lanes: dict[Street, list[int]], rng: np.random.Generator
) -> None:
    turn_only = {arm: rng.random() < 0.3 for arm in junction.arms}
    # Straight on comes first, which is the way that heavy vehicles take.
    for source, target in sorted(
        permutations(junction.arms, 2), key=lambda p: p[0].main != p[1].main
    ):
        start_rad, end_rad = source.leaving.heading_rad + np.pi, target.leaving.heading_rad
        angle = float(wrap_angle(end_rad - start_rad))
        turn = _Turn.STRAIGHT if abs(angle) < 0.5 else _Turn.LEFT if angle > 0 else _Turn.RIGHT
        before, after = lanes[source.arriving], lanes[target.leaving]
        if turn == _Turn.STRAIGHT:
            has_left = len(junction.arms) == 4 and len(before) > 2
            pairs = list(zip(before, after, strict=True))[int(has_left and turn_only[source]) :]
        elif turn == _Turn.LEFT:
            pairs = [(before[0], after[0])]
        else:
            pairs = [(before[-2], after[-2]), (before[-1], after[-1])]
        for first, last in pairs:
            line = curve(draft.lines[first][-1], start_rad, draft.lines[last][0], end_rad)
            radius_m = 0.4 * np.hypot(*(line[-1] - line[0])) / max(abs(np.sin(angle / 2)), 1e-3)
            way = draft.add(
                line,
                User(int(draft.fields[first]["user"])),
                limit_mps=min(
                    np.sqrt(_CORNERING_MPS2 * radius_m), source.leaving.profile.limit_mps
                ),
                origin=first,
                **_right_of_way(junction, source, turn),
            )
            draft.odds[first, way], draft.odds[way, last] = _TURN_ODDS[turn], 1.0


def _right_of_way(junction: Junction, source: Arm, turn: _Turn) -> dict[str, float]:
    if junction.control is Control.SIGNALS:
        return {"gated": True, "rank": turn, **_signal(junction, source.main)}
    if junction.control is Control.SIDE_STOPS and source.main:
        return {"gated": True, "rank": turn}
    return {"gated": True, "rank": -1, "stop": True}


def _signal(junction: Junction, main: bool) -> dict[str, float]:
    main_s = _MAIN_GREEN_SHARE * junction.cycle_s
    return {
        "cycle_s": junction.cycle_s,
        "phase_s": junction.phase_s + (0 if main else main_s),
        "green_s": (main_s if main else junction.cycle_s - main_s) - _CLEARANCE_S,
    }


def _add_footways(draft: _Draft, roads: Roads) -> None:
    """Pavements, corners and crossings, each in both directions, joined where their ends meet."""
    ways: list[tuple[Floats, dict[str, float]]] = [
        (side.line(side.profile.kerb_m + WALK_LINE_M, CROSSING_INSET_M), {}) for side in roads.sides
    ]
    for junction in roads.junctions:
        ways += [(line, {}) for line in junction.corners(WALK_LINE_M, CROSSING_INSET_M)]
        for arm in junction.arms:
            gate: dict[str, float] = {"gated": True, "rank": _Turn.STRAIGHT}
            if junction.control is Control.SIDE_STOPS and arm.main:
                gate["rank"] = -1
            if junction.control is Control.SIGNALS:
                gate |= _signal(junction, not arm.main) | {"green_s": 6.0}
            ends = arm.across(arm.leaving.profile.kerb_m + WALK_LINE_M)
            ways.append((np.linspace(ends[0], ends[1], 3), gate))
    lanes = [
        draft.add(line[::step], User.PEDESTRIAN, **gate) for line, gate in ways for step in (1, -1)
    ]
    starts, ends = (np.array([complex(*draft.lines[n][k]) for n in lanes]) for k in (0, -1))
    for before, after in np.argwhere(np.abs(ends[:, None] - starts) < 1e-6).tolist():
        turning_back = before ^ 1 == after
        onward = _CROSSING_ODDS if ways[after // 2][1] else 1.0
        draft.odds[lanes[before], lanes[after]] = 0.02 if turning_back else onward

"""One rule at a time. The region is 20 m square, and the prices are the defaults."""

import json
import os
import shutil
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import shapely

from lidarloop.costs import Route
from lidarloop.errors import InputError
from lidarloop.geometry import Trajectory
from lidarloop.project import Delivered, Store
from lidarloop.scene import Coverage
from lidarloop.workflows import adding, rounds
from lidarloop.workflows.from_truth import ingest_from_truth
from lidarloop.workflows.projects import SETTINGS_FILE, open_project
from lidarloop.workflows.tasks import ingest
from tests.workflows.tasks.vendor import assert_same_actors, box

OVERHEAD_S, DRAW_S, STEP_S = 20 + 60 * 0.04, 114, 114 / 4
WALKER = {"category": "pedestrian", "size": (0.8, 0.6, 1.7)}


def one_car(office, tool="cvat", scenes=(2,), frames=3):
    vendor = office.order(*scenes).send(tool)
    office.follow(vendor, vendor.scenes[0], "car", 15, 4, frames)
    vendor.flip(vendor.scenes[0])
    return vendor


def says(result, words):
    return any(words in line for line in (*result.warnings, *result.errors))


@pytest.mark.parametrize("tool", ["cvat", "sustech", "openlabel"])
def test_an_untouched_task_is_neither_empty_nor_labelled(office, model, cli, tool):
    vendor = office.order(2, 3).send(tool)
    before = office.dump()
    for delivery in (office.out, vendor.deliver(office.new_path())):
        outcome = cli("ingest", office.project, delivery)
        assert outcome.status == 1
        assert "no scene is marked done" in outcome.err
    assert office.dump() == before


def test_a_finished_empty_scene_is_covered_and_an_unfinished_one_is_not(office):
    vendor = office.order(2, 3).send()
    vendor.flip(vendor.scenes[0])
    office.follow(vendor, vendor.scenes[1], "car", 15, 4)
    done = office.ingest(vendor)
    assert (done.new_regions, done.empty_regions, done.waiting_regions) == (1, 1, 1)
    assert [key.timestamp_ns for key in office.coverage()] == [vendor.scenes[0].time]
    assert len(office.stored()) == 0
    assert done.spent_s == pytest.approx(OVERHEAD_S)
    assert says(done, "until their scenes are marked done: 3")


def test_a_deleted_marker_means_done_only_when_the_user_says_so(office):
    vendor = office.order(2, 3).send("sustech")
    vendor.scenes[0].boxes.clear()
    refused = office.ingest(vendor)
    assert refused.new_regions == 0
    assert says(refused, "--unmarked-done")
    assert office.ingest(vendor, unmarked_done=True).new_regions == 1


@pytest.mark.parametrize("tool", ["cvat", "sustech"])
def test_work_with_overlooked_markers_is_taken_on_the_user_s_word(office, model, cli, tool):
    vendor = office.order(2, 3, logs=2).send(tool, frames_per_task=1)
    office.follow(vendor, vendor.scenes[0], "car", 15, -8)
    delivery, before = vendor.deliver(office.new_path(".zip")), office.dump()
    refused = cli("ingest", office.project, delivery)
    assert (refused.status, office.dump()) == (1, before)
    assert "from todo to done" in refused.err
    assert "--all-done" in refused.err
    taken = cli("ingest", office.project, delivery, "--all-done")
    assert taken.status == 0
    assert vendor.scenes[-1].task in taken.err
    assert [key.log for key in office.coverage()] == [office.log.id] * 2
    assert office.status().waiting_regions == 2
    assert len(office.stored()) == 3 + 2 * 2


def test_a_done_box_that_spills_over_finishes_no_other_scene(office):
    vendor = office.order(2, 3).send()
    vendor.flip(vendor.scenes[0])
    vendor.scenes[1].boxes.append(vendor.scenes[0].marker)
    assert office.ingest(vendor).waiting_regions == 1


def test_a_marker_given_the_wrong_class_is_no_label_and_not_done(office):
    vendor = one_car(office, scenes=(2, 3))
    vendor.scenes[1].marker.category = "vehicle"
    assert office.ingest(vendor).waiting_regions == 1
    assert len(set(office.stored().actor)) == 1


def test_pre_labels_count_only_in_a_finished_scene_and_at_the_price_of_a_correction(office, model):
    vendor = office.order(2, 3).send()
    scene = vendor.scenes[0]
    scene.boxes = [b for b in scene.boxes if b.centre[0] != 20]
    office.follow(vendor, scene, "missed", 22, 7, frames=1)
    vendor.flip(scene)
    done, stored = office.ingest(vendor), office.stored()
    assert (done.labels, done.accepted_pre_labels) == (2, 1)
    assert done.spent_s == pytest.approx(OVERHEAD_S + 30 + DRAW_S)
    assert stored.timestamp_ns.tolist() == [scene.time] * 2
    assert stored.confidence.tolist() == [1, 1]
    assert [4.513, 1.817, 1.504] in stored.boxes.size.tolist()  # Not CVAT's rounding of it.
    assert sorted(office.query("SELECT route FROM observations")) == [("correct",), ("draw",)]


def test_a_pre_label_that_was_drawn_over_is_not_a_second_actor(office, model):
    vendor = office.order(2).send()
    office.follow(vendor, vendor.scenes[0], "mine", 10.2, 5, yaw=0.1)
    vendor.flip(vendor.scenes[0])
    assert office.ingest(vendor).labels == 2
    assert 10 not in office.stored().boxes.centre[:, 0]


def test_a_correction_replaces_pays_only_for_what_it_adds_and_keeps_the_history(office):
    vendor = one_car(office)
    office.follow(vendor, vendor.scenes[0], "phantom", 20, -5)
    first = vendor.deliver(office.new_path())
    assert ingest(office.project, first).spent_s == pytest.approx(OVERHEAD_S + 2 * 1.5 * DRAW_S)
    for sheet in vendor.sheets:
        sheet.boxes = [b for b in sheet.boxes if b.track != "phantom"]
    vendor.scenes[0].of("car").centre[0] += 0.5
    office.follow(vendor, vendor.scenes[0], "walker", 8, 0, frames=1, **WALKER)

    done, stored = office.ingest(vendor), office.stored()
    assert (done.corrected_regions, done.labels, done.spent_s) == (1, 0, pytest.approx(DRAW_S))
    assert sorted(stored.boxes.centre[stored.timestamp_ns == vendor.scenes[0].time, 0]) == [8, 15.5]
    assert office.status().spent_s == pytest.approx(OVERHEAD_S + 4 * DRAW_S)
    assert office.query("SELECT count(*) FROM observations") == [(6 + 4,)]

    before = office.dump()
    assert says(ingest(office.project, first), "corrected after this delivery")
    assert office.dump() == before


def test_an_older_export_that_comes_last_is_noticed_and_can_be_undone(office, cli):
    vendor = one_car(office)
    monday = vendor.deliver(office.new_path())
    office.follow(vendor, vendor.scenes[0], "missed", 20, -5)
    friday = vendor.deliver(office.new_path())
    ingest(office.project, friday)
    complete, spent_s = office.stored(), office.status().spent_s
    assert says(ingest(office.project, monday), "with --restore: 1 (")
    assert says(ingest(office.project, friday), "pass --restore")
    assert cli("ingest", office.project, friday, "--restore").err.count("warning") == 0
    assert sorted(office.stored().boxes.xy.tolist()) == sorted(complete.boxes.xy.tolist())
    assert (office.status().labels, office.status().spent_s) == (2, spent_s)


def test_an_old_export_undoes_no_correction_when_it_comes_with_another_task(office):
    vendor = office.order(2, logs=2).send(frames_per_task=1)
    vendor.flip(vendor.scenes[0])
    office.ingest(vendor)
    office.follow(vendor, vendor.scenes[0], "missed", 15, 4)
    office.ingest(vendor)
    for sheet in vendor.sheets:
        sheet.boxes = [b for b in sheet.boxes if b.track != "missed"]
    vendor.flip(vendor.scenes[1])
    done = office.ingest(vendor)
    assert (done.new_regions, done.corrected_regions, len(office.stored())) == (1, 0, 3)


def test_a_correction_can_untangle_two_tracks_for_nothing(office):
    vendor = office.order(2).send()
    for track, y in (("a", 0), ("b", 1.5)):
        office.follow(vendor, vendor.scenes[0], track, 15, y, frames=4, **WALKER)
    vendor.flip(vendor.scenes[0])

    def swap():
        for sheet in vendor.sheets[2:4]:
            a, b = sheet.of("a"), sheet.of("b")
            a.track, b.track = "b", "a"

    swap()
    office.ingest(vendor)
    swap()
    done = office.ingest(vendor)
    assert (done.corrected_regions, done.spent_s) == (1, 0)
    with open_project(office.project) as opened:
        ((_, labels, _),) = opened.campaign.labelled()
    assert np.abs(labels.future_xy[:, :3] - labels.boxes.xy[:, None]).max() < 0.03


def test_an_earlier_round_is_corrected_and_a_later_task_does_not_undo_it(office):
    first = one_car(office)
    office.ingest(first)
    second = office.order(3, areas=[first.scenes[0].area.buffer(30)]).send()
    for sheet in first.sheets[:3]:
        sheet.of("car").size = np.array([5.0, 1.9, 1.5])
    assert office.ingest(first).corrected_regions == 1
    second.flip(second.scenes[0])
    done = office.ingest(second)
    assert done.labels == 1
    assert office.stored().boxes.size[:, 0].tolist() == [5, 5, 5]
    assert office.query("SELECT total(cost_s) FROM observations") == [(1.5 * DRAW_S,)]


def test_a_correction_that_lacks_the_future_frames_loses_no_future(office):
    vendor = one_car(office, "sustech")
    office.ingest(vendor)
    vendor.scenes[0].of("car").centre[0] += 0.5
    vendor.sheets = vendor.sheets[:1]
    assert says(office.ingest(vendor), "Deliver the whole task")
    assert len(office.stored()) == 3


@pytest.mark.parametrize("habit", ["shapes", "joined", "redrawn"])
def test_paid_actors_keep_their_names_whatever_the_tool_does_to_tracks(office, habit):
    first = one_car(office)
    office.follow(first, first.scenes[0], "other", 15, 0)
    office.ingest(first)
    before = office.stored()
    second = office.order(3, areas=[first.scenes[0].area.buffer(30)]).send()
    for number, sheet in enumerate(second.sheets[:2]):
        a, b = sheet.of("known-1"), sheet.of("known-2")
        if habit == "shapes":
            a.track, b.track = f"a{number}", f"b{number}"
        elif habit == "joined" and number:
            a.track, b.track = b.track, a.track
        elif habit == "redrawn":
            a.centre += 0.1
            b.centre += 0.1
    second.flip(second.scenes[0])
    office.ingest(second)
    after = office.stored()
    assert after.actor.tolist() == before.actor.tolist()
    np.testing.assert_allclose(after.boxes.centre, before.boxes.centre, atol=0.11)
    assert office.query("SELECT total(cost_s) FROM observations") == [(2 * 1.5 * DRAW_S,)]


@pytest.mark.parametrize("aim_m", [0, 0.3])
def test_a_track_that_ends_on_a_paid_box_leads_into_its_future(office, aim_m):
    office.ingest(one_car(office, scenes=(4,)))
    paid = office.stored()
    vendor = office.order(2, areas=[shapely.box(-60, -60, 60, 60)]).send()
    office.follow(vendor, vendor.sheets[2], "mine", 15 + aim_m, 4, frames=1)
    for sheet in vendor.sheets[:2]:
        then = paid.boxes[:1].transformed(office.log.trajectory.between(sheet.time, 2 * 10**9))
        sheet.boxes.append(box("mine", "car", *then.xy[0], yaw=then.yaw[0]))
    vendor.flip(vendor.scenes[0])
    office.ingest(vendor)
    stored = office.stored()
    assert stored.actor.tolist() == [paid.actor[0]] * 5
    np.testing.assert_array_equal(stored.boxes.centre[2:], paid.boxes.centre)


def test_a_lifted_box_that_a_person_passes_becomes_theirs(office):
    office.ingest(one_car(office))
    lifted = replace(office.stored(), confidence=np.full(3, 0.6))
    office.order(2, areas=[shapely.box(-9, -9, -8, -8)])
    with open_project(office.project) as opened:
        nothing = Delivered(Coverage(), lifted[:0], (), np.zeros(0), 0, 0, 0)
        boxes = replace(lifted, actor=np.full(3, "lifted"))
        cheap = Delivered(Coverage(), boxes, (Route.LIFT,) * 3, np.zeros(3), 0, 0, 0)
        opened.store.deliver({1: nothing, 2: cheap}, "test")
    vendor = office.order(3, areas=[shapely.box(-60, -60, 60, 60)]).send()
    vendor.flip(vendor.scenes[0])
    done = office.ingest(vendor)
    assert office.stored().confidence.tolist() == [0.6, 1, 1]
    assert done.spent_s == pytest.approx(20 + 60 * 1.44 + 30 * 1.25)


def test_the_same_track_number_in_another_round_is_another_actor(office):
    office.ingest(one_car(office, "sustech"))
    vendor = office.order(3).send("sustech")
    for sheet in vendor.sheets:
        sheet.boxes = [b for b in sheet.boxes if not b.track.startswith("known")]
    office.follow(vendor, vendor.scenes[0], "car", 20, -6)
    vendor.flip(vendor.scenes[0])
    assert says(office.ingest(vendor), "that this one lacks, and which stay: 2")
    assert len(set(office.stored().actor)) == 2


@pytest.mark.parametrize("other", [{"x": -45}, WALKER])
def test_an_id_that_is_used_again_for_another_actor_is_cut(office, other):
    vendor = one_car(office, "sustech", frames=1)
    vendor.sheets[1].boxes.append(box("car", **{"category": "car", "x": 12, "y": 4} | other))
    assert says(office.ingest(vendor), "Tracks cut")
    assert len(set(office.stored().actor)) == 2


def test_a_track_that_was_not_switched_off_leaves_no_ghost(office):
    vendor = office.order(2, logs=2).send()
    office.follow(vendor, vendor.scenes[0], "car", 15, 4, frames=1)
    for sheet in vendor.sheets[1:]:
        sheet.boxes.append(vendor.sheets[0].of("car"))
    for scene in vendor.scenes:
        vendor.flip(scene)
    done = office.ingest(vendor)
    assert says(done, f"not switched off: {len(vendor.sheets) - 1}")
    assert office.query("SELECT count(*) FROM observations") == [(1,)]


def test_a_parked_car_may_keep_one_box_while_the_ego_is_at_rest(office, monkeypatch):
    at_rest = Trajectory.at
    monkeypatch.setattr(Trajectory, "at", lambda self, time_ns: at_rest(self, 0 * time_ns))
    vendor = office.order(0, 15).send()
    for sheet in vendor.sheets:
        sheet.boxes.append(box("parked", "car", 15, 4))
    for scene in vendor.scenes:
        vendor.flip(scene)
    assert office.ingest(vendor).labels == 2
    assert len(office.stored()) == 11 + 2


@pytest.mark.parametrize("quarters", [1, -1])
@pytest.mark.parametrize("looks", [{}, WALKER])
def test_a_whole_track_drawn_sideways_faces_the_way_it_goes(office, quarters, looks):
    vendor = office.order(2).send()
    for step, sheet in enumerate(vendor.sheets[:3]):
        office.follow(vendor, vendor.scenes[0], "it", 20 - step, 4, step + 1, yaw=np.pi, **looks)
        for earlier in vendor.sheets[:step]:
            earlier.boxes.pop()
        sheet.of("it").turn(quarters)
    vendor.flip(vendor.scenes[0])
    assert says(office.ingest(vendor), "put right: 3")
    boxes = office.stored().boxes
    assert (boxes.size[:, 0] > boxes.size[:, 1]).all()
    assert np.cos(boxes.yaw[0]) == pytest.approx(-1, abs=1e-3)


def test_a_label_outside_its_region_is_kept_and_covers_nothing(office):
    vendor = one_car(office)
    office.follow(vendor, vendor.scenes[0], "beyond", 30, 0)
    done = office.ingest(vendor)
    assert says(done, "do not extend the coverage: 1")
    assert says(done, "'car' at x 30.0 y 0.0")
    assert len(office.stored()) == 6
    (covered,) = office.coverage().values()
    assert covered.equals(vendor.scenes[0].area)

    # When its ground is bought after all, it is neither counted nor paid for again.
    later = office.order(2, areas=[covered.buffer(10) - covered]).send()
    later.flip(later.scenes[0])
    assert office.ingest(later).labels == 0
    assert office.query("SELECT total(cost_s) FROM observations") == [(2 * 1.5 * DRAW_S,)]


def test_a_label_that_two_rounds_share_still_counts_after_a_correction(office):
    first = one_car(office)
    office.follow(first, first.scenes[0], "beyond", 30, 0)
    office.ingest(first)
    later = office.order(2, areas=[shapely.box(25, -10, 35, 10)]).send()
    later.flip(later.scenes[0])
    office.ingest(later)
    first.scenes[0].of("car").centre[0] += 0.5
    assert office.ingest(first).corrected_regions == 1
    assert office.status().labels == 2


def test_an_unknown_class_is_kept_as_ignored_and_not_turned(office):
    vendor = office.order(2).send()
    vendor.scenes[0].boxes.append(box("it", "Barrière <b>", 15, 0, size=(0.4, 2.5, 1)))
    vendor.flip(vendor.scenes[0])
    done = office.ingest(vendor)
    assert (done.labels, done.empty_regions, done.spent_s) == (0, 0, pytest.approx(OVERHEAD_S))
    assert says(done, "Barrière <b>")
    with open_project(office.project) as opened:
        ((_, labels, _),) = opened.campaign.labelled()
    assert (labels.class_index.tolist(), labels.boxes.size.tolist()) == ([-1], [[0.4, 2.5, 1]])


def test_an_ignored_box_is_charged_once_it_becomes_a_label(office):
    vendor = office.order(2).send()
    vendor.scenes[0].boxes.append(box("it", "ignore", 15, 0))
    vendor.flip(vendor.scenes[0])
    charged = [office.ingest(vendor).spent_s]
    for category in ("vehicle", "ignore", "cyclist"):
        vendor.scenes[0].of("it").category = category
        charged.append(office.ingest(vendor).spent_s)
    assert charged == pytest.approx([OVERHEAD_S, DRAW_S, 0, 0])


def test_a_class_that_was_added_after_sending_is_not_recorded_as_absent(office):
    vendor, settings = one_car(office), office.project / SETTINGS_FILE
    settings.write_text(settings.read_text().replace("[classes]", "[classes]\ncone = []"))
    assert says(office.ingest(vendor), "stay unlabelled: 1 (cone)")
    covered = office.query("SELECT class FROM coverage ORDER BY class")
    assert covered == [("cyclist",), ("pedestrian",), ("vehicle",)]


@pytest.mark.parametrize("size", [(0, 2, 1), (np.nan, 2, 1), (450, 180, 150)])
def test_a_bad_box_is_named_and_its_scene_stays_unlabelled(office, cli, size):
    vendor = one_car(office, scenes=(2, 8))
    scene = vendor.scenes[1]
    scene.boxes.append(box("bad", "car", 15, 0, size=size))
    vendor.flip(scene)
    delivery = vendor.deliver(office.new_path(".zip"))
    outcome = cli("ingest", office.project, delivery)
    assert outcome.status == 1
    assert f"error: {delivery}/annotations/{scene.task}.json, frame {scene.name}, " in outcome.err
    assert [key.timestamp_ns for key in office.coverage()] == [vendor.scenes[0].time]
    scene.of("bad").size = np.array([4.5, 1.8, 1.5])
    assert cli("ingest", office.project, vendor.deliver(office.new_path())).status == 0
    assert office.status().labels == 2


def test_what_was_cancelled_and_comes_after_all_is_kept(office):
    vendor = one_car(office)
    rounds.cancel(office.project)
    assert says(office.ingest(vendor), "were cancelled")
    assert office.status().labels == 1


@pytest.mark.parametrize("late_first", [True, False])
def test_ground_that_comes_late_and_was_bought_again_has_each_actor_once(office, late_first):
    late = one_car(office)
    rounds.cancel(office.project)
    again = one_car(office, "sustech")
    again.scenes[0].of("car").centre[0] += 0.2
    results = [office.ingest(vendor) for vendor in ((late, again) if late_first else (again, late))]
    assert says(results[not late_first], "on order again") == late_first
    assert (len(office.stored()), office.status().labels) == (3, 1)
    assert office.status().spent_s == pytest.approx(2 * OVERHEAD_S + 1.5 * DRAW_S)


@pytest.mark.parametrize("how", ["from-truth", "with-labels"])
def test_the_data_s_own_labels_do_not_double_a_vendor_s(office, simulated, how):
    vendor = office.order(2, 3, areas=[shapely.box(-30, -30, 30, 30)]).send()
    office.ingest(vendor.finish(vendor.scenes[:1]))
    paid = office.stored()
    assert len(paid) > 20
    if how == "from-truth":
        ingest_from_truth(office.project)
    else:
        rounds.cancel(office.project)
        adding.add(office.project, simulated, with_labels=True)
    stored = office.stored()
    assert len(stored) > len(paid)
    assert_same_actors(stored, office.truths[office.log.id])
    twice = "SELECT 1 FROM observations GROUP BY timestamp_ns, actor HAVING sum(cost_s > 0) > 1"
    assert office.query(twice) == []


def test_sending_again_gives_only_what_waits_and_both_tasks_stay_valid(office):
    first = one_car(office, scenes=(2, 3))
    office.ingest(first)
    second = office.send("sustech")
    assert (office.sent.scenes, office.sent.known_boxes) == (1, 2)
    second.flip(second.scenes[0])
    office.ingest(second)
    first.flip(first.scenes[1])
    assert office.ingest(first).spent_s == 0
    assert len(set(office.stored().actor)) == 1


def test_a_dry_run_says_what_the_real_one_does_and_changes_nothing(office, cli):
    delivery, before = one_car(office).deliver(office.new_path()), office.dump()
    assert "dry run" in cli("ingest", office.project, "--from-truth", "--dry-run").out
    trial = ingest(office.project, delivery, dry_run=True)
    assert office.dump() == before
    assert trial == ingest(office.project, delivery)
    assert trial.labels == 1


def test_a_failure_part_way_records_nothing(office, monkeypatch):
    vendor, calls, deliver = office.order(2, logs=2).send().finish(), [], Store.deliver

    def failing(*arguments):
        calls.append(deliver(*arguments))
        if len(calls) == 2:
            raise OSError("disk full")

    monkeypatch.setattr(Store, "deliver", failing)
    before = office.dump()
    with pytest.raises(OSError, match="disk full"):
        office.ingest(vendor)
    assert office.dump() == before


def test_another_projects_delivery_is_refused(office, cli):
    vendor = one_car(office)
    vendor.sheets = [replace(s, name=s.name.replace("-t001-", "-t002-")) for s in vendor.sheets]
    outcome = cli("ingest", office.project, vendor.deliver(office.new_path()))
    assert outcome.status == 1
    assert "did not send 11 of the frames" in outcome.err
    assert office.status().waiting_regions == 1


def test_two_versions_in_one_folder_are_not_guessed_between(office):
    vendor, folder = one_car(office), office.new_path()
    folder.mkdir()
    vendor.deliver(folder / "monday.zip")
    vendor.deliver(folder / "monday (1).zip", seed=1)
    assert ingest(office.project, folder, dry_run=True).labels == 1
    vendor.scenes[0].of("car").centre[0] += 1
    vendor.deliver(folder / "tuesday.zip")
    with pytest.raises(InputError, match=r"monday.*tuesday\.zip.* differ on the frame"):
        ingest(office.project, folder)


@pytest.mark.parametrize("tool", ["cvat", "sustech", "openlabel"])
def test_a_delivery_reads_the_same_however_it_was_saved(office, tool):
    plain = one_car(office, tool).deliver(office.new_path())
    expected = ingest(office.project, plain, dry_run=True)
    files = sorted(plain.rglob("*.json"))
    windows = office.folder / "Livraison été (2)"
    for file in files:
        copy = windows / "lot 1" / file.relative_to(plain).with_suffix(".JSON")
        copy.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps(json.loads(file.read_text()), indent="\t").replace('"car"', '" CAR"')
        copy.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
        (copy.parent / f"._{copy.name}").write_bytes(b"\0\5\x16\7")
    for stray in (".DS_Store", "Thumbs.db", "notes.txt"):
        (windows / stray).write_bytes(b"\xff\0")
    shutil.copy(office.out / "manifest.json", windows)
    zipped = shutil.make_archive(office.new_path(), "zip", windows.parent, windows.name)
    with zipfile.ZipFile(office.folder / "OUTER.ZIP", "w") as outer:
        outer.write(zipped, "mail\\inner.zip")
        outer.writestr("__MACOSX/mail/inner.zip", b"\0")
    unnamed = shutil.copy(zipped, office.folder / "download")
    for delivery in (windows, zipped, outer.filename, unnamed, *files[: len(files) == 1]):
        assert ingest(office.project, delivery, dry_run=True) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_delivery_may_have_a_name_in_a_windows_code_page(office):
    path = office.folder / os.fsdecode("été.zip".encode("cp1252"))
    assert ingest(office.project, one_car(office).deliver(path)).labels == 1


def test_wrong_calls_and_unusable_files_are_told_what_to_do(office, cli):
    office.order(2)
    (office.folder / "export.tar.gz").write_bytes(b"\x1f\x8b")
    (office.folder / "cut.json").write_text('{"items": [')
    for arguments, words in (
        ((), "either a DELIVERY or --from-truth"),
        ((office.folder, "--from-truth"), "either a DELIVERY or --from-truth"),
        ((office.folder / "nothing",), "does not exist"),
        ((office.folder / "export.tar.gz",), "Datumaro 3D"),
        ((office.folder / "cut.json",), "cut.json is not a valid"),
    ):
        outcome = cli("ingest", office.project, *arguments)
        assert outcome.status == 2
        assert words in outcome.err

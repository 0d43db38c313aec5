import io
import stat
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lidarloop.errors import InputError
from lidarloop.formats import archives


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


def unpack(folder, data):
    """The files that come out, by the names that a user would be told."""
    (folder / "in.zip").write_bytes(data)
    with archives.unpacked(folder / "in.zip", (".json",)) as opened:
        files = [
            file for place in opened.places for file in place.rglob("*.json") if file.is_file()
        ]
        return {opened.as_given(str(file))[len(str(folder)) :]: file.read_bytes() for file in files}


def test_only_the_wanted_files_come_out_also_from_an_inner_zip(tmp_path):
    inner = zipped({"a\\b.json": "2"})
    entries = {"w/a.json": "1", "w/big.pcd": "", "__MACOSX/w/a.json": "", "w/inner.zip": inner}
    assert unpack(tmp_path, zipped(entries)) == {
        "/in.zip/w/a.json": b"1",
        "/in.zip/w/inner.zip/a/b.json": b"2",
    }


@pytest.mark.parametrize("name", ["../a.json", "b/../../a.json", "..\\a.json", "C:/a.json", "{}"])
def test_an_entry_that_points_outside_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="points outside"):
        unpack(tmp_path, zipped({name.format(tmp_path / "a.json"): "1"}))
    assert [path.name for path in tmp_path.iterdir()] == ["in.zip"]


def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    link = zipfile.ZipInfo("link.json")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    target = str(tmp_path / "mine.json")
    assert unpack(tmp_path, zipped({link: target})) == {"/in.zip/link.json": target.encode()}


@pytest.mark.parametrize(
    ("limit", "entries", "words"),
    [
        ("MOST_ENTRIES", {f"{n}.txt": "" for n in range(9)}, "over 8 files"),
        ("_MOST_LISTING_BYTES", {"a.json": ""}, "lists far more"),
        ("MOST_BYTES", {"a.json": "12345", "b.json": "12345"}, "unpacks to over"),
        ("MOST_FILE_BYTES", {"a.json": "123456789"}, "unpacks to over"),
        ("MOST_FOLDERS", {"a/" * 9 + "a.json": ""}, "over 8 deep"),
    ],
)
def test_each_limit_is_kept(tmp_path, monkeypatch, limit, entries, words):
    unpack(tmp_path, zipped(entries))
    monkeypatch.setattr(archives, limit, 8)
    with pytest.raises(InputError, match=words):
        unpack(tmp_path, zipped(entries))


def test_zips_nest_three_deep_and_no_further(tmp_path):
    data = zipped({"a.zip": zipped({"a.zip": zipped({"a.json": "1"})})})
    assert len(unpack(tmp_path, data)) == 1
    with pytest.raises(InputError, match="3 zips deep"):
        unpack(tmp_path, zipped({"a.zip": data}))


def test_a_compression_whose_output_is_not_bounded_is_refused(tmp_path):
    with pytest.raises(InputError, match="give the folder"):
        unpack(tmp_path, zipped({"a.json": "1"}, zipfile.ZIP_BZIP2))


def test_a_damaged_zip_gives_a_message_or_true_contents(tmp_path):
    whole, rng = zipped({"a/b.json": "[1, 2, 3]" * 9, "c.json": "{}"}), np.random.default_rng(0)
    refused = 0
    for trial in range(400):
        data = bytearray(whole[: rng.integers(1, len(whole))] if trial % 5 == 0 else whole)
        data[rng.integers(len(data))] = rng.integers(256)
        try:
            assert set(unpack(tmp_path, bytes(data)).values()) <= {b"[1, 2, 3]" * 9, b"{}"}
        except InputError:
            refused += 1
    assert refused > 100


@given(st.lists(st.sampled_from(["a", "é", ".", "..", "/", "\\", ":", " "]), max_size=8))
def test_no_name_gives_a_path_that_leaves_the_folder(pieces):
    try:
        parts = archives._parts("".join(pieces), "in.zip")
    except InputError:
        return
    assert not any(part in ("", ".", "..") or {"/", "\\"} & set(part) for part in parts)

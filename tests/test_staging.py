import pytest

from lidarloop.errors import InputError
from lidarloop.staging import staged_file, staged_folder


def test_a_failure_leaves_nothing_not_even_parent_folders(tmp_path):
    def fail():
        with staged_folder(tmp_path / "a" / "b") as folder:
            (folder / "half.txt").write_text("x")
            raise InputError("stop")

    with pytest.raises(InputError, match="stop"):
        fail()
    assert not list(tmp_path.iterdir())


def test_nothing_is_replaced_unless_told_and_other_files_stay(tmp_path):
    for name in ("same.txt", "other.txt"):
        (tmp_path / name).write_text("old")
    for staging in (staged_folder(tmp_path), staged_file(tmp_path / "same.txt")):
        with pytest.raises(InputError, match="--overwrite"), staging:
            pass
    with staged_folder(tmp_path, overwrite=True) as folder:
        (folder / "same.txt").write_text("new")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "same.txt": "new",
        "other.txt": "old",
    }

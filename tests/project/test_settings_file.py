import pytest

from lidarloop.errors import InputError
from lidarloop.project import read_settings, write_settings
from lidarloop.workflows.config import Config


def test_settings_survive_the_file_and_a_windows_editor(tmp_path):
    path, config = tmp_path / "s.toml", Config(classes={'big "bus"\n[x]': ("Müll",)}).with_steps(7)
    write_settings(path, config)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_settings(path, Config) == config


def test_a_choice_may_be_typed_in_capitals(tmp_path):
    (tmp_path / "s.toml").write_text('[selection]\nentropy = "Forecast"')
    assert read_settings(tmp_path / "s.toml", Config).selection.entropy == "forecast"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[grid]\ncels = 4", "unknown setting 'grid.cels'. Did you mean 'grid.cells'?"),
        ("steps = 4", "Did you mean 'training.steps'?"),
        ("[training]\nsteps = 0", "training.steps: Input should be greater than or equal to 1"),
        ("[prices]\ndraw_s = inf", "prices.draw_s: Input should be a finite number"),
        ("[classes]\na = ['car']\nb = ['Car']", "'Car' is in both 'a' and 'b'"),
        ("version = 2\nnovelty = 1", "newer lidarloop"),
        ("\n[grid\n", "line 2"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=r"s\.toml") as error:
        read_settings(tmp_path / "s.toml", Config)
    assert cause in str(error.value)

import struct

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lidarloop.errors import InputError
from lidarloop.formats.cloud_files import read_cloud
from lidarloop.formats.clouds import finite_sweep
from lidarloop.formats.pcd import write_pcd
from tests.formats.layouts import put

ENCODINGS = ["ascii", "binary", "binary_compressed"]
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def lzf(data):
    """Literals, and a reference one byte back for each run of equal bytes."""
    packed, at = b"", 0
    while at < len(data):
        run = len(data[at : at + 264]) - len(data[at : at + 264].lstrip(data[at - 1 : at]))
        if at and run >= 3:
            packed += bytes([(run - 2) << 5, 0] if run < 9 else [7 << 5, run - 9, 0])
            at += run
        else:
            packed += bytes([len(data[at : at + 5]) - 1]) + data[at : at + 5]
            at += 5
    return packed


def pcd(fields, encoding):
    """From pairs of a name and its (N, COUNT) values."""
    count = len(fields[0][1])
    header = {
        "FIELDS": [name for name, _ in fields],
        "SIZE": [values.itemsize for _, values in fields],
        "TYPE": [values.dtype.kind.upper() for _, values in fields],
        "COUNT": [values.shape[1] for _, values in fields],
        "WIDTH": [1],
        "HEIGHT": [count],
        "POINTS": [count],
        "DATA": [encoding],
    }
    text = "".join(f"{key} {' '.join(map(str, words))}\n" for key, words in header.items())
    if encoding == "ascii":
        rows = (" ".join(str(v) for _, values in fields for v in values[n]) for n in range(count))
        return (text + "\n".join(rows)).encode()
    if encoding == "binary":
        return text.encode() + b"".join(v[n].tobytes() for n in range(count) for _, v in fields)
    plain = b"".join(values.tobytes() for _, values in fields)
    return text.encode() + struct.pack("<II", len(lzf(plain)), len(plain)) + lzf(plain)


def xyz(count=9):
    return [(axis, np.arange(count, dtype="<f4")[:, None] + n) for n, axis in enumerate("xyz")]


def street(rng, count, columns):
    """x, y, z, intensity, ring and time, in no order."""
    spreads = rng.normal(0, 20, count), rng.normal(0, 10, count), rng.normal(-1, 0.6, count)
    extras = rng.random(count), rng.integers(32, size=count), rng.random(count) / 10
    return np.column_stack([*spreads, *extras])[:, :columns].astype("<f4")


@reusing_tmp_path
@given(
    encoding=st.sampled_from(ENCODINGS),
    count=st.integers(1, 80),
    precision=st.sampled_from(["<f4", "<f8"]),
    extras=st.lists(
        st.tuples(
            st.sampled_from(["_", "ring"]), st.sampled_from(["u1", "<i2", "<f8"]), st.integers(0, 6)
        ),
        max_size=4,
    ),
    seed=st.integers(0, 99),
)
def test_any_layout_of_pcd_fields_gives_its_points(
    tmp_path, encoding, count, precision, extras, seed
):
    rng = np.random.default_rng(seed)
    points = rng.normal(0, 30, (count, 3)).astype(precision)
    points[rng.random(count) < 0.2] = np.nan
    levels = rng.integers(256, size=(count, 2)).astype("<u2")
    fields = [(axis, points[:, [n]]) for n, axis in enumerate("xyz")] + [("Intensity", levels)]
    fields += [(name, np.zeros((count, each), kind)) for name, kind, each in extras]
    shuffled = [fields[n] for n in rng.permutation(len(fields))]
    cloud = read_cloud(put(tmp_path / "a.PCD", pcd(shuffled, encoding)))
    np.testing.assert_array_equal(cloud.points.astype(precision), points)
    np.testing.assert_array_equal(cloud.intensity, levels[:, 0])
    assert cloud.sweep().dropped_points == np.isnan(points[:, 0]).sum()


@pytest.mark.parametrize("kind", [*ENCODINGS, "npy", "bin"])
def test_damaged_clouds_are_read_or_refused_but_never_crash(tmp_path, kind):
    rng, path = np.random.default_rng(0), tmp_path / f"a.{'pcd' if kind in ENCODINGS else kind}"
    if kind == "npy":
        np.save(path, street(rng, 9, 4))
    else:
        put(path, street(rng, 9, 4).tobytes() if kind == "bin" else pcd(xyz(), kind))
    clean, refused = path.read_bytes(), 0
    for _ in range(300):
        damaged = bytearray(clean[: rng.choice([len(clean), rng.integers(1, len(clean))])])
        for place in rng.integers(len(damaged), size=3):
            damaged[place] = rng.choice([rng.integers(256), *b"09 -\n"])
        try:
            assert np.isfinite(read_cloud(put(path, bytes(damaged))).sweep().points).all()
        except InputError as error:
            refused += str(error).startswith(str(path))
    assert refused > 50


@pytest.mark.parametrize(
    ("encoding", "old", "new", "cause"),
    [
        ("binary", b"POINTS 9", b"POINTS 9000000000", "the limit is 50,000,000"),
        ("binary", b"POINTS 9", b"POINTS 10", "truncated"),
        ("ascii", b"POINTS 9", b"POINTS 10", "9 rows of 3, and claims 10"),
        ("binary_compressed", b"POINTS 9", b"POINTS 40000000", "cannot hold"),
        ("binary", b"COUNT 1 1 1", b"COUNT 1 1 99999", "4096 bytes"),
        ("binary", b"FIELDS x y z", b"FIELDS x y q", "no field z"),
        ("binary", b"SIZE 4 4 4", b"SIZE 4 4", "differ in length"),
        ("binary", b"FIELDS", b"\n" * 2000 + b"FIELDS", "no header"),
    ],
)
def test_a_pcd_header_that_lies_is_refused(tmp_path, encoding, old, new, cause):
    with pytest.raises(InputError, match=f"a.pcd is not a valid PCD file: .*{cause}"):
        read_cloud(put(tmp_path / "a.pcd", pcd(xyz(), encoding).replace(old, new)))


def test_an_ascii_pcd_from_windows_reads_the_same(tmp_path):
    saved = b"\xef\xbb\xbf" + pcd(xyz(), "ascii").replace(b"\n", b" \r\n") + b"\r\n\r\n"
    assert read_cloud(put(tmp_path / "a.pcd", saved)).points[-1].tolist() == [8, 9, 10]


def test_a_written_pcd_has_pcl_s_layout(tmp_path):
    rgb = np.array([[1, 2, 3]], np.uint8)
    write_pcd(tmp_path / "a.pcd", np.array([[1.0, 2, 3]]), np.array([0.5]), rgb)
    header, data = (tmp_path / "a.pcd").read_bytes().split(b"DATA binary\n")
    assert b"FIELDS x y z intensity rgb\nSIZE 4 4 4 4 4\nTYPE F F F F F\n" in header
    assert struct.unpack("<4fI", data) == (1, 2, 3, 0.5, 0x010203)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("ascii", "binary"),
        ("ascii", "binary_compressed"),
        ("ascii_organized", "binary_compressed_organized"),
    ],
)
def test_pcl_s_own_files_agree_across_encodings(real_data, first, second):
    a, b = (read_cloud(real_data / "formats/pcd" / f"{name}.pcd") for name in (first, second))
    assert len(a.points) in (8, 213)
    assert a.points == pytest.approx(b.points)


def test_a_real_pcd_with_padding_of_count_zero_is_read(real_data):
    cloud = read_cloud(real_data / "formats/sustechpoints/lidar/000965.pcd")
    assert len(cloud.points) == 66_781
    assert np.array_equal(cloud.intensity, cloud.intensity.round())
    assert (cloud.intensity.max(), np.abs(cloud.points).max() < 250) == (255, True)


@reusing_tmp_path
@given(columns=st.integers(3, 6), count=st.integers(5, 200), seed=st.integers(0, 99))
def test_the_values_show_the_columns_where_the_size_fits_them_all(tmp_path, columns, count, seed):
    values = street(np.random.default_rng(seed), 20 * count, columns)
    cloud = read_cloud(put(tmp_path / "a.bin", values.tobytes()))
    assert np.array_equal(cloud.points, values[:, :3])


def test_featureless_values_are_decided_by_size_or_refused_as_ambiguous(tmp_path):
    def noise(count):
        return put(tmp_path / "a.bin", np.random.default_rng(0).random(count, "f4").tobytes())

    assert (
        len(read_cloud(noise(4 * 1001)).points) == len(read_cloud(noise(5 * 1001)).points) == 1001
    )
    with pytest.raises(InputError, match=r"how many columns.*columns = 4"):
        read_cloud(noise(4000))
    assert len(read_cloud(noise(4000), 5).points) == 800


def test_a_stated_count_that_the_values_contradict_is_refused(tmp_path):
    path = put(tmp_path / "a.bin", street(np.random.default_rng(0), 400, 5).tobytes())
    with pytest.raises(InputError, match="5 columns of float32 where 4 are expected"):
        read_cloud(path, 4)


def test_real_scans_show_their_columns(real_data):
    for path in sorted((real_data / "kitti-object/training/velodyne").iterdir()):
        assert len(read_cloud(path).points) == path.stat().st_size / 16
    [path] = (real_data / "formats/nuscenes-one-frame/data/LIDAR_TOP").iterdir()
    assert len(read_cloud(path).points) == path.stat().st_size / 20


def test_npy_holds_rows_an_organised_cloud_or_records_but_never_a_pickle(tmp_path):
    values, path = street(np.random.default_rng(0), 12, 4), tmp_path / "a.npy"
    records = np.rec.fromarrays(values.T, names="X,Y,Z,intensity")
    for stored in (values, np.asfortranarray(values), values.reshape(3, 4, 4), records):
        np.save(path, stored)
        cloud = read_cloud(path)
        assert np.array_equal(np.column_stack([cloud.points, cloud.intensity]), values)
    for stored, cause in ((np.array([{}]), "not a valid"), (np.zeros((4, 99)), "one row for each")):
        np.save(path, stored)
        with pytest.raises(InputError, match=cause):
            read_cloud(path)


@pytest.mark.parametrize("stored", [[0, 0.2, 1, 7], [0, 51, 255, 999]])
def test_intensity_on_either_scale_runs_from_0_to_1(stored):
    sweep = finite_sweep(np.ones((4, 3)), np.array(stored), np.zeros((1, 3)))
    assert sweep.intensity == pytest.approx([0, 0.2, 1, 1])
    assert sweep.cut_intensities == 1


@pytest.mark.parametrize("key", ["FIELDS", "COLUMNS"])
def test_an_early_pcd_header_with_no_types_holds_floats(tmp_path, key):
    text = f"# .PCD v.5\n{key} x y z intensity\nPOINTS 2\nDATA ascii\n1 2 3 0.5\n4 5 6 0.25\n"
    cloud = read_cloud(put(tmp_path / "early.pcd", text))
    assert cloud.points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.intensity.tolist() == [0.5, 0.25]

import json

import numpy as np
import pytest
import xarray as xr
from hard_series import walk

import daskmds as dm
from daskmds import simulate


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.filterwarnings("error")
def test_xarray_opens_the_store_by_itself(tmp_path):
    series = simulate.fridge_year(10)
    atlas = dm.salient_map(series, "4h", tmp_path)
    tree = xr.open_datatree(tmp_path, engine="zarr")
    assert set(tree.children) == {"profile", "salient"}
    xr.testing.assert_equal(tree["salient"].to_dataset(), atlas)
    xr.testing.assert_equal(xr.open_zarr(tmp_path, group="profile").load(), dm.matrix_profile(series, "4h"))
    xr.testing.assert_equal(dm.embed(dm.select_salient(tree["profile"])), atlas)
    assert dm.explore(tree["salient"], tree["profile"]).html.count("Its matrix profile") == 1
    for group in tree.children.values():
        for array in group.data_vars.values():
            assert array.attrs["long_name"]
            assert array.dtype.kind == "M" or array.attrs["units"]


@pytest.mark.parametrize("kind", ["folder", "zarr", "file"])
def test_what_is_not_ours_is_left_alone(tmp_path, kind):
    store = tmp_path / "s"
    if kind == "zarr":
        xr.Dataset({"x": ("n", [1])}).to_zarr(store, consolidated=False)
    else:
        note = store / "notes.txt" if kind == "folder" else store
        note.parent.mkdir(exist_ok=True)
        note.write_text("mine")
    before = files_in(tmp_path)
    with pytest.raises(dm.InputError, match="new or empty folder"):
        dm.matrix_profile(walk(100), 10, store, revise=True)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("series", "window", "cause"),
    [(walk(300, 1), 10, "at sample 0"), (walk(300), 11, "window=10"), (walk(200), 10, "only the first 200")],
)
def test_another_job_is_refused_unless_revising(tmp_path, series, window, cause):
    dm.matrix_profile(walk(300), 10, tmp_path)
    before = files_in(tmp_path)
    with pytest.raises(dm.InputError, match=cause):
        dm.matrix_profile(series, window, tmp_path)
    assert files_in(tmp_path) == before
    xr.testing.assert_equal(dm.matrix_profile(series, window, tmp_path, revise=True), dm.matrix_profile(series, window))


@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_bad_chunk_is_reported_and_mended_by_a_rerun(tmp_path, fault):
    profile = dm.matrix_profile(walk(300), 10, tmp_path)
    chunk = tmp_path / "profile/distance/c/0"
    data = bytearray(chunk.read_bytes())
    data[100] ^= 1
    chunk.write_bytes(data) if fault == "damaged" else chunk.unlink()
    with pytest.raises(dm.InputError, match=fault):
        dm.open_result(tmp_path, "profile")
    if fault == "missing":
        assert np.isnan(xr.open_zarr(tmp_path, group="profile")["distance"].values).all()
    dm.matrix_profile(walk(300), 10, tmp_path)
    xr.testing.assert_equal(dm.open_result(tmp_path, "profile"), profile)


def test_a_later_format_is_refused(tmp_path):
    dm.matrix_profile(walk(100), 10, tmp_path)
    root = json.loads((tmp_path / "zarr.json").read_text())
    root["attributes"]["daskmds_format"] += 1
    (tmp_path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(dm.InputError, match="Upgrade"):
        dm.open_result(tmp_path, "profile")

import h5py
import numpy as np
import pytest

from lfgmm.core.lazy_slice import LazySlice
from lfgmm.execution.output import prepare_output

SHAPE = (2, 2, 5, 6)


def check_refused(out, source):
    with pytest.raises(ValueError, match="must not be the input"):
        prepare_output(out, SHAPE, source)


def test_views_of_one_array_are_refused_unless_disjoint():
    array = np.zeros((*SHAPE, 2))
    check_refused(array[..., 0], array[::-1, ..., 0])
    check_refused(array[..., 0], LazySlice(array))
    assert prepare_output(array[..., 1], SHAPE, array[..., 0]).base is array


def test_memory_maps_of_one_file_are_refused_unless_disjoint(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((2, *SHAPE)))
    (tmp_path / "link.npy").hardlink_to(tmp_path / "a.npy")
    source = np.load(tmp_path / "a.npy", "r")
    out = np.load(tmp_path / "link.npy", "r+")
    check_refused(out[1], source[1])
    check_refused(out[0], np.asarray(source)[0, ::-1])
    assert prepare_output(out[1], SHAPE, source[0]).shape == SHAPE


def test_handles_of_one_hdf5_dataset_are_refused(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file, h5py.File(tmp_path / "a.h5", "r+") as again:
        file["input"] = file["output"] = np.zeros(SHAPE)
        check_refused(again["input"], file["input"])
        check_refused(again["input"], LazySlice(file["input"]))
        assert prepare_output(again["output"], SHAPE, file["input"]).name == "/output"


def test_a_zarr_array_is_refused_also_behind_dask_and_xarray(tmp_path, monkeypatch):
    zarr = pytest.importorskip("zarr")
    dask_array = pytest.importorskip("dask.array")
    xarray = pytest.importorskip("xarray")
    monkeypatch.chdir(tmp_path)
    out = zarr.create_array(tmp_path / "a.zarr", shape=SHAPE, dtype="f4")
    other = zarr.create_array(tmp_path / "b.zarr", shape=SHAPE, dtype="f4")
    lazy = dask_array.from_zarr("a.zarr")
    for source in (zarr.open("a.zarr", mode="r"), 2 * lazy, xarray.DataArray(lazy)):
        check_refused(out, source)
        assert prepare_output(other, SHAPE, source) is other


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(SHAPE, np.uint8), "must hold floats"),
        (np.zeros(SHAPE[::-1]), r"shape \(2, 2, 5, 6\)"),
        (np.broadcast_to(0.0, SHAPE), "must be writable"),
        ("result.h5", "NumPy dtype, got str"),
    ],
)
def test_invalid_out_is_refused(out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        prepare_output(out, SHAPE, np.zeros(SHAPE))


def test_a_result_larger_than_the_memory_is_refused():
    with pytest.raises(ValueError, match="without out="):
        prepare_output(None, (100, 100, 10**4, 10**4), np.zeros(SHAPE))

import tracemalloc

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import lfgmm
from lfgmm.io.ome_tiff import iterate_volumes, load_volume, read_volume_metadata, save_volume


@given(st.tuples(*[st.integers(1, 4)] * 3, st.integers(2, 4), st.integers(2, 4)))
def test_any_axes_round_trip_with_their_depths_and_timing(tmp_path_factory, shape):
    path = tmp_path_factory.mktemp("volume") / "a.ome.tif"
    values = np.random.default_rng(0).random(shape, np.float32)
    depths = [3.5 - 2 * index for index in range(shape[2])]
    save_volume(path, values, (2, 0.5, 0.25), z=depths, frame_interval=0.02)
    np.testing.assert_array_equal(list(iterate_volumes(path)), values, strict=True)
    expected_shape = (*(length for length in shape[:2] if length > 1), *shape[2:])
    np.testing.assert_array_equal(load_volume(path)[0], values.reshape(expected_shape), strict=True)
    metadata = read_volume_metadata(path)
    assert (metadata.voxel_size, metadata.z) == ((2, 0.5, 0.25), depths)
    assert metadata.frame_interval == (pytest.approx(0.02) if shape[0] > 1 else None)


def test_optics_are_stored(tmp_path):
    optics = lfgmm.microscopy.Optics(
        magnification=40,
        numerical_aperture=0.7,
        refractive_index=1.33,
        wavelength=0.52,
        lenslet_pitch=100,
        lenslet_focal_length=2500,
    )
    save_volume(path := tmp_path / "a.ome.tif", np.ones((2, 6, 7)), (1, 1, 1), optics=optics)
    settings = read_volume_metadata(path).settings
    assert (
        lfgmm.microscopy.Optics(**{name: float(text) for name, text in settings.items()}) == optics
    )


def test_colour_focal_stack_keeps_its_axes(tmp_path):
    stack = np.random.default_rng(0).random((5, 6, 7, 3), np.float32)
    with pytest.raises(ValueError, match="voxel_size"):
        lfgmm.save(path := tmp_path / "a.ome.tif", stack)
    lfgmm.save(path, stack, voxel_size=(2, 1, 1))
    with tifffile.TiffFile(path) as file:
        assert file.series[0].sizes == {"Z": 5, "Y": 6, "X": 7, "S": 3}
    np.testing.assert_array_equal(lfgmm.load(path), stack[None])
    np.testing.assert_array_equal(load_volume(path)[0], np.moveaxis(stack, 3, 0))


@pytest.mark.parametrize("read", [load_volume, lfgmm.load])
@pytest.mark.parametrize(
    ("old", "new"),
    [('SizeZ="5"', 'SizeZ="9"'), ('SizeZ="5"', 'SizeZ="5000000"'), ('nt="5"', 'nt="50000000"')],
)
def test_missing_planes_are_refused_without_a_large_allocation(tmp_path, read, old, new):
    save_volume(path := tmp_path / "a.ome.tif", np.ones((5, 20, 20)), (1, 1, 1))
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace(old, new).encode())
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="missing"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_truncated_imagej_stack_with_one_page_header_is_refused(tmp_path):
    stack = np.ones((9, 40, 40), np.uint16)
    tifffile.imwrite(path := tmp_path / "a.tif", stack, imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[: stack.nbytes // 2])
    with pytest.raises(ValueError, match="missing"):
        lfgmm.load(path, layout="photo")


@pytest.mark.parametrize("shape", [(1, 5, 6, 7, 3), (1, 5, 6, 7), (2, 3, 6, 7, 3)])
def test_views_in_an_ome_tiff_are_planes_and_keep_their_grid(tmp_path, shape):
    lf = np.random.default_rng(0).random(shape, np.float32)
    lfgmm.save(path := tmp_path / "a.ome.tif", lf)
    with tifffile.TiffFile(path) as file:
        assert file.series[0].sizes["Z"] == shape[0] * shape[1]
    np.testing.assert_array_equal(lfgmm.load(path), lf)

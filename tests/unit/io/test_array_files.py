"""HDF5, MATLAB, NumPy and TIFF files as other programs write them."""

import h5py
import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image
from support import ReadTrackingArray, convert_to_uint8, render_views

import lfgmm
from lfgmm.core.lightfield import as_float
from lfgmm.io.formats import npy
from lfgmm.io.layouts.axes import find_plausible_orders
from lfgmm.io.layouts.mosaic import join_mosaic
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.reading import open_record
from lfgmm.io.record import LightFieldRecord

LF = convert_to_uint8(render_views((3, 3), (20, 26)))
EXPECTED = as_float(LF)
PAGES = LF.reshape(9, 20, 26, 3)
LF_5X5 = np.random.default_rng(0).integers(0, 256, (5, 5, 16, 20, 3), np.uint8)
LF_16_BIT = np.random.default_rng(0).integers(0, 2**16, (2, 3, 6, 7, 5), np.uint16)


def assert_loads(path, expected=EXPECTED, **options):
    np.testing.assert_array_equal(lfgmm.load(path, **options), expected, strict=True)


def write_hdf5(path, datasets, **attributes):
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(attributes)


def write_matlab_7_3(path, variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update({name: np.asarray(array).T for name, array in variables.items()})
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


ARRAY_WRITERS = {
    "a.npy": np.save,
    "a.npz": lambda path, array: np.savez_compressed(path, data=array, baseline=2.0),
    "a.h5": lambda path, array: write_hdf5(path, {"group/data": array}),
    "5.mat": lambda path, array: scipy.io.savemat(path, {"data": array}),
    "7.mat": lambda path, array: write_matlab_7_3(path, {"data": array}),
    "a.tif": lambda path, array: tifffile.imwrite(path, array, photometric="minisblack"),
}


@pytest.mark.parametrize("name", ARRAY_WRITERS)
@pytest.mark.parametrize(
    "permutation",
    [(0, 1, 2, 3, 4), (2, 3, 4, 0, 1), (2, 3, 0, 1, 4), (0, 1, 4, 2, 3), (2, 3, 0, 1)],
)
def test_unambiguous_axis_orders_are_inferred(tmp_path, name, permutation):
    lf = LF_5X5 if len(permutation) == 5 else LF_5X5[..., 0]
    ARRAY_WRITERS[name](tmp_path / name, lf.transpose(permutation))
    assert_loads(tmp_path / name, as_float(lf))
    assert_loads(tmp_path / name, as_float(lf[1:4, 1:4, :5, 2:]), views=3, region=np.s_[:5, 2:])


@pytest.mark.parametrize("name", ARRAY_WRITERS)
def test_ambiguous_axis_order_needs_the_axes_option(tmp_path, name):
    ARRAY_WRITERS[name](path := tmp_path / name, np.moveaxis(LF_5X5, 4, 0))
    with pytest.raises(ValueError, match="axes='channel row column y x' or axes='frame row"):
        lfgmm.load(path)
    assert_loads(path, as_float(LF_5X5), axes="channel row column y x")
    assert_loads(path, as_float(LF_5X5[..., 2]), axes="frame row column y x", frame=2)
    with pytest.raises(ValueError, match="must name each axis"):
        lfgmm.load(path, axes="row column y x")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((14, 14, 376, 541, 3), ["row column y x channel"]),
        ((9, 9, 3, 64, 80), ["row column channel y x"]),
        ((9, 9, 9, 9), ["row column y x"]),
        ((5, 5, 32, 32, 64), ["row column y x channel"]),
        ((1, 45, 32, 40), ["row column y x"]),
        ((20, 5, 5, 64, 64), ["frame row column y x"]),
        ((81, 64, 64), ["view y x"]),
        ((100, 120, 25), ["view y x", "y x view"]),
        ((25, 3, 64, 80), ["row column y x", "view channel y x"]),
        ((64, 80, 3, 3, 3), ["y x channel row column", "y x row column channel"]),
        ((64, 5, 80, 5, 3), []),
        ((15, 15, 10, 10), ["row column y x"]),
    ],
)
def test_plausible_axis_orders(shape, expected):
    assert [" ".join(order) for order in find_plausible_orders(shape, LoadOptions())] == expected


def test_10_bit_hdf5_and_later_versions(tmp_path):
    attributes = {"format": "lfgmm light field", "white": 1023}
    write_hdf5(tmp_path / "a.h5", {"views": LF_16_BIT >> 6}, format_version=1, **attributes)
    assert_loads(tmp_path / "a.h5", np.divide(LF_16_BIT >> 6, 1023, dtype=np.float32))
    write_hdf5(tmp_path / "b.h5", {"views": LF_16_BIT >> 6}, format_version=2, **attributes)
    with pytest.raises(ValueError, match="upgrade lfgmm"):
        lfgmm.load(tmp_path / "b.h5")


def test_10_bit_pixels_are_scaled_as_they_are_sliced():
    pixels = ReadTrackingArray(LF_16_BIT >> 6)
    lf = LightFieldRecord(pixels, 1023).get_light_field()
    np.testing.assert_allclose(lf[1:, :1], (LF_16_BIT[1:, :1] >> 6) / 1023, rtol=1e-6)
    assert pixels.max_read_size == LF_16_BIT[0, 0].size


def test_old_and_new_hci(tmp_path):
    datasets = {"LF": LF[:, ::-1], "GT_DEPTH": np.full(LF.shape[:4], 4.0)}
    write_hdf5(tmp_path / "lf.h5", datasets, dH=[2.0], focalLength=[3.0], shift=[1.0], hRes=[3])
    write_hdf5(tmp_path / "scene.h5", {"LF": LF, "disp_lowres": np.full((20, 26), 0.5)})
    for name in ("lf.h5", "scene.h5"):
        assert_loads(tmp_path / name)
        np.testing.assert_array_equal(lfgmm.info(tmp_path / name).disparity, np.full((20, 26), 0.5))


@pytest.mark.parametrize("write", [write_matlab_7_3, scipy.io.savemat])
@pytest.mark.parametrize("colours", [np.s_[:3], 0], ids=["RGB", "grey"])
def test_last_channel_of_lftoolbox_is_a_weight(tmp_path, write, colours):
    pixels = LF_16_BIT[..., colours]
    stored = np.concatenate([pixels.reshape(2, 3, 6, 7, -1), LF_16_BIT[..., 4:]], 4)
    write(path := tmp_path / "a__Decoded.mat", {"LF": stored, "RectOptions": [[1.0]]})
    assert_loads(path, as_float(pixels[1:, :, :2, 3:]), views=np.s_[1:, :], region=np.s_[:2, 3:])
    np.testing.assert_array_equal(lfgmm.info(path).weights, as_float(LF_16_BIT[..., 4]))
    assert_loads(path, as_float(stored), axes="row column y x channel")


@pytest.mark.parametrize("name", ["a.mat", "a.npy"])
@pytest.mark.parametrize(
    "shape",
    [(3, 3, 8, 9, 2), (15, 15, 10, 10), (14, 14, 6, 6, 3), (9, 3, 16, 20), (1, 45, 2, 2, 3)],
)
def test_arrays_as_release_0_1_saved_them_load_whole(tmp_path, name, shape):
    lf = np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)
    if name == "a.mat":
        scipy.io.savemat(tmp_path / name, {"LF": lf})
    else:
        np.save(tmp_path / name, lf)
    assert_loads(tmp_path / name, as_float(lf))


def test_matlab_structs_and_cells(tmp_path):
    disparity = np.full((20, 26), 0.5)
    scipy.io.savemat(tmp_path / "5.mat", {"LF": {"LF": LF, "disp_lowres": disparity, "id": "a"}})
    write_matlab_7_3(tmp_path / "7.mat", {"LF/LF": LF, "LF/disp_lowres": disparity})
    for name in ("5.mat", "7.mat"):
        assert_loads(tmp_path / name)
        assert_loads(tmp_path / name, variable="LF.LF")
        np.testing.assert_array_equal(lfgmm.info(tmp_path / name).disparity, disparity)
    cells = np.empty((3, 3), object)
    for index in np.ndindex(3, 3):
        cells[index] = LF[index]
    scipy.io.savemat(tmp_path / "cells.mat", {"views": cells})
    assert_loads(tmp_path / "cells.mat")


def test_matlab_class_decides_the_scale(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"LF": LF // 128})
    content = bytearray(path.read_bytes())
    content[144] = 6  # class double, with the data still stored as uint8
    path.write_bytes(content)
    assert_loads(path, np.float32(LF // 128))


def test_matlab_variables_are_selected_or_listed(tmp_path):
    for dtype in (np.uint8, np.float64):
        planes = {f"lf{colour}": dtype(LF[..., index]) for index, colour in enumerate("rgb")}
        scipy.io.savemat(tmp_path / "a.mat", planes | {"note": "text"})
        assert_loads(tmp_path / "a.mat")
    scipy.io.savemat(tmp_path / "b.mat", {"one": LF, "two": LF[::-1]})
    with pytest.raises(ValueError, match="variable= one of one, two"):
        lfgmm.load(tmp_path / "b.mat")
    assert_loads(tmp_path / "b.mat", variable="one")
    assert lfgmm.info(tmp_path / "b.mat", variable="one").variables == {"two": LF.shape}


def test_basic_lfsr(tmp_path):
    mosaic = join_mosaic(EXPECTED)[..., 0]
    for path in (tmp_path / "a.h5", tmp_path / "SR_3x3_2x" / "set" / "a.h5"):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_hdf5(path, {"Hr_SAI_y": mosaic.T, "Lr_SAI_y": mosaic[::2, ::2].T})
    assert_loads(path, EXPECTED[..., 0])
    assert lfgmm.info(path).variables == {"Lr_SAI_y": (39, 30)}
    assert_loads(tmp_path / "a.h5", EXPECTED[:, :, ::2, ::2, 0], grid=(3, 3), variable="Lr_SAI_y")
    with pytest.raises(ValueError, match="grid="):
        lfgmm.load(tmp_path / "a.h5")


def append_pages(path):
    for page in PAGES:
        tifffile.imwrite(path, page, append=True)
    tifffile.imwrite(path, PAGES[0, ::4, ::4], append=True)  # a thumbnail


def write_pillow_pages(path, mode="RGB", **options):
    first, *others = (Image.fromarray(page).convert(mode) for page in PAGES)
    first.save(path, save_all=True, append_images=others, **options)


STACK_WRITERS = {
    "Pillow": write_pillow_pages,
    "LZW": lambda path: write_pillow_pages(path, compression="tiff_lzw"),
    "opaque alpha": lambda path: write_pillow_pages(path, "RGBA"),
    "CMYK": lambda path: write_pillow_pages(path, "CMYK"),
    "appended": append_pages,
    "big-endian": lambda path: tifffile.imwrite(path, PAGES * np.uint16(257), byteorder=">"),
    "planar": lambda path: tifffile.imwrite(path, np.moveaxis(PAGES, 3, 1), photometric="rgb"),
    "truncated ImageJ": lambda path: tifffile.imwrite(path, PAGES, imagej=True, truncate=True),
    "hyperstack": lambda path: tifffile.imwrite(
        path, np.moveaxis(LF, 4, 2), imagej=True, metadata={"axes": "TZCYX"}
    ),
    "unlabelled hyperstack": lambda path: tifffile.imwrite(path, LF, imagej=True),
    "OME": lambda path: tifffile.imwrite(path, PAGES, ome=True, metadata={"axes": "ZYXS"}),
}


@pytest.mark.parametrize("write", STACK_WRITERS.values(), ids=STACK_WRITERS)
def test_tiff_stack_of_views(tmp_path, write):
    write(tmp_path / "a.tif")
    assert_loads(tmp_path / "a.tif")
    assert_loads(tmp_path / "a.tif", EXPECTED.reshape(1, 9, 20, 26, 3), grid=(1, 9))


@pytest.mark.parametrize("page_count", [1, 9])
def test_tiff_photometric_interpretations(tmp_path, page_count):
    grey = PAGES[:page_count, ..., 0]
    options = {"layout": "photo"} if page_count == 1 else {"grid": (1, 9)}
    colormap = np.random.default_rng(0).integers(0, 256, (3, 256), np.uint16)
    cases = [
        (255 - grey, {"photometric": "miniswhite"}, grey / 255),
        (grey, {"photometric": "palette", "colormap": colormap * 257}, colormap.T[grey] / 255),
        (grey > 99, {"photometric": "minisblack"}, grey > 99),
        (grey * np.uint16(16), {"bitspersample": 12}, grey / 4095 * 16),
    ]
    for pages, tiff_options, expected in cases:
        tifffile.imwrite(tmp_path / "a.tif", pages.squeeze(), metadata=None, **tiff_options)
        np.testing.assert_allclose(
            lfgmm.load(tmp_path / "a.tif", **options)[0], expected, atol=1e-6
        )


def test_imagej_axis_labels_yield_to_the_shape_and_the_grid(tmp_path):
    grey = LF_5X5[..., 0]
    tifffile.imwrite(tmp_path / "a.tif", grey, imagej=True)  # labelled ZCYX
    assert_loads(tmp_path / "a.tif", as_float(grey))
    tifffile.imwrite(tmp_path / "b.tif", grey[:4, :4], imagej=True)
    with pytest.raises(ValueError, match=r"grid=\(4, 4\) if all pages are views"):
        lfgmm.load(tmp_path / "b.tif")
    assert_loads(tmp_path / "b.tif", as_float(grey[:4, :4]), grid=(4, 4))
    assert lfgmm.load(tmp_path / "b.tif", grid=(2, 2)).shape == (2, 2, 16, 20, 4)


def test_series_of_images_needs_a_frame(tmp_path):
    frames = np.stack([join_mosaic(np.roll(LF, shift, 3))[..., 0] for shift in range(4)])
    tifffile.imwrite(tmp_path / "a.tif", frames, imagej=True, metadata={"axes": "TYX"})
    np.save(tmp_path / "a.npy", frames)
    options = {"layout": "mosaic", "grid": (3, 3)}
    for name in ("a.tif", "a.npy"):
        for frame in (None, 4):
            with pytest.raises(ValueError, match="frame= from 0 to 3"):
                lfgmm.load(tmp_path / name, frame=frame, **options)
        assert_loads(tmp_path / name, np.roll(EXPECTED, 2, 3)[..., 0], frame=2, **options)
    with pytest.raises(ValueError, match="4 time points"):
        lfgmm.load(tmp_path / "a.tif")


def test_channel_pages_form_one_image(tmp_path):
    channels = np.moveaxis(join_mosaic(LF)[..., :2], 2, 0)
    tifffile.imwrite(tmp_path / "a.tif", channels, imagej=True, metadata={"axes": "CYX"})
    assert_loads(tmp_path / "a.tif", EXPECTED[..., :2], layout="mosaic", grid=(3, 3))


def test_tiff_page_of_another_size_is_not_dropped(tmp_path):
    append_pages(tmp_path / "a.tif")
    tifffile.imwrite(tmp_path / "a.tif", PAGES[0, 1:], append=True)
    with pytest.raises(ValueError, match="pages differ"):
        lfgmm.load(tmp_path / "a.tif")


def test_truncated_tiff_stack_is_not_read_as_a_smaller_grid(tmp_path):
    write_pillow_pages(path := tmp_path / "a.tif")
    with tifffile.TiffFile(path) as file:
        offset = file.pages[4].offset
    path.write_bytes(path.read_bytes()[:offset])
    with pytest.raises(ValueError, match="page 5 is missing"):
        lfgmm.load(path)


def test_unsafe_and_unsupported_files_are_refused(tmp_path):
    lfgmm.save(tmp_path / "other.h5", LF)
    write_hdf5(tmp_path / "link.h5", {"LF": h5py.ExternalLink(tmp_path / "other.h5", "views")})
    write_hdf5(tmp_path / "none.h5", {"table": np.ones(3)})
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file.create_dataset("LF", (99, 99, 10**5, 10**5), "u1", chunks=(1, 1, 9, 9))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    np.savez(tmp_path / "objects.npz", LF=np.array([{}]))
    np.save(tmp_path / "signed.npy", LF.astype(np.int64))
    (tmp_path / "raw.lfr").write_bytes(b"\x89LFP\r\n\x1a\n")
    messages = {
        "link.h5": "not followed",
        "none.h5": "no light field",
        "huge.h5": "limit",
        "objects.npy": "objects",
        "objects.npz": "Object arrays",
        "signed.npy": "int64",
        "raw.lfr": "truncated",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=f"{name}.*{message}"):
            lfgmm.load(tmp_path / name)
    assert lfgmm.load(tmp_path / "huge.h5", views=2, region=np.s_[:5, :6]).shape == (2, 2, 5, 6)


@pytest.mark.parametrize("error_type", [KeyError, AttributeError, TypeError])
def test_bug_in_a_reader_is_not_reported_as_damage(tmp_path, monkeypatch, error_type):
    def raise_error(*arguments):
        raise error_type("bug")

    np.save(tmp_path / "a.npy", LF)
    monkeypatch.setattr(npy, "create_record_from_array", raise_error)
    with pytest.raises(error_type, match=r"^'?bug"):
        lfgmm.load(tmp_path / "a.npy")


def test_first_frame_of_an_unlabelled_imagej_stack_is_one_page(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PAGES[..., 0], imagej=True)  # labelled CYX
    assert_loads(tmp_path / "a.tif", EXPECTED[:1, :1, ..., 0], layout="photo", frame=0)


def test_axes_note_of_another_variable_is_ignored(tmp_path):
    np.savez(tmp_path / "a.npz", LF=LF, lfgmm_axes="y x")
    assert_loads(tmp_path / "a.npz")


def test_undecodable_tiff_page_is_reported_when_a_task_reads_it(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", PAGES.reshape(LF.shape), compression="zlib")
    with tifffile.TiffFile(path) as file:
        offset = file.pages[8].dataoffsets[0]
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(20))
    with open_record(path, LoadOptions()) as record, pytest.raises(ValueError, match="damaged"):
        record.pixels[2, 2]

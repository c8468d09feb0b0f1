import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import (
    SHARED_DATA,
    convert_to_uint8,
    load_real_scene,
    render_views,
    requires_shared_data,
)

import lfgmm
from lfgmm.io.formats import hci
from lfgmm.io.layouts.file_names import arrange_views, create_default_names

LF = convert_to_uint8(render_views((3, 3), (10, 12)))
EXPECTED = LF / np.float32(255)

# Each takes the row, the column and the row-major index.
NAME_FORMATS = {
    "hci": lambda r, c, i: f"input_Cam{i:03}.png",
    "hci subset": lambda r, c, i: f"input_Cam{30 + 9 * r + c:03}.png",
    "mit": lambda r, c, i: f"dragons-{i + 1:02}.png",
    "unpadded": lambda r, c, i: f"{r + 8}_{c + 9}.PNG",
    "other numbers": lambda r, c, i: f"scan2_v{i + 95}_2024.bmp",
    "labelled": lambda r, c, i: f"x{c}_y{r}.tif",
    "pleno": lambda r, c, i: f"{c:03}_{r:03}.ppm",
    "stanford": lambda r, c, i: f"out_{2 - r:02}_{c:02}_{r * 9.5 - 10:.6f}_{c * 7.5:.6f}_.png",
    "serpentine": lambda r, c, i: f"out_{r:02}_{2 - c if r % 2 else c:02}_{r:.2f}_{c - 1:.2f}.png",
    "positions and lens": lambda r, c, i: f"cam_{2 - r}_{2 - c}_{r - 1:.2f}_{c - 1:.2f}_30_36.png",
    "signed": lambda r, c, i: f"view_{r - 1}_{c - 1}.png",
    "signed, labelled": lambda r, c, i: f"x{c - 1:+}y{r - 1:+}.png",
    "signed index": lambda r, c, i: f"view{i - 4}.png",
    "mixed formats": lambda r, c, i: f"view_{r}_{c}.{'bmp' if r == 2 else 'png'}",
}


def write_views(directory, format_name, lf=LF):
    directory.mkdir(parents=True, exist_ok=True)
    for index, (row, column) in enumerate(np.ndindex(lf.shape[:2])):
        Image.fromarray(lf[row, column]).save(directory / format_name(row, column, index))
    return directory


@pytest.mark.parametrize("format_name", NAME_FORMATS.values(), ids=NAME_FORMATS)
def test_naming_scheme_loads_among_other_files_and_zipped(tmp_path, format_name):
    directory = write_views(tmp_path / "scène 1" / "views", format_name)
    write_views(directory, lambda r, c, i: f"depth_{i}.png", LF[..., 0])
    write_views(directory, lambda r, c, i: f"thumb_{format_name(r, c, i)}", LF[:, :, ::2, ::2])
    for name in ("Thumbs.db", f"._{format_name(0, 0, 0)}", "licence2.txt", "preview.png"):
        (directory / name).write_text("not an image")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "scène 1")
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr("__MACOSX/._views", "")
    for source in (directory, directory.parent, archive):
        np.testing.assert_array_equal(lfgmm.load(source), EXPECTED)
    assert "19 images with other names skipped" in lfgmm.info(directory).clue


@pytest.mark.parametrize(
    "content",
    [
        b"[extrinsics]\nnum_cams_x = 3\nnum_cams_y = 2\n",
        b"\xef\xbb\xbf[Extrinsics]\r\nNUM_CAMS_X=3\r\nnum_cams_y: 2 ; 50%\r\n",
        "Café\r[extrinsics]\r  num_cams_x = '3'\r#num_cams_y = 9\rnum_cams_y = 2.0".encode(
            "utf-16"
        ),
    ],
)
def test_hci_sidecars_state_the_grid_and_the_disparity(tmp_path, content):
    write_views(tmp_path, NAME_FORMATS["hci"], LF[:2])
    with pytest.raises(ValueError, match="grid="):
        lfgmm.load(tmp_path)
    (tmp_path / "Parameters.CFG").write_bytes(content)
    lfgmm.save(tmp_path / "gt_disp_lowres.pfm", EXPECTED[0, 0, ..., 0])
    np.testing.assert_array_equal(lfgmm.load(tmp_path), EXPECTED[:2])
    np.testing.assert_array_equal(lfgmm.info(tmp_path).disparity, EXPECTED[0, 0, ..., 0])
    assert lfgmm.load(tmp_path, grid=(3, 2)).shape[:2] == (3, 2)


@pytest.mark.parametrize("lines", [b"num_cams_x = three", b"num_cams_x = 3\nnum_cams_x = 2"])
def test_invalid_configuration_names_the_key(lines):
    with pytest.raises(ValueError, match=r"num_cams_x in parameters\.cfg must be one positive"):
        hci.parse_grid(b"num_cams_y = 2\n" + lines)


@pytest.mark.parametrize(
    "names",
    [
        ["left.png", "right.png"],
        ["cat_L.png", "cat_R.png"],
        ["im2.png", "im6.png"],
        ["left.png", "center.png", "right.png"],
        [f"scene_qs2x2a0.75_v{index:02}.png" for index in range(4)],
    ],
)
def test_names_that_form_one_row(names):
    assert arrange_views(names).names.tolist() == [names]


def test_plenopticam_export_ignores_the_focal_stack(tmp_path):
    write_views(tmp_path / "viewpoints_3px", lambda r, c, i: f"{r:02}_{c:02}.png")
    write_views(tmp_path / "refo_3px", lambda r, c, i: f"{i}.png", LF[:1])
    np.testing.assert_array_equal(lfgmm.load(tmp_path), EXPECTED)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.unlink(), "1, 1 is missing"),
        (lambda file: file.write_bytes(file.read_bytes()[:60]), "v_1_1.png.*truncated"),
        (lambda file: Image.new("RGB", (5, 5)).save(file), "differ in size: 'v_1_1.png'"),
        (lambda file: write_views(file.parent, lambda r, c, i: f"w{i}.png", LF[:2]), "two sets"),
        (lambda file: write_views(file.parent, lambda r, c, i: f"v_{r}_{c}.bmp"), "two sets"),
        (
            lambda file: Image.new("RGB", (12, 10)).save(
                file, append_images=[Image.new("RGB", (12, 10), "red")], save_all=True
            ),
            "v_1_1.png.*2 frames",
        ),
    ],
)
def test_damaged_directory_names_the_cause(tmp_path, damage, message):
    damage(write_views(tmp_path, lambda r, c, i: f"v_{r}_{c}.png") / "v_1_1.png")
    with pytest.raises(ValueError, match=message) as error:
        lfgmm.load(tmp_path)
    assert str(tmp_path) in str(error.value)


def test_overwriting_keeps_other_files_and_refuses_a_mixture(tmp_path):
    lfgmm.save(tmp_path, LF[::-1])
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        lfgmm.save(tmp_path, LF)
    for lf in (LF[:2], np.concatenate([LF, LF[..., :1]], 4)):  # fewer views; .tif beside .png
        with pytest.raises(FileExistsError, match="would mix"):
            lfgmm.save(tmp_path, lf, overwrite=True)
    lfgmm.save(tmp_path, LF, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 10
    np.testing.assert_array_equal(lfgmm.load(tmp_path), EXPECTED)


def test_stale_sidecars_do_not_change_what_loads(tmp_path):
    names = np.array([f"cam{index}.png" for index in range(6)])
    lfgmm.save(tmp_path, LF[:2], names=names.reshape(2, 3))
    lfgmm.save(tmp_path / "gt_disp_lowres.pfm", EXPECTED[0, 0, ..., 0])
    with (tmp_path / "parameters.cfg").open("a") as file:
        file.write("[meta]\nScene = Mine\n")
    lfgmm.save(tmp_path, LF[:, :2], names=names.reshape(3, 2), overwrite=True)
    np.testing.assert_array_equal(lfgmm.load(tmp_path), EXPECTED[:, :2])
    assert lfgmm.info(tmp_path).disparity is None
    assert "Scene = Mine" in (tmp_path / "parameters.cfg").read_text()
    np.testing.assert_array_equal(
        lfgmm.load(tmp_path / "gt_disp_lowres.pfm"), EXPECTED[0, 0, ..., 0]
    )
    lfgmm.save(tmp_path / "gt_disp_lowres.pfm", EXPECTED[1, 1, ..., 0], overwrite=True)
    np.testing.assert_array_equal(lfgmm.info(tmp_path).disparity, EXPECTED[1, 1, ..., 0])


def test_stored_names_cannot_leave_the_directory(tmp_path):
    lfgmm.save(tmp_path / "out", LF[:1, :2], names=[["../v0.png", "../v1.png"]])
    assert [file.name for file in tmp_path.iterdir()] == ["out"]


@given(
    grid=st.tuples(st.integers(2, 12), st.integers(2, 12)),
    first_indices=st.tuples(st.integers(-1, 200), st.integers(-1, 3)),
    separator=st.sampled_from(["_", "-", " ", "_v"]),
    random=st.randoms(),
)
def test_two_indices_sort_as_signed_numbers(grid, first_indices, separator, random):
    rows, columns = (range(i, i + count) for i, count in zip(first_indices, grid, strict=True))
    expected = [[f"v{separator}{row}{separator}{column}.png" for column in columns] for row in rows]
    names = [name for row in expected for name in row]
    random.shuffle(names)
    assert arrange_views(names).names.tolist() == expected


@given(st.integers(3, 9), st.integers(3, 9), st.data())
def test_a_missing_view_is_never_ignored(row_count, column_count, data):
    names = list(create_default_names((row_count, column_count), ".png").flat)
    names.pop(data.draw(st.integers(0, len(names) - 1)))
    with pytest.raises(ValueError, match="is missing"):
        arrange_views(names)


@given(st.integers(1, 17), st.integers(1, 17))
def test_default_names_state_any_grid(row_count, column_count):
    names = create_default_names((row_count, column_count), ".png")
    assert arrange_views(names.flat, None, names.shape).names.tolist() == names.tolist()


@requires_shared_data
@pytest.mark.parametrize(("name", "corner"), [("chess", (-1, 0)), ("knights", (-1, -1))])
def test_stanford_positions_give_the_reference_order(name, corner):
    names = lfgmm.info(SHARED_DATA / "lightfields" / name, views=3).names
    assert names[corner] == min(names.flat)
    lf = load_real_scene(name, 3)
    np.testing.assert_array_equal(lfgmm.orient(lf), lf)

"""No image of a set is dropped, repeated or reordered."""

import uuid
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lfgmm
from lfgmm.io.frame_series import list_frames
from lfgmm.io.layouts.file_names import arrange_views
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.photos import iterate_frames
from lfgmm.io.reading import read_frames

STEM_FORMATS = [
    lambda n: f"f{n}",
    lambda n: f"run2_t{n + 8:03}",
    lambda n: f"run_{n}" if n else "run",
    lambda n: f"Image ({n + 1})" if n else "Image",
    lambda n: f"scan_MMStack_Pos0_{n}" if n else "scan_MMStack_Pos0",
    lambda n: f"img_channel000_position000_time{n:09}_z000",
    lambda n: f"{31 if n < 2 else 1:02}-{12 if n < 2 else 1:02}_{n}",
]


def write_frames(directory, names):
    for index, name in enumerate(names):
        Image.new("L", (6, 6), index).save(directory / name)


def read_series(source):
    frames = list_frames(source, LoadOptions())
    return [image.pixels[0, 0].tolist() for image in read_frames(frames, LoadOptions())]


@given(
    format_stem=st.sampled_from(STEM_FORMATS),
    suffixes=st.lists(
        st.sampled_from([".tif", ".TIF", ".tiff", ".ome.tif", ".png"]), min_size=2, max_size=12
    ),
)
def test_views_frames_and_bursts_have_the_same_order(tmp_path_factory, format_stem, suffixes):
    directory = tmp_path_factory.mktemp("set")
    names = [format_stem(index) + suffix for index, suffix in enumerate(suffixes)]
    write_frames(directory, names)
    expected = [[index] for index in range(len(names))]
    assert read_series(directory) == expected
    assert arrange_views(names, (1, len(names))).names.tolist() == [names]
    if not names[0].startswith("31"):  # a burst has no counter that could overrule a date
        assert [image.pixels[0, 0].tolist() for image in iterate_frames(directory)] == expected


@pytest.mark.parametrize(
    "names",
    [
        ["t0.25s.tif", "t0.5s.tif", "t0.75s.tif", "t1.0s.tif"],
        ["t-2.tif", "t-1.tif", "t0.tif", "t1.tif"],
        ["12-59-58.tif", "12-59-59.tif", "13-00-58.tif"],
        ["frame.tif"],
    ],
)
def test_times_in_names_give_the_order_among_corrections(tmp_path, names):
    write_frames(tmp_path, [*names, "flat.tif", "dark.tif"])
    assert read_series(tmp_path) == [[index] for index in range(len(names))]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["f_1.tif", "f_2.tif", "f_3.tif", "f_3b.tif"], "'f_3b.tif' is not named like"),
        (["f_1.tif", "f_01.tif", "f_2.tif"], "not time points"),
        ([f"img_channel00{c}_time00{t}.tif" for c, t in np.ndindex(2, 3)], "not time points"),
        (["scan_MMStack_Pos0.ome.tif", "scan_MMStack_Pos1.ome.tif"], "not time points"),
        ([f"img_{t:09}_{c}_000.tif" for c in ("DAPI", "FITC") for t in range(2)], "two sets"),
    ],
)
def test_frames_of_doubtful_order_are_refused(tmp_path, names, message):
    write_frames(tmp_path, names)
    with pytest.raises(ValueError, match=message):
        list_frames(tmp_path, LoadOptions())


@pytest.mark.parametrize(("count", "first_name"), [(8, "cam.png"), (9, "cam_1.png")])
def test_unnumbered_image_is_a_view_only_if_it_completes_the_grid(count, first_name):
    names = arrange_views(["cam.png", *(f"cam_{n + 1}.png" for n in range(count))]).names
    assert (names.shape, names[0, 0]) == ((3, 3), first_name)


def write_ome_set(directory, file_count, page_count):
    """Write one time series as several files, each with the XML of all of them."""
    identifiers = [uuid.UUID(int=index).urn for index in range(file_count)]
    references = "".join(
        f'<TiffData FirstT="{index * page_count + page}" IFD="{page}" PlaneCount="1">'
        f'<UUID FileName="s_{index}.ome.tif">{identifiers[index]}</UUID></TiffData>'
        for index, page in np.ndindex(file_count, page_count)
    )
    pixels = np.arange(file_count * page_count, dtype=np.uint8).repeat(36)
    for index, pages in enumerate(pixels.reshape(file_count, page_count, 6, 6)):
        xml = (
            f'<?xml version="1.0"?><OME UUID="{identifiers[index]}"><Image ID="Image:0">'
            '<Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="6" SizeY="6" SizeZ="1" SizeC="1" '
            f'SizeT="{file_count * page_count}" TimeIncrement="50" TimeIncrementUnit="ms">'
            f"{references}</Pixels></Image></OME>"
        )
        path = directory / f"s_{index}.ome.tif"
        tifffile.imwrite(path, pages, photometric="minisblack", description=xml, metadata=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("file_count", "page_count"), [(4, 1), (2, 3)])
def test_ome_set_has_each_frame_once(tmp_path, file_count, page_count):
    write_ome_set(tmp_path, file_count, page_count)
    for source in (tmp_path, tmp_path / "s_1.ome.tif"):
        assert read_series(source) == [[index] for index in range(file_count * page_count)]
    assert list_frames(tmp_path, LoadOptions())[0].interval == pytest.approx(0.05)
    (tmp_path / "s_1.ome.tif").unlink()
    with pytest.raises(ValueError, match="missing"):
        read_series(tmp_path)


def test_files_of_an_ome_set_can_be_views(tmp_path):
    write_ome_set(tmp_path, 4, 1)
    np.testing.assert_allclose(255 * lfgmm.load(tmp_path)[..., 0, 0], [[0, 1], [2, 3]], atol=1e-5)


@pytest.mark.parametrize(("axes", "order"), [("TCYX", (0, 1)), ("CTYX", (1, 0))])
def test_channel_pages_of_a_series_are_not_frames(tmp_path, axes, order):
    values = np.arange(10, dtype=np.uint8).reshape(5, 2)
    pages = np.tile(values.transpose(order)[..., None, None], (6, 6))
    tifffile.imwrite(tmp_path / "a.ome.tif", pages, metadata={"axes": axes})
    assert read_series(tmp_path / "a.ome.tif") == values.tolist()


def test_batch_notices_a_change_to_another_file_of_an_ome_set(run_cli):
    write_ome_set(Path(), 4, 1)
    arguments = ["convert", "s_0.ome.tif", "all", "--format=npy", "--grid=2x2"]
    run_cli(*arguments)
    assert "Skipped" in run_cli(*arguments)
    path = Path("s_3.ome.tif")
    path.write_bytes(path.read_bytes().replace(b"\3" * 36, b"\4" * 36))
    assert "not the result of this input" in run_cli(*arguments, expect_failure=True)


@pytest.mark.parametrize("name", ["a.json", "a.TXT", "a.png.json"])
def test_batch_notices_a_change_to_a_sidecar(run_cli, name):
    lfgmm.save("a.png", np.zeros((2, 2, 6, 6), np.uint8))
    Path(name).write_text("{}")
    arguments = ["convert", "a.png", "all", "--format=npy"]
    run_cli(*arguments)
    Path(name).write_text("[]")
    assert "not the result of this input" in run_cli(*arguments, expect_failure=True)


def test_light_field_as_a_series_does_not_blame_an_option(tmp_path):
    lfgmm.save(tmp_path / "a.h5", np.zeros((2, 2, 6, 6), np.uint8))
    with pytest.raises(ValueError, match=r"a\.h5' holds a light field; expected a raw frame$"):
        read_series(tmp_path / "a.h5")

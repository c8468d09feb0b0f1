"""Traces from positions and labels, and the display of volumes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import lfgmm
from lfgmm.microscopy import extract_traces, save_volume
from lfgmm.visualization.projections import GAP, project_volumes, render_projections

POSITIONS = [[1, 4, 25], [3, 12, 6]]
EXPECTED = np.array([[0, 0, 2, 0, 0, 0], [0, 0.5, 0, 0, 1, 0]]).T


@pytest.fixture
def volumes():
    values = np.zeros((6, 5, 20, 30), np.float32)
    values[:, *np.transpose(POSITIONS)] = (1 + EXPECTED) * [7, 3]
    return values


def test_positions_and_labels_give_the_relative_change(volumes, tmp_path):
    np.testing.assert_allclose(extract_traces(volumes, POSITIONS), EXPECTED)
    labels = np.zeros(volumes.shape[1:], np.int32)
    labels[*np.transpose(POSITIONS)] = [900, 4]
    tifffile.imwrite(tmp_path / "labels.tif", labels, photometric="minisblack")
    for index, volume in enumerate(volumes):
        save_volume(tmp_path / "volumes" / f"t{index + 7}.ome.tif", volume, (1, 1, 1))
    traces = extract_traces(tmp_path / "volumes", tmp_path / "labels.tif", tmp_path / "a.csv")
    np.testing.assert_allclose(traces, EXPECTED[:, ::-1])
    assert (tmp_path / "a.csv").read_text().startswith("frame,neuron_4,neuron_900\n0,0,0\n1,0.5,0")


@pytest.mark.parametrize(
    "text",
    [
        "1,4,25\r\n3,12,6\r\n\r\n",
        "1 4  25\n3 12 6",
        "\ufeffname;X;Y;Z\na;25;4;1\nb;6;12;3",
        "index,axis-0,axis-1,axis-2\n0,1.2,4.0,24.7\n1,3.0,11.9,6.1\n",
    ],
)
def test_tables_of_positions_are_read(volumes, text, tmp_path):
    (tmp_path / "neurons.csv").write_bytes(text.encode())
    np.testing.assert_allclose(extract_traces(volumes, tmp_path / "neurons.csv"), EXPECTED)


def test_a_window_follows_bleaching():
    volumes = np.exp(-np.arange(200) / 200).reshape(-1, 1, 1, 1)
    assert abs(extract_traces(volumes, [[0, 0, 0]])).max() > 1
    assert abs(extract_traces(volumes, [[0, 0, 0]], window=20)).max() < 0.05


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        ([[1, 4, 30]], r"position 0, \[1.0, 4.0, 30.0\], is outside .* \(5, 20, 30\)"),
        ([[1, 4, np.nan]], "is outside"),
        ([[1, 4, 5], [1, 4, 5]], r"position 1, \[1, 4, 5\], repeats another"),
        ([[4, 5]], r"must be \(neuron, 3\) .* got shape \(1, 2\)"),
        (np.ones((5, 20, 31), int), r"labels have shape \(5, 20, 31\)"),
        (np.full((5, 20, 30), 0.5), "must be integers"),
    ],
)
def test_invalid_positions_are_refused(volumes, positions, message):
    with pytest.raises(ValueError, match=message):
        extract_traces(volumes, positions)


def test_several_channels_need_a_choice(volumes, tmp_path):
    save_volume(tmp_path / "a.ome.tif", np.stack([0 * volumes, volumes], 1), (1, 1, 1))
    with pytest.raises(ValueError, match="2 channels; pass channel= from 0 to 1"):
        extract_traces(tmp_path / "a.ome.tif", POSITIONS)
    traces = extract_traces(tmp_path / "a.ome.tif", POSITIONS, channel=1)
    np.testing.assert_allclose(traces, EXPECTED)


def test_projections_are_aligned_and_to_scale():
    volume = np.zeros((1, 5, 20, 30))
    volume[0, 1, 4, 25] = 7
    [image] = render_projections(project_volumes([volume], 1), (2, 1, 1), 30)
    z_positions = [GAP + 2, GAP + 3]
    expected = [[4, 25], *([4, 30 + z] for z in z_positions), *([20 + z, 25] for z in z_positions)]
    assert np.argwhere(np.array(image) == 255).tolist() == expected


def test_a_long_series_is_reduced_to_the_maxima_of_groups():
    values = np.random.default_rng(0).random(14)
    projections = project_volumes(values.reshape(-1, 1, 1, 1, 1), 4)
    assert (projections.time_point_count, projections.group_size) == (14, 4)
    expected = np.maximum.reduceat(values, range(0, 14, 4))
    np.testing.assert_allclose([panels[0].item() for panels in projections.frames], expected)


def test_view_plays_a_series_and_picture_projects_it(run_cli, volumes):
    assert "5 slices of 20x30" in lfgmm.show(volumes[0]).html
    assert "6 time points" in lfgmm.show(volumes, voxel_size=(1, 1, 1)).html
    save_volume("a.ome.tif", volumes, (2, 0.5, 0.5), frame_interval=0.2)
    run_cli("view", "a.ome.tif", "a.html", "--title=<b>")
    page = Path("a.html").read_text("utf-8")
    assert "2 x 0.5 x 0.5 µm" in page
    assert "<b>" not in page
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    assert data["delay"] == pytest.approx(200)
    assert [data["laterFrames"].index(url) for url in data["laterFrames"]] == [0, 1, 2, 3, 2]
    run_cli("picture", "a.ome.tif", "a.png")
    image = Image.open("a.png").convert("L")
    assert image.size == (512 + GAP + 341, 341 + GAP + 341)
    assert image.getpixel((435, 77)) == 255  # each neuron at its brightest
    assert image.getpixel((111, 213)) == pytest.approx(255 * 6 / 21, abs=1)


def test_a_directory_of_volumes_is_shown_as_their_series(run_cli, volumes):
    Path("series").mkdir()
    for index, volume in enumerate(volumes):
        save_volume(f"series/frame_{index + 8}.ome.tif", volume, (2, 0.5, 0.5))
    save_volume("all.ome.tif", volumes[:, None], (2, 0.5, 0.5))
    for source, stem in (("series", "actual"), ("all.ome.tif", "expected")):
        run_cli("view", source, f"{stem}.html", "--title=series")
        run_cli("picture", source, f"{stem}.png")
    for suffix in ("html", "png"):
        assert Path(f"actual.{suffix}").read_bytes() == Path(f"expected.{suffix}").read_bytes()

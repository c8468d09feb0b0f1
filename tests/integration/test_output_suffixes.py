"""Every command against every kind of output: it succeeds, or it fails before it computes."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import ExifTags, Image, ImageCms
from support import convert_to_uint8, render_scene

import lfgmm
from lfgmm.cli import main
from lfgmm.io import registry
from lfgmm.visualization.encoding import write_frames

VIEWS, DISPARITY = render_scene((3, 3), (40, 48))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()

ARRAYS = {".h5", ".mat", ".npy", ".npz", ".tif"}
IMAGES = {".png", ".jpg", ".bmp", ".ppm", ".webp"}
ANIMATIONS = {".gif", ".webp", ".mp4"}
LIGHT_FIELD = {"", *ARRAYS, *IMAGES, *ANIMATIONS}
IMAGE = {".pfm", *ARRAYS, *IMAGES}
ALL_SUFFIXES = ["", ".html", ".xcf", *registry.get_output_suffixes()]
# One of each kind, for commands that share their writer with convert, refocus or disparity.
TYPICAL_SUFFIXES = ["", ".html", ".h5", ".png", ".gif", ".pfm", ".ply"]

# The command line, the function that computes, the valid suffixes, and whether the result has the
# input's colours.
COMMANDS = [
    ("convert in", None, LIGHT_FIELD, True),
    ("denoise in", "denoise", LIGHT_FIELD, True),
    ("super-resolve in --views 1", "super_resolve", LIGHT_FIELD, True),
    ("inpaint in --dead 0,1", "inpaint", LIGHT_FIELD, True),
    ("deblur in --psf psf.h5 --views 1", "restore", LIGHT_FIELD, True),
    ("equalize in", "equalize_views", LIGHT_FIELD, True),
    ("orient in", None, LIGHT_FIELD, True),
    ("interpolate-views in --to 3x4", "interpolate_views", LIGHT_FIELD, True),
    ("from-stereo in/3.png --right in/5.png --to 1x3", "from_stereo", LIGHT_FIELD, True),
    ("from-image in/4.png --disparity map.npz --to 1x3", "from_image", LIGHT_FIELD, True),
    ("refocus in", "refocus", IMAGE, True),
    ("refocus in --disparity 0:1:3", "refocus", LIGHT_FIELD, True),
    ("all-in-focus in", "all_in_focus", IMAGE, True),
    ("disparity in", "estimate_disparity", IMAGE, False),
    ("disparity in --all-views", "estimate_disparity", ARRAYS, False),
    ("stereo-disparity in/3.png --right in/5.png", "stereo_disparity", IMAGE, False),
    ("depth in/4.png", "dnb.estimate_depth", IMAGE, False),
    ("picture in", "pictures.view_grid", IMAGE, True),
    ("quilt in --tiles 2x2", "render_quilt", {".png", ".jpg", ".tif", ".bmp"}, True),
    ("animate in --duration 0.2", None, ANIMATIONS, False),
    ("point-cloud in", "compute_point_cloud", {".ply"}, False),
    ("view in", "show", {".html"}, False),
]


@pytest.fixture
def write_inputs(run_cli):
    """Write views that are stored sideways, with an EXIF orientation and an ICC profile."""
    Path("in").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for index, view in enumerate(convert_to_uint8(VIEWS).reshape(9, 40, 48, 3)):
        Image.fromarray(np.rot90(view)).save(f"in/{index}.png", exif=exif, icc_profile=PROFILE)
    lfgmm.save("psf.h5", np.ones((3, 3)))
    lfgmm.save("map.npz", DISPARITY[1, 1])


def save_two_frames(path, lf, overwrite, icc_profile):
    """Replace the rendering of an animation, which would dominate the run time."""
    view = np.asarray(lf[0, 0])
    write_frames(path, [view, ~view], overwrite, icc_profile)


def memoize_task(monkeypatch, function_name):
    """Make a public function compute only once, and return the list of its calls."""
    module_name, _, name = function_name.rpartition(".")
    module = getattr(lfgmm, module_name) if module_name else lfgmm
    function = getattr(module, name)
    calls = []

    def run_task(*arguments, out=None, **options):
        calls.append(calls[0] if calls else function(*arguments, **options))
        if out is not None:
            out[:] = calls[0]
        return calls[0]

    monkeypatch.setattr(module, name, run_task)
    return calls


@pytest.mark.parametrize(
    ("line", "function_name", "valid_suffixes", "keeps_profile"),
    COMMANDS,
    ids=[command[0] for command in COMMANDS],
)
def test_command_with_each_suffix_and_as_a_batch(
    write_inputs, monkeypatch, line, function_name, valid_suffixes, keeps_profile
):
    calls = memoize_task(monkeypatch, function_name) if function_name else []
    monkeypatch.setattr("lfgmm.visualization.animate.save_animation", save_two_frames)
    is_exhaustive = line in ("convert in", "refocus in", "disparity in")
    for suffix in ALL_SUFFIXES if is_exhaustive else TYPICAL_SUFFIXES:
        call_count = len(calls)
        target = Path(f"out{'_qs2x2a1.2' * line.startswith('quilt')}{suffix}")
        result = CliRunner().invoke(main, [*line.split(), str(target)], catch_exceptions=False)
        is_valid = suffix in valid_suffixes
        assert (result.exit_code == 0) == is_valid == target.exists(), (suffix, result.output)
        if not is_valid:
            assert len(calls) == call_count, suffix
            assert result.output.count("\n") == 1
        elif suffix not in (".html", ".ply"):
            shape = lfgmm.load(target).shape
            height, width = shape[:2] if len(shape) < 4 else shape[2:4]
            assert height < width, suffix
            if keeps_profile and suffix in ("", ".h5", ".tif", ".png", ".jpg"):
                assert lfgmm.info(target).icc_profile == PROFILE, suffix
    batch = [*line.split(), "all", f"--format={max(valid_suffixes & {*TYPICAL_SUFFIXES})}"]
    for expected in ("Wrote", "Skipped"):
        assert expected in CliRunner().invoke(main, batch, catch_exceptions=False).output


def test_values_that_the_output_would_clip_are_refused_before_computing(run_cli, monkeypatch):
    lfgmm.save("hdr.h5", 100 * VIEWS)
    for command, function_name in {"denoise": "denoise", "refocus": "refocus"}.items():
        calls = memoize_task(monkeypatch, function_name)
        assert "would be clipped" in run_cli(command, "hdr.h5", "out.png", expect_failure=True)
        assert not calls

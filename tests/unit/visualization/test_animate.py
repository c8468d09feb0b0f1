import io

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageSequence
from scipy import ndimage
from support import convert_to_uint8, render_plane, render_views

import lfgmm
from lfgmm.visualization import animate as animate_module
from lfgmm.visualization.encoding import write_frames

LF = render_views((3, 3), (40, 41))


def render_square(near, far, grid=(1, 2), size=64):
    """Render a textured square at disparity `near`, which covers the centre of the image."""
    foreground = render_plane(near, grid, size)[..., ::-1, ::-1][::-1, ::-1]
    lf = 0.6 * render_plane(far, grid, size)
    for row, column in np.ndindex(grid):
        top = 18 - near * (row - grid[0] // 2)
        left = 16 - near * (column - grid[1] // 2)
        box = np.s_[row, column, top : top + 28, left : left + 28]
        lf[box] = 0.3 + 0.7 * foreground[box]
    return lf


@pytest.fixture
def render_frames(monkeypatch, tmp_path):
    """Return a function that runs `animate` and returns its frames before encoding."""

    def render(lf, *arguments, function=lfgmm.animate, **options):
        frames = []
        monkeypatch.setattr(animate_module, "write_frames", lambda _, new, *__: frames.extend(new))
        function(tmp_path / "a.gif", lf, *arguments, **options)
        return np.array(frames, float)

    return render


def measure_motion(frames, box):
    return frames[:, *box].std(0).mean()


SQUARE = np.s_[22:42, 20:40]
BACKGROUND = np.s_[2:12, 16:48]


def test_subject_stays_still_unless_another_focus_is_given(render_frames):
    pair = render_square(8, 3)
    frames = render_frames(pair, duration=0.4)
    assert measure_motion(frames, SQUARE) < 0.2 * measure_motion(frames, BACKGROUND)
    frames = render_frames(pair, duration=0.4, focus=(5, 30))
    assert measure_motion(frames, BACKGROUND) < 0.2 * measure_motion(frames, SQUARE)


def test_save_keeps_a_plane_of_zero_disparity_within_the_scene(render_frames):
    frames = render_frames(render_square(5, 0), function=animate_module.save_animation)
    assert measure_motion(frames, BACKGROUND) < 0.2 * measure_motion(frames, SQUARE)
    frames = render_frames(render_square(9, 5), function=animate_module.save_animation)
    assert measure_motion(frames, SQUARE) < 0.2 * measure_motion(frames, BACKGROUND)


@pytest.mark.parametrize("disparity", [0.3, 2], ids=["blended", "rendered"])
def test_motion_is_smooth_and_vignetting_does_not_flicker(render_frames, disparity):
    lf = render_views((3, 3), (48, 48), (-disparity, disparity))
    gains = np.random.default_rng(0).uniform(0.55, 1, (3, 3, 1, 1, 1))
    frames = render_frames(lf * gains, duration=1)
    assert np.ptp(frames.mean((1, 2, 3))) < 0.02 * frames.mean()
    changes = abs(frames - np.roll(frames, 1, 0)).mean((1, 2, 3))
    assert changes.max() < 1.8 * changes.mean()


def test_amplitude_duration_and_aperture(render_frames):
    pair = render_square(8, 3)
    default = render_frames(pair, duration=0.2)
    assert len(default) == 4
    smaller = render_frames(pair, duration=0.2, amplitude=0.2)
    assert measure_motion(smaller, BACKGROUND) < 0.6 * measure_motion(default, BACKGROUND)
    blurred = render_frames(pair, duration=0.2, aperture=2)
    sharp_detail, blurred_detail = (abs(ndimage.laplace(f[1, ..., 0])) for f in (default, blurred))
    assert blurred_detail[BACKGROUND].mean() < 0.7 * sharp_detail[BACKGROUND].mean()
    assert blurred_detail[SQUARE].mean() > 0.8 * sharp_detail[SQUARE].mean()


def test_focus_sweep_starts_on_the_subject_and_reaches_the_background(render_frames):
    frames = render_frames(render_square(2, -1, (3, 3)), "focus", duration=0.4)
    detail = abs(ndimage.laplace(frames[..., 0], axes=(1, 2)))
    assert detail[:, *SQUARE].mean((1, 2)).argmax() == 0
    assert detail[:, *BACKGROUND].mean((1, 2)).argmax() == 4


def test_large_views_are_reduced_with_their_focus(render_frames, monkeypatch):
    monkeypatch.setattr(animate_module, "MAX_FRAME_SIZE", 64)
    pair = render_square(8, 3).repeat(2, 2).repeat(2, 3)
    frames = render_frames(pair, duration=0.2, focus=(20, 60))
    assert frames.shape == (4, 64, 64, 3)
    assert measure_motion(frames, BACKGROUND) < 0.3 * measure_motion(frames, SQUARE)


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_files_hold_the_frames(tmp_path, suffix):
    frames = convert_to_uint8(LF[0])
    write_frames(tmp_path / f"a{suffix}", list(frames), False)
    with Image.open(tmp_path / f"a{suffix}") as image:
        decoded = np.array([np.array(f.convert("RGB")) for f in ImageSequence.Iterator(image)], int)
        assert image.info["loop"] == 0
    assert abs(decoded - frames).mean() < 8


def test_mp4_holds_the_frames_at_an_even_size(run_cli):
    cv2 = pytest.importorskip("cv2")
    lfgmm.save("lf.npy", LF)
    run_cli("animate", "lf.npy", "a.mp4", "--duration", 0.5, "--amplitude", 0)
    video = cv2.VideoCapture("a.mp4")
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) / video.get(cv2.CAP_PROP_FPS) == 0.5
    frame = video.read()[1]
    assert frame.shape == (40, 42, 3)
    assert abs(frame[:, :41, ::-1] - 255 * LF[1, 1]).mean() < 10


def test_webp_stores_the_colour_profile(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for name in ("a.webp", "a.gif"):
        write_frames(tmp_path / name, list(convert_to_uint8(LF[0])), False, profile)
    assert Image.open(io.BytesIO((tmp_path / "a.webp").read_bytes())).info["icc_profile"] == profile


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.avi", {}, "mp4"),
        ("a.gif", {"kind": "spin"}, "wiggle"),
        ("a.gif", {"focus": (40, 0)}, "outside the image"),
        ("a.gif", {"focus": 2}, "far"),
        ("a.gif", {"duration": 1e9}, "duration"),
        ("a.gif", {"amplitude": np.nan}, "amplitude"),
        ("a.gif", {"aperture": -1}, "pinhole"),
        ("a.gif", {"kind": "focus", "aperture": 0}, "above 0"),
    ],
)
def test_invalid_arguments_write_nothing(tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.animate(tmp_path / name, LF, **options)
    assert not list(tmp_path.iterdir())

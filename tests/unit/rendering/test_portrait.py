"""`blur_background`."""

import numpy as np
import pytest
from burst_simulation import render_burst_scene, simulate_burst, write_video
from PIL import Image
from scipy import ndimage
from support import compute_psnr, convert_to_uint8

import lfgmm
from lfgmm.rendering import portrait

Y, X = np.indices((96, 128))
DISTANCE = np.hypot(Y - 48, X - 64)
SUBJECT_MASK = DISTANCE < 28
# The subject is slanted, over a tenth of the scene's range of inverse depth.
DEPTH = 1 / np.where(SUBJECT_MASK, 1 + (Y - 48) / 700, 0.2)
TEXTURE = np.random.default_rng(0).random((96, 128, 1), np.float32)
SUBJECT = np.float32([0.5, 0.1, 0.1]) + TEXTURE * np.float32([0.3, 0, 0])
BACKGROUND = np.float32([0.1, 0.1, 0.3]) + TEXTURE * np.float32([0, 0, 0.3])
PHOTO = np.where(SUBJECT_MASK[..., None], SUBJECT, BACKGROUND)


def measure_detail(image, mask):
    return abs(ndimage.laplace(np.atleast_3d(image).sum(2)))[mask].mean()


@pytest.mark.parametrize("working_pixel_count", [96 * 128, 48 * 64])
def test_whole_subject_is_sharp_and_leaves_no_halo(monkeypatch, working_pixel_count):
    monkeypatch.setattr(portrait, "WORKING_PIXEL_COUNT", working_pixel_count)
    result = lfgmm.blur_background(PHOTO, depth=DEPTH, aperture=3)
    assert compute_psnr(result[DISTANCE < 26], PHOTO[DISTANCE < 26]) > 40
    assert measure_detail(result, DISTANCE > 31) < 0.1 * measure_detail(PHOTO, DISTANCE > 31)
    assert result[(DISTANCE > 30) & (DISTANCE < 34), 0].mean() < 0.115


def test_hair_that_the_depth_map_misses_stays_sharp(monkeypatch):
    monkeypatch.setattr(portrait, "OUTLINE_RADIUS", 0.06)
    hair_mask = (X % 6 == 0) & (DISTANCE > 28) & (DISTANCE < 30.5) & (abs(X - 64) < 15)
    photo = np.where(hair_mask[..., None], SUBJECT, PHOTO)
    results = [lfgmm.blur_background(photo, depth=DEPTH, aperture=3)]
    monkeypatch.setattr("lfgmm.rendering.matting.COLOUR_WEIGHT", 0)
    results.append(lfgmm.blur_background(photo, depth=DEPTH, aperture=3))
    matted, unmatted = (result[hair_mask, 0].mean() for result in results)
    assert matted > unmatted + 0.05
    assert matted > 0.45


def test_highlight_becomes_an_even_disc():
    photo = PHOTO * 0.3
    photo[14:16, 14:16] = 1
    result = lfgmm.blur_background(photo, depth=DEPTH, aperture=3)[..., 1]
    distance = np.hypot(Y - 14.5, X - 14.5)
    disc = result[distance < 4]
    assert disc.min() > 0.75 * disc.max() > 0.3
    assert result[(distance > 8) & (distance < 10)].max() < 0.15


def test_bright_wall_beside_a_dark_subject_is_no_highlight():
    photo = np.where(SUBJECT_MASK[..., None], 0.2 * SUBJECT, np.float32(0.8))
    photo[48, 64] = 1
    result = lfgmm.blur_background(photo, depth=DEPTH, aperture=3)
    np.testing.assert_allclose(result[DISTANCE > 30], 0.8, atol=0.02)


def test_focus_on_the_background_blurs_the_foreground():
    result = lfgmm.blur_background(
        PHOTO[..., 0] + PHOTO[..., 2], depth=DEPTH, at=(5, 5), aperture=3
    )
    assert measure_detail(result, DISTANCE < 20) < 0.1 * measure_detail(PHOTO, DISTANCE < 20)
    assert measure_detail(result, DISTANCE > 40) > 0.95 * measure_detail(PHOTO, DISTANCE > 40)


@pytest.mark.parametrize("options", [{"depth": DEPTH, "aperture": 0}, {"depth": 1 + 0 * DEPTH}])
def test_pinhole_or_flat_scene_changes_nothing(options):
    np.testing.assert_array_equal(lfgmm.blur_background(PHOTO, **options), PHOTO)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (40, 60, 3)])
@pytest.mark.parametrize("at", [None, (0, 0)])
def test_constant_photo_on_a_slope_keeps_its_value(shape, at):
    photo = np.full(shape, 0.4, np.float32)
    depth = np.linspace(np.ones(shape[0]), 3, shape[1], axis=1)
    result = lfgmm.blur_background(photo, depth=depth, at=at, aperture=4)
    np.testing.assert_allclose(result, photo, atol=1e-3)


def write_frames(directory, frames, kind):
    """Return the path of `frames` (uint8) as an MPO file, a video or a directory of photos."""
    images = [Image.fromarray(frame) for frame in frames]
    if kind == "mpo":
        options = {"save_all": True, "append_images": images[1:], "quality": 98, "subsampling": 0}
        images[0].save(directory / "pair.mpo", **options)
        return directory / "pair.mpo"
    if kind == "video":
        write_video(directory / "clip.avi", frames)
        return directory / "clip.avi"
    for index, image in enumerate(images):
        image.save(directory / f"IMG_{index + 9}.png")  # not in alphabetical order
    return directory


@pytest.mark.parametrize(
    ("frame_count", "kind"),
    [(2, "tuple"), (2, "mpo"), (2, "directory"), (10, "array"), (10, "video"), (10, "directory")],
)
def test_depth_of_a_pair_or_burst_is_measured(tmp_path, monkeypatch, frame_count, kind):
    monkeypatch.delattr("lfgmm.api.blur_background.estimate_inverse_depth")
    if frame_count == 2:
        views, disparity = render_burst_scene()
        frames, disparity, options = convert_to_uint8(views[2, ::4]), disparity[2, 0], {}
    else:
        (frames, disparity), options = simulate_burst(), {"reference": 0}
    in_memory_sources = {"tuple": tuple(frames), "array": frames}
    if (source := in_memory_sources.get(kind)) is None:
        source = write_frames(tmp_path, frames, kind)
    photo = frames[0] / 255
    near, far = (
        ndimage.binary_erosion(abs(disparity - value) < 0.3, iterations=4)
        for value in np.quantile(disparity, [0.95, 0.05])
    )
    result = lfgmm.blur_background(source, at=np.argwhere(near)[50], aperture=3, **options)
    assert compute_psnr(result[near], photo[near]) > 25
    assert measure_detail(result, near) > 0.8 * measure_detail(photo, near)
    assert measure_detail(result, far) < 0.4 * measure_detail(photo, far)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (PHOTO, {"aperture": -1}, "aperture="),
        (PHOTO, {"at": (96, 0)}, "outside the image"),
        (PHOTO, {"reference": 0}, "only to a burst"),
        (PHOTO, {"depth": DEPTH, "model": "cnn"}, "not both"),
        ((PHOTO, PHOTO), {"depth": DEPTH}, "only to one photo"),
        ((PHOTO,) * 3, {"reference": -1}, "frame index of at least 0"),
        ((PHOTO, PHOTO[1:]), {}, "differ in size"),
    ],
)
def test_invalid_argument_is_refused(source, options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.blur_background(source, **options)


def test_command_equals_the_function(run_cli):
    Image.fromarray(convert_to_uint8(PHOTO)).save("photo.png")
    np.save("depth.npy", DEPTH)
    run_cli("portrait", "photo.png", "out.png", "--depth", "depth.npy", "--at", "48,64")
    expected = lfgmm.blur_background("photo.png", depth=DEPTH, at=(48, 64))
    np.testing.assert_allclose(np.asarray(Image.open("out.png")) / 255, expected, atol=0.003)
    assert "[depth]" not in run_cli("portrait", "photo.png", "estimated.jpg", "--model", "cnn")

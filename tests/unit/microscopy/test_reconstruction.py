"""The quality and the invariances of reconstructed volumes."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from microscope_simulation import render_point, split_frame
from scipy import ndimage
from support import SHARED_DATA, requires_shared_data

import lfgmm
from lfgmm.execution.executor import TileExecutor
from lfgmm.microscopy import (
    VolumeOperator,
    VolumeReconstructor,
    conventional,
    deconvolution,
    reconstruct_volume,
)
from lfgmm.microscopy.psf import compute_pupil_image

Z = np.arange(-4, 5)
# z, y and x in micrometres, and photons.
BEADS = [(-2.6, -5.2, -4.1, 2e4), (0, -4.6, 5.4, 1e4), (1.2, 4.3, -5.6, 3e4), (3, 5.1, 4.7, 1.5e4)]


@pytest.fixture(scope="module")
def bead_lf(optics):
    frame = sum(bead[3] * render_point(optics, bead[:3], 17, 15, 3) for bead in BEADS)
    return np.float32(split_frame(np.random.default_rng(0).poisson(frame + 0.5), 15))


@pytest.fixture(scope="module")
def reconstructor(optics, bead_lf):
    return VolumeReconstructor(bead_lf.shape, optics, Z, workers=1)


@pytest.fixture(scope="module")
def bead_volume(reconstructor, bead_lf):
    return reconstructor.reconstruct(bead_lf)


def measure_beads(volume):
    """Return each bead's position error in voxels, its share of its photons, and its peak."""
    results = []
    for z, y, x, photon_count in BEADS:
        expected = np.array([z + 4, y * 1.8 + 25, x * 1.8 + 25])
        start = np.maximum(np.rint(expected).astype(int) - (2, 5, 5), 0)
        window = volume[start[0] :, start[1] :, start[2] :][:5, :11, :11]
        centre = start + ndimage.center_of_mass(window * (window > 0.2 * window.max()))
        results.append((abs(centre - expected), window.sum() / photon_count, window.max()))
    return tuple(map(np.array, zip(*results, strict=True)))


def assert_beads_are_recovered(volume):
    errors, fractions, _ = measure_beads(volume)
    assert errors[:, 0].max() < 1
    # In the focal plane, only diffraction locates a source under its lenslet, and the second bead
    # is at the least favourable offset.
    assert (errors[:, 1:].max(1) < [0.2, 0.6, 0.2, 0.2]).all()
    np.testing.assert_allclose(fractions / fractions.mean(), 1, atol=0.05)


def measure_grid_amplitude(image):
    """Return the range of the means of the 3x3 voxel positions, relative to the mean."""
    return np.ptp(image.reshape(len(image) // 3, 3, -1, 3).mean((0, 2))) / image.mean()


def test_beads_keep_their_positions_and_photons(bead_volume):
    assert bead_volume.shape == (9, 51, 51)
    assert bead_volume.dtype == np.float32
    assert_beads_are_recovered(bead_volume)
    np.testing.assert_allclose(measure_beads(bead_volume)[1], 1, atol=0.05)


def test_view_gains_and_masked_views_leave_beads_unchanged(reconstructor, bead_lf, bead_volume):
    radii = np.hypot(*np.indices((15, 15)) - 7)[:, :, None, None]
    volume = reconstructor.reconstruct((bead_lf - 0.5) * (1 - radii / 12) * (radii < 8))
    assert_beads_are_recovered(volume)
    assert np.corrcoef(volume.ravel(), bead_volume.ravel())[0, 1] > 0.99


def test_momentum_saves_iterations(reconstructor, bead_lf, bead_volume, monkeypatch):
    monkeypatch.setattr(deconvolution, "MAX_EXTRAPOLATION", 1)
    plain_peaks = measure_beads(reconstructor.reconstruct(bead_lf))[2]
    assert (measure_beads(bead_volume)[2] / plain_peaks).mean() > 1.1


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (3e4, 5e3), (1, -20)])
def test_gain_and_offset_equivariance(reconstructor, bead_lf, bead_volume, gain, offset):
    volume = reconstructor.reconstruct(gain * bead_lf + offset)
    np.testing.assert_allclose(volume / gain, bead_volume, atol=2e-3 * bead_volume.max())


def test_a_hot_pixel_has_no_effect(reconstructor, bead_lf, bead_volume):
    lf = bead_lf.copy()
    lf[6, 8, 2, 9] = 65535
    np.testing.assert_allclose(
        reconstructor.reconstruct(lf), bead_volume, atol=0.01 * bead_volume.max()
    )


def test_pixels_of_zero_weight_are_ignored(reconstructor, bead_lf):
    weights = np.ones_like(bead_lf)
    weights[:, :, 11:13, 11] = 0  # dust within the light cone of one bead
    assert_beads_are_recovered(reconstructor.reconstruct(bead_lf * weights, weights=weights))
    assert measure_beads(reconstructor.reconstruct(bead_lf * weights))[1].min() < 0.9


def test_a_slab_that_exceeds_the_field_has_neither_grid_nor_bright_border(optics, monkeypatch):
    actual_optics = replace(optics, numerical_aperture=1.1)  # model error excites the grid
    operator = VolumeOperator((15, 15, 26, 26), actual_optics, Z, 5)
    lf = operator.forward(np.ones(operator.input_shape))[..., 7:-7, 7:-7]
    lf = np.float32(np.random.default_rng(0).poisson(1e3 * lf))
    volume = reconstruct_volume(lf, optics, Z, background=0)
    assert measure_grid_amplitude(volume[4]) < 0.005
    assert volume[:, :3].mean() == pytest.approx(volume[:, 15:21].mean(), rel=0.1)
    monkeypatch.setattr(conventional, "ANTI_ALIASING_SIGMA", 0)
    unfiltered = reconstruct_volume(lf, optics, Z, background=0)
    assert np.diff(unfiltered[4], 2).std() > 5 * np.diff(volume[4], 2).std()


def test_an_earlier_volume_saves_iterations(reconstructor, bead_lf, bead_volume):
    warm, cold = (reconstructor.reconstruct(bead_lf, 4, initial=x) for x in (bead_volume, None))
    assert np.linalg.norm(warm - bead_volume) < 0.5 * np.linalg.norm(cold - bead_volume)


def test_one_iteration_is_a_focal_stack(reconstructor, bead_lf, bead_volume):
    stack = reconstructor.reconstruct(bead_lf, 1)
    assert stack[:, 30:36, 12:18].max((1, 2)).argmax() == 5
    assert stack.max() < 0.5 * bead_volume.max()


def test_a_blank_frame_gives_an_empty_volume(reconstructor):
    assert not reconstructor.reconstruct(np.full(reconstructor.shape, 0.3)).any()


def test_central_views_need_their_pitch(optics, bead_lf):
    central = bead_lf[3:-3, 3:-3]
    with pytest.warns(UserWarning, match="pass pitch="):
        reconstruct_volume(central, optics, Z, iterations=1)
    errors = measure_beads(reconstruct_volume(central, optics, Z, pitch=15))[0]
    assert errors[:, 0].max() < 1


def test_the_default_depths_cover_the_beads(optics, bead_lf):
    # Moving each view by its offset adds one pixel per view step of disparity to every bead.
    shifts = np.rint((np.arange(15) - 7) * -0.7).astype(int)
    padded = np.pad(bead_lf - 0.5, [(0, 0), (0, 0), (8, 8), (8, 8)])
    for row, column in np.ndindex(15, 15):
        padded[row, column] = np.roll(padded[row, column], shifts[[row, column]], (0, 1))
    ranges = []
    for lf in (bead_lf, padded):
        reconstructor = VolumeReconstructor(lf.shape, optics)
        reconstructor.calibrate(lf)
        ranges.append(reconstructor.z[[0, -1]])
    assert ranges[0][0] < -4 and ranges[0][1] > 4.5
    assert np.mean(ranges[1]) - np.mean(ranges[0]) > 4


def test_light_from_beyond_the_depths_is_reported(optics, bead_lf):
    with pytest.warns(UserWarning, match=r"slice 4, at z = 0, holds \d+% of the light"):
        reconstruct_volume(bead_lf, optics, Z[:5], iterations=6)


@pytest.mark.parametrize("factor", [0.7, 1.3])
def test_optics_that_contradict_the_aperture_are_reported(optics, factor):
    actual = replace(optics, numerical_aperture=0.9)
    lf = np.random.default_rng(0).poisson(
        1e5 * compute_pupil_image(actual, 15, 15)[:, :, None, None], (15, 15, 8, 8)
    )
    stated = replace(optics, numerical_aperture=0.9 * factor)
    with pytest.warns(UserWarning, match=r"aperture of about 0\.(89|9|91), but the optics state"):
        VolumeReconstructor(lf.shape, stated, Z).calibrate(np.float32(lf))


@pytest.mark.parametrize("aperture", [1.05, 1.2])
def test_the_model_takes_the_aperture_of_the_frame(optics, aperture):
    pupil_image = compute_pupil_image(replace(optics, numerical_aperture=aperture), 15, 15)
    lf = np.random.default_rng(0).poisson(1e5 * pupil_image[:, :, None, None], (15, 15, 8, 8))
    microscope = conventional.ConventionalMicroscope(lf.shape, optics, Z, 3, None, TileExecutor())
    microscope.calibrate(np.float32(lf), None)
    assert microscope.optics.numerical_aperture == pytest.approx(aperture, abs=0.031)  # one step


@pytest.mark.parametrize("flat_offset", [0, 100])
def test_a_camera_offset_is_removed_before_the_flat_field_divides(
    optics, bead_lf, flat_offset, tmp_path
):
    vignetting = np.linspace(0.7, 1, 17)
    flat = 2e5 * compute_pupil_image(optics, 15, 15)[:, :, None, None] * np.outer(*[vignetting] * 2)
    light_fields = []
    for offset in (0, 1):
        for name, lf in (("frame", bead_lf + 100 * offset), ("flat", flat + flat_offset * offset)):
            frame = np.uint16(lf.transpose(2, 0, 3, 1).reshape(255, 255))
            tifffile.imwrite(tmp_path / f"{name}.tif", frame)
        light_fields.append(
            lfgmm.load(tmp_path / "frame.tif", flat=tmp_path / "flat.tif", pitch=15)
        )
    expected, actual = (65535 * lf[3:-3, 3:-3] for lf in light_fields)
    np.testing.assert_allclose(actual[expected < 2], expected[expected < 2], atol=1)  # 1%
    if flat_offset:  # otherwise, the light in the flat field's corners looks like that offset
        np.testing.assert_allclose(*light_fields, atol=0.5 / 65535, rtol=0.01)


def test_invalid_input_is_refused(reconstructor, bead_lf):
    with pytest.raises(ValueError, match=r"lf must have shape \(15, 15, 17, 17\)"):
        reconstructor.reconstruct(bead_lf[..., 1:])
    with pytest.raises(ValueError, match="NaN"):
        reconstructor.reconstruct(bead_lf * np.nan)
    with pytest.raises(ValueError, match="iterations"):
        reconstructor.reconstruct(bead_lf, 0)


@requires_shared_data
def test_the_real_vesicle_is_a_hollow_sphere(optics):
    directory = SHARED_DATA / "raw" / "vesicle"
    lf = lfgmm.load(
        directory / "frame.tif", flat=directory / "flat.tif", dark=directory / "dark.tif"
    )
    with pytest.warns(UserWarning, match="slice 20, at z = 10"):  # the shell reaches z = 15
        volume = reconstruct_volume(lf, optics, np.arange(-10, 11))
    z, y, x = np.indices(volume.shape)
    radii = np.sqrt((z - 11) ** 2 + ((y - 42.5) / 1.8) ** 2 + ((x - 40.5) / 1.8) ** 2)
    assert volume[abs(radii - 13.5) < 0.7].mean() > 5 * volume[radii < 9].mean()
    assert measure_grid_amplitude(volume[10]) < 0.03
    shell = [volume[index][abs(radii[index] - 13.5) < 0.7].mean() for index in (9, 10, 11)]
    assert shell[1] == pytest.approx((shell[0] + shell[2]) / 2, rel=0.1)

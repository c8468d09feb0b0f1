"""The optics, the point-spread function and the operator."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from microscope_simulation import render_point, split_frame
from scipy import signal

from lfgmm.microscopy import VolumeOperator, compute_psf, convolution, psf_cache


@pytest.mark.parametrize("z", [0, -1.5, 3])
def test_the_psf_matches_a_direct_simulation(optics, z):
    psf = compute_psf(optics, z, 15, 7)[1, 4]
    voxel_width = optics.object_pitch / 7
    frame = render_point(optics, (z, -2 * voxel_width, voxel_width), 15, 15, 3)
    support = slice(7 - psf.shape[2] // 2, 8 + psf.shape[2] // 2)
    expected = split_frame(frame, 15)[:, :, support, support]
    assert expected.sum() > 0.97
    # The simulation integrates each pixel from 3x3 samples, and the model from one.
    assert np.linalg.norm(psf - expected) < 0.1 * np.linalg.norm(expected)


def test_the_psf_integrates_pixels_that_are_larger_than_the_diffraction_spot(optics):
    optics = replace(optics, magnification=20, numerical_aperture=0.5, lenslet_pitch=125)
    psf = compute_psf(optics, 25, 9, 7)[3, 5]
    frame = render_point(optics, (25, 0, 2 * optics.object_pitch / 7), 11, 9, 8)
    expected = split_frame(frame, 9)[:, :, 1:-1, 1:-1]
    assert np.linalg.norm(psf - expected) < 0.1 * np.linalg.norm(expected)


def test_a_uniform_slice_has_one_pupil_image_at_every_depth(optics):
    """The reference has a source every third of a voxel, which is above the Nyquist rate."""
    expected = sum(
        split_frame(render_point(optics, (1, 0.01, x * optics.object_pitch), 9, 15, 3), 15)
        for x in np.arange(-4, 5) / 9
    ).sum((0, 2, 3))
    for z in (0, 1, 3):
        profile = compute_psf(optics, z, 15, 3).sum((0, 1, 2, 4, 5))
        np.testing.assert_allclose(profile, expected, rtol=0.05)


def test_a_source_towards_the_objective_moves_with_the_view(optics):
    """The ray at a sine of sin(theta) is displaced by z * tan(theta) in the specimen."""
    view = compute_psf(optics, 6, 15)[0, 0, 7, 11]
    sine = 4 / 15 * optics.lenslet_pitch / optics.lenslet_focal_length * 60 / 1.35
    profile = np.where(view > 0.05 * view.max(), view, 0).sum(0)
    shift = np.average(np.arange(len(profile)) - len(profile) // 2, weights=profile)
    assert shift == pytest.approx(-6 * np.tan(np.arcsin(sine)) / optics.object_pitch, abs=0.1)


@settings(max_examples=15)
@given(st.integers(3, 6), st.integers(1, 45), st.integers(1, 45), st.integers(1, 3), st.booleans())
def test_the_operator_is_a_sum_of_psfs_and_has_an_exact_adjoint(
    optics, view_count, height, width, supersample, is_tiled
):
    z = [-2, 0.5]
    rng = np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as monkeypatch:
        if is_tiled:  # the smallest tiles, in several batches
            monkeypatch.setattr(convolution, "PREFERRED_MATRIX_BYTES", 0)
            monkeypatch.setattr(convolution, "MAX_BATCH_BYTES", 200_000)
        operator = VolumeOperator((view_count, view_count, height, width), optics, z, supersample)
        volume = rng.standard_normal(operator.input_shape)
        lf = rng.standard_normal(operator.output_shape)
        projection = operator.forward(volume)
        backprojection = operator.adjoint(lf)
    expected = np.zeros(operator.output_shape)
    for depth, image in zip(z, volume, strict=True):
        psf = compute_psf(optics, depth, view_count, supersample)
        radius = psf.shape[-1] // 2
        for y, x in np.ndindex(supersample, supersample):
            voxels = image[None, None, y::supersample, x::supersample]
            full = signal.fftconvolve(voxels, psf[y, x], axes=(2, 3))
            expected += full[:, :, radius:-radius, radius:-radius]
    np.testing.assert_allclose(projection, expected, atol=1e-5 * abs(expected).max())
    assert np.vdot(projection, lf) == pytest.approx(
        np.vdot(volume, backprojection), abs=1e-5 * float(np.linalg.norm(projection))
    )


def test_the_cache_is_used_repaired_and_pruned(optics, tmp_path, monkeypatch):
    monkeypatch.setenv("LFGMM_CACHE_DIR", str(tmp_path))
    expected = psf_cache.load_psf(optics, 1, 5, 2, 5)
    [path] = tmp_path.glob("psf/*")
    np.save(path, expected + 1)
    np.testing.assert_array_equal(psf_cache.load_psf(optics, 1, 5, 2, 5), expected + 1)
    path.write_bytes(path.read_bytes()[:200])
    np.testing.assert_array_equal(psf_cache.load_psf(optics, 1, 5, 2, 5), expected)
    assert psf_cache.load_psf(replace(optics, wavelength=0.5), 1, 5, 2, 5).max() != expected.max()
    monkeypatch.setattr(psf_cache, "MAX_CACHE_BYTES", path.stat().st_size)
    psf_cache.prune_cache()
    assert len(list(tmp_path.glob("psf/*"))) == 1


def test_an_unwritable_cache_is_no_error(optics, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LFGMM_CACHE_DIR", str(tmp_path / "file"))
    assert VolumeOperator((5, 5, 4, 4), optics, [0]).pupil_image.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"numerical_aperture": 1.4},
            "numerical_aperture=1.4 must be less than refractive_index=1.35",
        ),
        ({"magnification": -60}, "magnification=-60 must be a positive number"),
        ({"lenslet_pitch": np.nan}, "lenslet_pitch=nan must be a positive number"),
        ({"refractive_index": 0.9}, "refractive_index=0.9 must be at least 1"),
        ({"wavelength": 593}, "wavelength=593.0 is outside .* micrometre"),
        ({"lenslet_focal_length": 2.5}, "lenslet_focal_length=2.5, .* Fresnel number"),
        ({"magnification": 6}, "magnification=6.0, .* 10 lenslets wide"),
    ],
)
def test_impossible_optics_are_refused(optics, changes, message):
    with pytest.raises(ValueError, match=message):
        replace(optics, **changes)


@pytest.mark.parametrize(
    ("shape", "z", "supersample", "message"),
    [
        ((15, 15, 9, 9), [], 1, r"z= must list 1 to 1024 depths, got shape \(0,\)"),
        ((15, 15, 9, 9), [0, 0], 1, "strictly monotonic"),
        ((15, 15, 9, 9), [0, np.inf], 1, "finite"),
        ((15, 15, 9, 9), [-5000, 0], 1, "reaches 5000 micrometres; the limit .* is 41.2"),
        ((15, 15, 9, 9), [0], 0, "supersample"),
        ((15, 15, 9, 9), [0], 10_000, r"shape \(1, 90000, 90000\) .* 536,870,912 voxels"),
        ((15, 15, 9, 9, 3), [0], 1, "one channel at a time"),
        ((230, 230, 7, 7), [0], 1, "230x230 views, .* Fourier microscope, pass psf="),
        ((1, 2, 9, 9), [0], 1, r"got \(1, 2, 9, 9\)"),
    ],
)
def test_invalid_volumes_are_refused(optics, shape, z, supersample, message):
    with pytest.raises(ValueError, match=message):
        VolumeOperator(shape, optics, z, supersample)

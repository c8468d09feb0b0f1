"""Volumes from a measured stack, their series and their traces."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from microscope_simulation import list_apertures, render_spots
from scipy import ndimage, signal

from lfgmm.microscopy import (
    VolumeReconstructor,
    aperture_operator,
    extract_traces,
    ghosts,
    limits,
    load_volume,
    reconstruct_series,
    reconstruct_volume,
    save_volume,
)
from lfgmm.microscopy.aperture_operator import ApertureOperator, Apertures
from lfgmm.microscopy.measured_psf import extract_apertures
from lfgmm.microscopy.stack_files import read_stack

SIZE = (141, 150)
PITCH = 40  # the field is wider, so the views overlap
SLICE_COUNT = 9
# The slice, y and x from the centre, and photons. The first two are ghosts of each other.
BEADS = [(2, -20, -19, 2e4), (2, -20, 19, 1e4), (4, 3, 8, 4e4), (7, 22, -11, 1e4), (5, 14, 25, 3e4)]


def render_source(z, y, x, apertures=None, size=SIZE):
    apertures = list_apertures() if apertures is None else apertures
    centres = (PITCH + 1.2 * (z - 4)) * apertures + complex(x, y)
    return render_spots(size, centres) / len(apertures)


@pytest.fixture(scope="module")
def stack():
    return np.float32([render_source(z, 0, 0) for z in range(SLICE_COUNT)])


@pytest.fixture(scope="module")
def reconstructor(stack):
    return VolumeReconstructor(SIZE, psf=stack, workers=1)


@pytest.fixture(scope="module")
def frame():
    light = sum(bead[3] * render_source(*bead[:3]) for bead in BEADS)
    return np.float32(np.random.default_rng(0).poisson(light + 2) + 100)


def split_beads(volume):
    """Assert the beads' positions, and return their photon fractions and the other voxels."""
    centre = np.array([0, *volume.shape[1:]]) // 2
    remainder = volume.copy()
    fractions = []
    for *position, photon_count in BEADS:
        z, y, x = centre + position
        window = remainder[z - 1 : z + 2, y - 3 : y + 4, x - 3 : x + 4]
        np.testing.assert_allclose(ndimage.center_of_mass(window), (1, 3, 3), atol=0.3)
        fractions.append(window.sum() / photon_count)
        window[:] = 0
    return np.array(fractions), remainder


@settings(max_examples=15)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_the_operator_is_a_full_frame_convolution_and_has_an_exact_adjoint(
    height, width, kernel_height, is_tiled
):
    rng = np.random.default_rng(0)
    kernels = rng.random((kernel_height, 6, 2, 3), np.float32)
    corners = np.array([[0, 30], [12, 2], [21, 15]])
    with pytest.MonkeyPatch.context() as monkeypatch:
        if is_tiled:
            monkeypatch.setattr(aperture_operator, "PREFERRED_MATRIX_BYTES", 0)
            monkeypatch.setattr(aperture_operator, "MIN_TILE_STRIDE", 8)
        apertures = Apertures(kernels, corners, np.zeros((3, 2), int))
        operator = ApertureOperator(apertures, (height, width), (1, 1, 30, 36))
    psf = np.zeros((2, 30, 36))
    for index, (y, x) in enumerate(corners):
        psf[:, y : y + kernel_height, x : x + 6] += kernels[..., index].transpose(2, 0, 1)
    volume = rng.standard_normal(operator.input_shape)
    expected = signal.fftconvolve(volume, psf, axes=(1, 2)).sum(0)[height // 2 :, width // 2 :]
    actual = operator.forward(volume)
    np.testing.assert_allclose(actual[0, 0], expected[:30, :36], atol=1e-4)
    views = rng.standard_normal(operator.output_shape)
    assert np.vdot(actual, views) == pytest.approx(
        np.vdot(volume, operator.adjoint(views)), abs=1e-5 * float(np.linalg.norm(actual))
    )


def test_beads_keep_their_positions_and_photons_and_have_no_ghosts(reconstructor, frame):
    volume = reconstructor.reconstruct(frame)
    assert volume.dtype == np.float32
    assert volume.shape == reconstructor.volume_shape
    fractions, remainder = split_beads(volume)
    np.testing.assert_allclose(fractions, 1, atol=0.1)
    assert remainder.max() < 0.02 * volume.max()


@pytest.mark.filterwarnings("ignore:the outermost slice")  # of the strong haze
def test_a_stack_that_differs_from_the_frame_leaves_fainter_ghosts(reconstructor, monkeypatch):
    """As off the axis of a real array, a fourth column of apertures has 15% of the light."""
    column = np.array([-2 - 1j, -2, -2 + 1j])
    light = 1e5 * (render_source(4, 0, 15) + 0.05 * render_source(4, 0, 15, column))
    haze = 1e7 * render_spots(SIZE, np.array([10 + 5j]), 60)
    frame = np.float32(np.random.default_rng(0).poisson(light + haze))
    ghost_peaks = []
    for weight in (ghosts.GHOST_WEIGHT, 0):
        monkeypatch.setattr(ghosts, "GHOST_WEIGHT", weight)
        volume = reconstructor.reconstruct(frame)
        ghost_peaks.append(volume[:, :, : volume.shape[2] // 2].max())
    assert ghost_peaks[0] < 0.85 * ghost_peaks[1]


def test_a_stack_loses_its_offset_noise_and_hot_pixels(stack, frame):
    rng = np.random.default_rng(1)
    recorded = rng.poisson(1e5 * stack + 5) + rng.normal(100, 2, stack.shape)
    recorded[:, [10, 50, 120], [77, 20, 140]] += 3000
    apertures = extract_apertures(np.uint16(recorded))
    assert apertures.kernels.shape[3] == 9
    np.testing.assert_allclose(apertures.kernels.sum((0, 1, 3)), 1, atol=0.01)
    volume = reconstruct_volume(frame, psf=np.uint16(recorded))
    np.testing.assert_allclose(split_beads(volume)[0], 1, atol=0.1)


@pytest.mark.parametrize("name", ["a.tif", "pages.tif", "a.npy", "a.npz", "a.mat", "slices"])
def test_a_stack_is_read_from_files(stack, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = np.uint16(1e6 * stack)
    tifffile.imwrite("a.tif", expected, imagej=True, metadata={"axes": "ZYX"})
    np.save("a.npy", expected)
    np.savez("a.npz", psf=expected)
    scipy.io.savemat("a.mat", {"psf": expected.transpose(1, 2, 0)})
    Path("slices").mkdir()
    for index, image in enumerate(expected):
        tifffile.imwrite("pages.tif", image, append=True)
        tifffile.imwrite(f"slices/z{index + 5}.tif", np.dstack([image] * 3))
    np.testing.assert_array_equal(read_stack(name), expected)


def test_a_dense_stack_is_one_aperture():
    rng = np.random.default_rng(0)
    points = rng.uniform(-20, 20, 60) + 1j * rng.uniform(-20, 20, 60)
    stack = np.array([render_spots((90, 90), points * scale) for scale in (0.9, 1, 1.1)])
    assert extract_apertures(stack).kernels.shape[3] == 1
    volume = reconstruct_volume(np.roll(stack[1], (5, -9), (0, 1)), psf=stack)
    offset = np.unravel_index(volume.argmax(), volume.shape) - np.array(volume.shape) // 2
    assert offset.tolist() == [0, 5, -9]


@pytest.mark.parametrize(("radius", "expected"), [(1, 2 * 110), (3, PITCH)])
def test_the_field_is_bounded_by_the_sensor_and_by_ghosts(radius, expected):
    size = (300, 300)
    stack = np.array([render_source(z, 0, 0, list_apertures(radius=radius), size) for z in (3, 5)])
    assert VolumeReconstructor(size, psf=stack).volume_shape[1:] == pytest.approx(
        [expected] * 2, abs=4
    )


def test_haze_and_a_hot_pixel_stay_out_of_the_volume(reconstructor, frame):
    haze = 3e5 * render_spots(SIZE, np.array([10 + 5j]), 60)
    hazy = frame + np.float32(np.random.default_rng(0).poisson(haze))
    hazy[70, 20] = 60_000
    fractions, remainder = split_beads(reconstructor.reconstruct(hazy))
    # In haze, the prior against ghosts dims the second bead, which lies at the first one's ghost.
    assert (abs(fractions - 1) < [0.1, 0.15, 0.1, 0.1, 0.1]).all()
    assert remainder.sum() < 0.3 * reconstructor.reconstruct(hazy, background=102).sum()


def render_blob(stack):
    """Return a uniform ellipsoid of 81x81 voxels in y and x, and its frame."""
    z, y, x = np.ogrid[-4:5, -40:41, -40:41]
    blob = 20.0 * ((z / 2.5) ** 2 + (y / 13) ** 2 + (x / 13) ** 2 < 1)
    light = signal.fftconvolve(stack, blob, "same", (1, 2)).sum(0).clip(0)
    return blob, np.float32(np.random.default_rng(0).poisson(light + 1))


def test_a_large_specimen_loses_no_light_to_the_haze(reconstructor, stack):
    blob, frame = render_blob(stack)
    volume = reconstructor.reconstruct(frame)
    y, x = np.array(volume.shape[1:]) // 2
    assert volume[:, y - 17 : y + 18, x - 17 : x + 18].sum() == pytest.approx(blob.sum(), rel=0.05)


def test_total_variation_reduces_the_error_of_a_large_specimen(stack):
    blob, frame = render_blob(stack)
    plain, regularized = (
        reconstruct_volume(frame, psf=stack, field=81, prior=prior) for prior in (None, "tv")
    )
    assert np.linalg.norm(regularized - blob) < 0.9 * np.linalg.norm(plain - blob)


def test_sparsity_suppresses_ghosts(reconstructor, frame):
    plain = split_beads(reconstructor.reconstruct(frame))[1]
    fractions, remainder = split_beads(reconstructor.reconstruct(frame, prior="sparsity"))
    np.testing.assert_allclose(fractions, 1, atol=0.1)
    assert remainder.sum() < 0.5 * plain.sum()


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda s: s[:, 1:], {}, r"shape \(9, 140, 150\), but the frame has shape \(141, 150\)"),
        (lambda s: s[:0], {}, r"1 to 1024 slices .* shape \(0, 141, 150\)"),
        (lambda s: s[0], {}, r"stack \(z, y, x\) .* shape \(141, 150\)"),
        (lambda s: 0 * s + 7, {}, "no light above its background: .* from 7 to 7"),
        (lambda s: np.where(s > s.max() / 2, np.inf, s), {}, r"finite, but slice 0 has \d+ values"),
        (lambda s: s * np.nan, {}, r"finite, but slice 0 has 21150 values"),
        (np.copy, {"field": 10**5}, r"shape \(9, 100000, 100000\) .* 536,870,912 voxels"),
        (np.copy, {"z": [0, 1]}, "z= has 2 depths, but psf= has 9 slices"),
        (np.copy, {"supersample": 2}, "supersample= does not apply to a stack"),
        (np.copy, {"prior": "l1"}, "prior='l1' must be one of sparsity, tv"),
        (lambda s: None, {}, "exactly one of optics= and psf="),
    ],
)
def test_invalid_input_is_refused(stack, frame, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        reconstruct_volume(frame, psf=change(stack), **arguments)


def test_a_default_field_beyond_the_limit_is_refused(stack, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VOXEL_COUNT", 1000)
    with pytest.raises(ValueError, match=r"the limits are .* 1,000 voxels .* field="):
        VolumeReconstructor(SIZE, psf=stack)


@pytest.mark.filterwarnings("ignore:the outermost slice 8")  # some neurons lie there
def test_the_commands_give_the_traces_of_overlapping_neurons(run_cli, stack):
    rng = np.random.default_rng(0)
    cells = rng.permutation(list(np.ndindex(5, 5)))[:20] * 11 - 22
    positions = np.c_[rng.integers(1, 8, 20), cells + rng.integers(-2, 3, (20, 2))]
    positions[:6] = [[1, 0, 0], [6, 0, 0], [2, 11, 11], [6, 12, 10], [4, -11, 6], [4, -11, 12]]
    positions[6:][abs(positions[6:, None, 1:] - positions[:6, 1:]).max(2).min(1) < 6, 0] = 8
    spikes = rng.random((20, 20)) < 0.08
    spikes[rng.integers(0, 17, 20), range(20)] = True
    activity = signal.lfilter([1], [1, -0.6], spikes, 0)
    footprints = [ndimage.gaussian_filter(render_source(*p), 1.2) for p in positions]
    light = np.tensordot(2e4 * (1 + activity) * rng.uniform(0.5, 1, 20), footprints, 1)
    tifffile.imwrite(
        "series.tif", np.uint16(rng.poisson(light + 5) + 100), photometric="minisblack"
    )
    save_volume("stack.ome.tif", stack, (4, 0.8, 0.8))
    command = ["reconstruct", "series.tif", "all.ome.tif", "--psf=stack.ome.tif", "--field=61x61"]
    run_cli(*command, "--frame-interval=0.05")
    volumes, voxel_size = load_volume("all.ome.tif")
    assert (volumes.shape, voxel_size) == ((20, 9, 61, 61), (4, 0.8, 0.8))

    indices = positions + np.array([0, 30, 30])
    np.savetxt("neurons.csv", indices, "%d", ",", header="z,y,x", comments="")
    run_cli("traces", "all.ome.tif", "neurons.csv", "traces.csv")
    assert Path("traces.csv").read_text().startswith("time,neuron_1,neuron_2,")
    table = np.loadtxt("traces.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table[:, 0], 0.05 * np.arange(20))
    np.testing.assert_allclose(table[:, 1:], extract_traces(volumes, indices), atol=1e-4)
    assert np.corrcoef(table[:, 1:].T, activity.T).diagonal(20).min() > 0.95


def test_a_warm_start_saves_iterations_and_resumes_exactly(stack, frame, tmp_path):
    frames = np.float32([frame, frame + 1e4 * render_source(4, -12, 3), frame])
    tifffile.imwrite(tmp_path / "series.tif", frames, photometric="minisblack")
    paths = (tmp_path / "series.tif", tmp_path / "volumes")
    options = {"psf": stack, "voxel_size": (1, 1, 1), "warm_iterations": 4}
    reconstruct_series(*paths, **options)
    last_path = tmp_path / "volumes" / "series_00002.ome.tif"
    volume = load_volume(last_path)[0]
    cold = [reconstruct_volume(frame, psf=stack, iterations=count) for count in (4, 12)]
    assert volume.max() > 0.9 * cold[1].max() > 1.5 * cold[0].max()
    assert split_beads(volume)[1].max() < 0.02 * volume.max()  # the transient source is gone
    last_path.unlink()
    reconstruct_series(*paths, **options)
    np.testing.assert_array_equal(load_volume(last_path)[0], volume)
    with pytest.raises(ValueError, match="differ in warm_iterations"):
        reconstruct_series(*paths, **options | {"warm_iterations": None})


def test_a_series_resumes_only_with_the_same_stack(run_cli, stack, frame):
    tifffile.imwrite("series.tif", np.uint16([frame, frame]), photometric="minisblack")
    tifffile.imwrite("stack.tif", stack)
    np.save("other.npy", stack[::-1])
    command = ["reconstruct", "series.tif", "volumes", "--iterations=1"]
    with pytest.warns(UserWarning, match="voxels of 1 micrometre"):
        run_cli(*command, "--psf=stack.tif")
    command.append("--voxel-size=1,1,1")
    run_cli(*command, "--psf=stack.tif")
    assert "differ in psf" in run_cli(*command, "--psf=other.npy", expect_failure=True)
    output = run_cli(*command, "--psf=stack.tif", "--pitch=40", expect_failure=True)
    assert "--pitch does not apply with --psf" in output
    command[2] = "stack.tif"
    assert "also the input" in run_cli(
        *command, "--psf=stack.tif", "--overwrite", expect_failure=True
    )

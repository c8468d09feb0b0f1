"""The frames of Fourier microscopes, as views and as volumes."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from microscope_simulation import list_apertures, render_spots
from scipy import ndimage
from support import SHARED_DATA, requires_shared_data

import lfgmm
from lfgmm.lenslets.fourier_lattice import estimate_fourier_lattice
from lfgmm.microscopy import FourierOptics, load_volume, read_volume_metadata, reconstruct_volume

# Voxels of 2 micrometres, a pitch of 80 pixels, and a numerical aperture of 0.1 per lenslet.
OPTICS = FourierOptics(
    magnification=10,
    numerical_aperture=0.3,
    refractive_index=1.33,
    wavelength=0.52,
    lenslet_pitch=800,
    lenslet_focal_length=40_000,
    fourier_focal_length=80_000,
    pixel_size=10,
)
Z = np.arange(-90, 91, 15)
# z in micrometres, y and x in voxels, and photons.
BEADS = [(-45, -15, 9, 2e4), (0, 4, -20, 3e4), (30, 18, 12, 2e4), (60, -9, -8, 1e4)]


def render_beads(apertures, size):
    """Trace the central ray of each lenslet, without the wave-optics model."""
    sines = apertures * 0.1 / 1.33
    slopes = sines / np.sqrt(1 - abs(sines) ** 2) / 2
    light = sum(
        count
        / len(apertures)
        * render_spots(size, 80 * apertures + z * slopes + complex(x, y), 1.1)
        for z, y, x, count in BEADS
    )
    return np.uint16(np.random.default_rng(0).poisson(light + 1) + 100)


def render_plane(apertures, pitch, centre, size):
    """Return copies of a textured disc, `pitch` apart."""
    rng = np.random.default_rng(0)
    points = 0.4 * pitch * np.sqrt(rng.random(150)) * np.exp(2j * np.pi * rng.random(150))
    light = 2e3 * render_spots(size, (pitch * apertures[:, None] + points + centre).ravel(), 1.3)
    return np.uint16(rng.poisson(light + 1) + 100)


@pytest.mark.parametrize(
    ("kind", "radius", "angle", "centre", "grid"),
    [
        ("square", 1, 0, 0, (3, 3)),
        ("square", 2, -2.5, 14 - 9j, (5, 5)),
        ("hexagonal", 1, 1.5, -25 + 30j, (3, 3)),
        ("hexagonal", 2, 29, 6 + 3j, (5, 5)),
        ("hexagonal", 2, -29.5, 0, (5, 5)),
    ],
)
def test_elemental_images_load_as_aligned_views(kind, radius, angle, centre, grid, tmp_path):
    apertures = list_apertures(kind, radius) * np.exp(1j * np.radians(angle))
    frame = render_plane(apertures, 61.3, centre, (350, 380))
    lattice = estimate_fourier_lattice(np.float32(frame))
    assert (lattice.kind, lattice.pitch) == (kind, pytest.approx(61.3, abs=0.05))
    tifffile.imwrite(tmp_path / "frame.tif", frame)
    lf = lfgmm.load(tmp_path / "frame.tif", layout="fourier")
    assert lf.shape == (*grid, 61, 61)
    correlations = np.corrcoef(
        lf[radius, radius].ravel(), lf.reshape(-1, 61 * 61) + 1e-9 * np.arange(61 * 61)
    )[0, 1:]
    is_lit = correlations > 0.97
    assert is_lit.sum() == len(apertures)
    positions = lfgmm.info(tmp_path / "frame.tif", layout="fourier").positions.reshape(-1, 2)
    radii = np.sort(np.hypot(*positions[is_lit].T))
    np.testing.assert_allclose(radii, np.sort(abs(apertures)), atol=1e-6)


def test_hexagonal_views_refocus(tmp_path):
    frame = render_plane(list_apertures("hexagonal", 2), 63, 0, (330, 340))
    tifffile.imwrite(tmp_path / "frame.tif", frame)
    lattice = lfgmm.Lattice(61, (165, 170), kind="hexagonal")
    lf = lfgmm.load(tmp_path / "frame.tif", layout="fourier", lattice=lattice)
    images = [lf[2, 2], lfgmm.refocus(lf, -2), lfgmm.refocus(lf, 0)]
    correlations = np.corrcoef([image[15:-15, 15:-15].ravel() for image in images])[0]
    assert correlations[1] > 0.9 > 0.7 > correlations[2]


def test_a_flat_field_gives_the_lattice_and_removes_offset_and_vignetting(tmp_path):
    y, x = np.mgrid[-105:105, -105:105]
    radii = abs((x + 1j * y)[..., None] - 64 * list_apertures()).min(2)
    shading = (radii < 29) * (1 - 0.4 * (radii / 29) ** 2)
    for name, level in (("flat", 4000), ("frame", 300)):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.uint16(level * shading + 100.5))
    lf = lfgmm.load(tmp_path / "frame.tif", layout="fourier", flat=tmp_path / "flat.tif")
    assert lf.shape == (3, 3, 64, 64)
    np.testing.assert_allclose(65535 * lf[:, :, 14:50, 14:50], 300, rtol=0.02)


@pytest.mark.parametrize("period", [None, 1, 12])
def test_a_frame_without_elemental_images_is_refused(period):
    rng = np.random.default_rng(0)
    frame = ndimage.gaussian_filter(rng.random((240, 240)), 2)
    if period:
        frame = np.tile(rng.random((period, period)), (240 // period,) * 2)
    with pytest.raises(ValueError, match=r"no lattice of elemental images .* 240x240 pixels"):
        estimate_fourier_lattice(frame)


def assert_beads_are_recovered(volume, z):
    """The origin is relative to the first bead, since a frame does not show the optical axis."""
    peaks = np.argwhere(
        (volume == ndimage.maximum_filter(volume, 7)) & (volume > 0.1 * volume.max())
    )
    assert len(peaks) == len(BEADS)
    expected = np.array(BEADS)
    np.testing.assert_allclose(z[peaks[:, 0]], expected[:, 0], atol=0.7 * (z[1] - z[0]))
    offsets = expected[:, 1:3] - expected[0, 1:3]
    np.testing.assert_allclose(peaks[:, 1:] - peaks[0, 1:], offsets, atol=1)
    sums = np.array([volume[:, y - 4 : y + 5, x - 4 : x + 5].sum() for _, y, x in peaks])
    fractions = 65535 * sums / expected[:, 3]
    np.testing.assert_allclose(fractions / fractions.mean(), 1, atol=0.1)
    assert 0.95 < fractions.mean() < 1.2  # the simulated spots lack the model's diffraction rings


@pytest.mark.parametrize(("kind", "radius"), [("square", 1), ("hexagonal", 2)])
def test_the_optics_give_a_volume(kind, radius):
    frame = render_beads(list_apertures(kind, radius), (170 + 120 * radius,) * 2)
    assert_beads_are_recovered(reconstruct_volume(frame, OPTICS, Z), Z)


def test_the_command_chooses_the_depths_and_stores_the_scale(run_cli):
    tifffile.imwrite("frame.tif", render_beads(list_apertures(), (260, 270)))
    OPTICS.save("optics.json")
    run_cli("reconstruct", "frame.tif", "volume.ome.tif", "--optics=optics.json")
    volume, voxel_size = load_volume("volume.ome.tif")
    assert voxel_size[1:] == (2, 2)
    assert_beads_are_recovered(volume, np.array(read_volume_metadata("volume.ome.tif").z))


def test_optics_are_checked_against_the_frame():
    frame = render_beads(list_apertures(), (260, 270))
    with pytest.raises(ValueError, match=r"pitch of 123.1 pixels, but the frame has 8\d"):
        reconstruct_volume(frame, replace(OPTICS, pixel_size=6.5), Z)
    with pytest.raises(ValueError, match="z= reaches 5000 micrometres; the limit"):
        reconstruct_volume(frame, OPTICS, [0, 5000])
    with pytest.raises(ValueError, match=r"fourier_focal_length=80.0, .* lenslets wide"):
        replace(OPTICS, fourier_focal_length=80)


@requires_shared_data
def test_the_real_zebrafish_loads_and_refocuses():
    lf = lfgmm.load(SHARED_DATA / "fourier" / "zebrafish.tif", layout="fourier")
    assert lf.shape == (7, 7, 232, 232)
    sharpness = [np.diff(lfgmm.refocus(lf, d), axis=1).var() for d in (-3, 0, 3)]
    assert sharpness[1] > 1.3 * max(sharpness[::2])

"""Measure the reconstruction of microscope frames, beside pyolaf.

python benchmarks/microscopy.py RAW                        lfgmm alone: about a minute
python benchmarks/microscopy.py RAW --pyolaf PYTHON        and pyolaf, in that Python: two more
python benchmarks/microscopy.py RAW beads --pyolaf PYTHON  one part: vesicle, urchin or beads

RAW holds vesicle/ and sea_urchin/, each with frame.tif, flat.tif and dark.tif (the examples of
napari-lf 0.1.7). Commands are timed from start to end, with an empty cache.
"""

import os
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import psutil
import tifffile
from scipy import ndimage, signal
from timing import Measurement, measure_call, measure_command

import lfgmm
from lfgmm.microscopy import Optics, VolumeReconstructor, load_volume, reconstruct_volume

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from microscope_simulation import render_point, split_frame

VESICLE_OPTICS = Optics(
    magnification=60,
    numerical_aperture=1.2,
    refractive_index=1.35,
    wavelength=0.593,
    lenslet_pitch=100,
    lenslet_focal_length=2500,
)
URCHIN_OPTICS = Optics(
    magnification=20,
    numerical_aperture=0.5,
    refractive_index=1.33,
    wavelength=0.482,
    lenslet_pitch=125,
    lenslet_focal_length=2500,
)
DEPTHS = np.arange(-10, 11)
BEAD_DEPTHS = [7.3, 0, -3, 1, -5.5, -0.4, 4, -1.7, 2.4]


def run_reconstruction(source: Path, optics: Optics, z: str, directory: Path) -> Measurement:
    """Run the command on the frame in `source`, writing `directory`/volume.ome.tif."""
    options = [f"--{name.replace('_', '-')}={value}" for name, value in asdict(optics).items()]
    options += [f"--flat={source}/flat.tif", f"--dark={source}/dark.tif", f"--z={z}"]
    line = f"reconstruct {source}/frame.tif volume.ome.tif {' '.join(options)}"
    return measure_command(line, directory, os.environ | {"LFGMM_CACHE_DIR": str(directory)})


def run_pyolaf(python: Path, *paths: Path) -> float:
    """Run run_pyolaf.py, and return its CPU time."""
    start = sum(psutil.Process().cpu_times()[2:4])
    script = Path(__file__).with_name("run_pyolaf.py")
    subprocess.run([python, script, *paths], check=True, capture_output=True)
    return sum(psutil.Process().cpu_times()[2:4]) - start


def fit_sphere(volume: np.ndarray) -> np.ndarray:
    """Return the centre (z, y, x) in voxels and the radius in micrometres of a shell."""
    ring = volume[3:-3] > 0.5 * np.quantile(volume[3:-3], 0.99, (1, 2), keepdims=True)
    voxel_size = VESICLE_OPTICS.compute_voxel_size(DEPTHS)
    points = (np.argwhere(ring) + np.array([3, 0, 0])) * voxel_size
    for _ in range(3):
        design = np.c_[2 * points, np.ones(len(points))]
        *centre, constant = np.linalg.lstsq(design, np.sum(points**2, 1))[0]
        radius = np.sqrt(constant + np.dot(centre, centre))
        points = points[abs(np.linalg.norm(points - centre, axis=1) - radius) < 3]
    return np.r_[np.divide(centre, voxel_size), radius]


def print_focal_shell(volume: np.ndarray) -> None:
    """Print the shell's brightness at z = 0 relative to nearby slices, and that slice's grid."""
    *centre, radius = fit_sphere(volume)
    offsets = np.moveaxis(np.indices(volume.shape), 0, 3) - centre
    distances = np.linalg.norm(offsets * VESICLE_OPTICS.compute_voxel_size(DEPTHS), axis=3)
    mask = abs(distances - radius) < 1.2
    shell = [volume[index][mask[index]].mean() for index in range(8, 13)]
    phases = volume[10].reshape(-1, 3, volume.shape[2] // 3, 3).mean((0, 2))
    print(
        f"  shell at z = 0: {2 * shell[2] / (shell[1] + shell[3]):.2f} of z = -1 and 1, "
        f"{2 * shell[2] / (shell[0] + shell[4]):.2f} of z = -2 and 2; "
        f"grid {np.ptp(phases) / phases.mean():.1%}"
    )


def compare_volumes(volume: np.ndarray, reference: np.ndarray) -> None:
    """Print the agreement after registration by whole voxels."""
    centred = [values - values.mean() for values in (reference, volume)]
    correlation = signal.correlate(*centred) / np.prod([np.linalg.norm(v) for v in centred])
    shift = np.subtract(np.unravel_index(correlation.argmax(), correlation.shape), volume.shape) + 1
    print(f"  correlation with pyolaf {correlation.max():.2f}, at a shift of {shift} voxels")
    for name, values in (("lfgmm", volume), ("pyolaf", reference)):
        print(f"  {name}: centre (z, y, x) and radius {fit_sphere(values).round(1)}")


def measure_vesicle(source: Path, directory: Path, python: Path | None) -> None:
    """Print the cost of the first and of each further frame, and the agreement with pyolaf."""
    first = run_reconstruction(source, VESICLE_OPTICS, "-10:10:1", directory)
    options = {name: source / f"{name}.tif" for name in ("flat", "dark")}
    options["lattice"] = lfgmm.calibrate_lenslets(options["flat"])
    shape = lfgmm.load(source / "frame.tif", **options).shape
    reconstructor = VolumeReconstructor(shape, VESICLE_OPTICS, DEPTHS)
    reconstructor.reconstruct(lfgmm.load(source / "frame.tif", **options), 1)  # builds the operator
    further = measure_call(
        lambda: reconstructor.reconstruct(lfgmm.load(source / "frame.tif", **options))
    )
    print(f"vesicle: {first.cpu_time:.1f} CPU s, each further frame {further.cpu_time:.2f} CPU s")
    print_focal_shell(load_volume(directory / "volume.ome.tif")[0])
    reference_path = source / "pyolaf_volume.npy"
    if python:
        reference_path = directory / "pyolaf.npy"
        cpu_time = run_pyolaf(python, source / "frame.tif", reference_path, source / "flat.tif")
        ratios = [f"{cpu_time / cost.cpu_time:.0f}" for cost in (first, further)]
        print(f"  pyolaf: {cpu_time:.1f} CPU s, {ratios[0]} and {ratios[1]} times as much")
    if reference_path.exists():
        compare_volumes(load_volume(directory / "volume.ome.tif")[0], np.load(reference_path))


def render_beads(photon_count: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a noisy frame, the beads' positions in voxels, and their photon counts."""
    rng = np.random.default_rng(1)
    offsets = np.array([divmod(index, 3) for index in range(9)]) * 10.0 - 10
    positions = np.c_[BEAD_DEPTHS, offsets + rng.uniform(-1.5, 1.5, (9, 2))]
    photon_counts = photon_count * rng.uniform(0.4, 1, 9)
    frames = [render_point(VESICLE_OPTICS, point, 41, 15, 3)[90:-90, 90:-90] for point in positions]
    frame = np.random.default_rng(0).poisson(np.tensordot(photon_counts, frames, 1) + 0.2)
    voxels = positions / VESICLE_OPTICS.compute_voxel_size(DEPTHS) + (10, 43, 43)
    return np.uint16(frame), voxels, photon_counts


def measure_width(profile: np.ndarray) -> float:
    """Return the full width at half maximum, by linear interpolation."""
    padded = np.pad(profile, 1)
    samples = np.interp(np.arange(0, len(padded) - 1, 0.01), np.arange(len(padded)), padded)
    return 0.01 * np.count_nonzero(samples > profile.max() / 2)


def print_beads(name: str, volume: np.ndarray, voxels: np.ndarray, photons: np.ndarray) -> None:
    """Print each bead's errors and widths in voxels, and its relative brightness."""
    rows = []
    for expected, photon_count in zip(voxels, photons, strict=True):
        start = np.maximum(np.rint(expected).astype(int) - (4, 6, 6), 0)
        window = volume[start[0] :, start[1] :, start[2] :][:9, :13, :13]
        error = abs(
            start + ndimage.center_of_mass(window * (window > 0.2 * window.max())) - expected
        )
        z, y, x = np.unravel_index(window.argmax(), window.shape)
        lateral_width = (measure_width(window[z, y]) + measure_width(window[z, :, x])) / 2
        widths = (lateral_width, measure_width(window[:, y, x]))
        rows.append((error[1:].max(), error[0], *widths, window.sum() / photon_count))
    table = np.array(rows).T
    table[-1] /= table[-1].mean()
    labels = ("lateral error", "axial error", "lateral FWHM", "axial FWHM", "brightness")
    for label, values in zip(labels, table, strict=True):
        print(f"  {name:7}{label:14}", *(f"{value:5.2f}" for value in values))


def measure_beads(directory: Path, python: Path | None, reference_path: Path | None) -> None:
    """Reconstruct beads from an independent simulation."""
    frame, voxels, photons = render_beads(2e4)
    print(f"{'beads, at z':23}", *(f"{depth:5.1f}" for depth in BEAD_DEPTHS))
    volume = reconstruct_volume(split_frame(np.float32(frame), 15), VESICLE_OPTICS, DEPTHS)
    print_beads("lfgmm", volume, voxels, photons)
    reference_path = reference_path or directory / "pyolaf.npy"
    if python and not reference_path.exists():
        tifffile.imwrite(directory / "beads.tif", frame)
        run_pyolaf(python, directory / "beads.tif", reference_path)
    if reference_path.exists():
        print_beads("pyolaf", np.load(reference_path), voxels, photons)


@click.command(help=__doc__)
@click.argument("raw", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("parts", type=click.Choice(["vesicle", "urchin", "beads"]), nargs=-1)
@click.option("--pyolaf", "python", type=Path, help="A Python that has pyolaf 0.2.1.")
@click.option("--pyolaf-beads", type=Path, help="An .npy file that keeps pyolaf's bead volume.")
def main(raw: Path, parts: tuple[str, ...], python: Path | None, pyolaf_beads: Path | None) -> None:
    """Run the selected parts, each with an empty cache."""
    for part in parts or ("vesicle", "urchin", "beads"):
        with tempfile.TemporaryDirectory() as name:
            os.environ["LFGMM_CACHE_DIR"] = name
            if part == "vesicle":
                measure_vesicle(raw / "vesicle", Path(name), python)
            elif part == "beads":
                measure_beads(Path(name), python, pyolaf_beads)
            else:
                cost = run_reconstruction(
                    raw / "sea_urchin", URCHIN_OPTICS, "-200:200:20", Path(name)
                )
                print(
                    f"sea urchin: {cost.wall_time:.1f} s, {cost.cpu_time:.1f} CPU s, "
                    f"{cost.peak_bytes / 1e9:.2f} GB"
                )


if __name__ == "__main__":
    main()

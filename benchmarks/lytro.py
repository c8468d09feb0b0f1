"""Score the Lytro decoder on raw frames that are simulated from light fields.

python benchmarks/lytro.py study/*
python benchmarks/lytro.py study/* --camera illum

The central 5x5 views of each light field span the aperture, and its middle depth is in focus. A
pixel of a decoded view covers two of theirs. The score is the PSNR, in sRGB, of the central 5x5
decoded views. The baseline is given the true lattice and vignetting; the decoder is not.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import raw_simulation as simulation

import lfgmm
from lfgmm.imaging.colour import encode_srgb
from lfgmm.rendering.gamma import decode_gamma
from lfgmm.stereo.sweep import estimate_disparity_range

CROP_SIZE = 224
BORDER = 4  # pixels of the decoded views, which are not scored


def focus_views(lf):
    """Return the centre of 5x5 views, shifted so that the middle depth has about zero disparity."""
    offsets = np.indices((5, 5)).reshape(2, -1).T - 2
    views = lf.reshape(25, *lf.shape[2:])
    shift = round(np.mean(estimate_disparity_range(views.mean(3), offsets)))
    corners = (np.array(lf.shape[2:4]) - CROP_SIZE) // 2 - shift * offsets
    views = [
        np.roll(view, -corner, (0, 1))[:CROP_SIZE, :CROP_SIZE]
        for view, corner in zip(views, corners, strict=True)
    ]
    return np.reshape(views, (5, 5, CROP_SIZE, CROP_SIZE, 3))


def simulate_capture(views, camera, path):
    """Write a capture of sRGB `views` to `path`. Return the true views and the baseline's."""
    length = int(views.shape[2] / 2 * simulation.ROW_SPACING * camera.lattice.pitch) // 4 * 4
    lattice = replace(camera.lattice, origin=(length / 2 + 1.3, length / 2 - 2.1))
    camera = replace(camera, size=(length, length), lattice=lattice)
    view_spacing = 8 / 9 / (len(views) - 1)
    scene = simulation.create_scene(
        decode_gamma(views, "srgb"), view_spacing, 2 / simulation.ROW_SPACING
    )
    counts = camera.capture(scene)
    path.write_bytes(camera.create_file(counts))
    shape = (5, 5, *lfgmm.info(path).size, 3)
    truth = simulation.render_true_views(camera, scene, shape)
    baseline = simulation.decode_bilinearly(camera, counts, shape)
    return encode_srgb(truth.clip(0, 1)), encode_srgb(baseline.clip(0, 1))


def score_views(views, truth):
    """Return the PSNR without the border."""
    inner = np.s_[:, :, BORDER:-BORDER, BORDER:-BORDER]
    return lfgmm.metrics.psnr(views[inner], truth[inner])


@click.command(help=__doc__)
@click.argument("paths", type=Path, nargs=-1, required=True)
@click.option("--camera", "model", type=click.Choice(["f01", "illum"]), default="f01")
@click.option("--full-well", default=4000.0, help="Electrons at the white level.")
@click.option("--srgb-filters", is_flag=True, help="Simulate a sensor that needs no colour matrix.")
def main(paths: list[Path], model: str, full_well: float, srgb_filters: bool) -> None:
    """Print the baseline's PSNR, the decoder's, and their difference."""
    create_camera = simulation.Camera if model == "f01" else simulation.Camera.create_illum
    camera = create_camera(full_well=full_well)
    if srgb_filters:
        camera = replace(camera, colour_matrix=np.eye(3).ravel().tolist())
    rows = []
    for path in (path for path in paths if path.suffix != ".json"):
        with tempfile.TemporaryDirectory() as directory:
            capture = Path(directory, "capture.lfr")
            views = focus_views(lfgmm.orient(lfgmm.load(path, 5)))
            truth, baseline = simulate_capture(views, camera, capture)
            scores = [score_views(lf, truth) for lf in (baseline, lfgmm.load(capture, 5))]
        rows.append([*scores, scores[1] - scores[0]])
        click.echo(f"{path.stem:<12}" + "".join(f"{value:8.2f}" for value in rows[-1]))
    click.echo(f"{'mean':<12}" + "".join(f"{value:8.2f}" for value in np.mean(rows, 0)))


if __name__ == "__main__":
    main()

"""Light fields from one photo: speed, the worth of the estimated depth, and the DNB ablation.

python benchmarks/one_photo.py speed
python benchmarks/one_photo.py estimated SCENE...
python benchmarks/one_photo.py dnb SCENE...
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import skimage
from timing import measure_best_time

import lfgmm
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.dnb.colourization import refine_reference_disparity
from lfgmm.dnb.layers import ATOM_COUNT, SWEEP_COUNT, encode_layer, encode_layers
from lfgmm.dnb.pipeline import learn_model
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import downsample_mean, resize_image
from lfgmm.rendering.single_image import dilate_outlines
from lfgmm.stereo.projection import project_disparity

MAX_SECONDS = 4
VIEW_OFFSETS = np.array([(-2, -2), (-1, 2), (0, -1), (2, 1)])  # that the ablation renders
scenes_argument = click.argument("paths", nargs=-1, required=True, type=Path)


@click.group(help=__doc__)
def main() -> None:
    """Run one benchmark."""


def load_central_crop(path: Path, max_size: int):
    """Return 5x5 views, and their stored disparity or else the measured one."""
    lf = lfgmm.orient(lfgmm.load(path, views=5))
    sizes = [(length, min(max_size, length // 16 * 16)) for length in lf.shape[2:4]]
    box = [slice((length - size) // 2, (length + size) // 2) for length, size in sizes]
    lf = lf[:, :, *box]
    stored = lfgmm.info(path, views=1).disparity
    return lf, lfgmm.estimate_disparity(lf) if stored is None else stored[*box]


def compute_mean_psnr(views, expected) -> float:
    """Return the mean PSNR of a list of views."""
    return lfgmm.metrics.psnr(np.clip(views, 0, 1)[None], expected[None])


def print_table(paths, rows) -> None:
    """Print one row of scores for each method, with their mean."""
    print(" | ".join(["", *(path.name for path in paths), "mean"]))
    for name, scores in rows.items():
        print(" | ".join([name, *(f"{score:.2f}" for score in [*scores, np.mean(scores)])]))


@main.command("speed")
def measure_speed() -> None:
    """Time 512x512 to 5x5 with the default model, after a first call has loaded it."""
    seconds = measure_best_time(lambda: lfgmm.from_image(skimage.data.astronaut()), 3)
    print(f"512x512 to 5x5: {seconds:.2f} s; the limit is {MAX_SECONDS} s")


@main.command("estimated")
@scenes_argument
def score_estimated_depth(paths) -> None:
    """Score a photo alone. It has no baseline or plane of focus, so scale and offset are fitted."""
    new_view_mask = compute_view_offsets((5, 5)).any(-1)
    rows = defaultdict(list)
    for path in paths:
        lf, disparity = load_central_crop(path, 256)
        maps = {"one plane": np.full_like(disparity, disparity.mean())}
        for name, model in (("cnn", "cnn"), ("default", None)):
            estimate = lfgmm.from_image(lf[2, 2], (1, 3), model=model, return_disparity=True)[1]
            line = np.polyfit(estimate[0, 1].ravel(), disparity.ravel(), 1)
            maps[name] = np.polyval(line, estimate[0, 1])
        for name, values in maps.items():
            views = lfgmm.from_image(lf[2, 2], disparity=values)[new_view_mask]
            rows[name].append(compute_mean_psnr(views, lf[new_view_mask]))
    print_table(paths, rows)


def propagate_depth(image, disparity, view_offset):
    """Warp the image, and fill the holes smoothly."""
    coordinates, _, visibility_mask = project_disparity(disparity, view_offset)
    return fill_smoothly(sample_image(image, *coordinates), visibility_mask)


@main.command("dnb")
@scenes_argument
def score_dnb_ablation(paths) -> None:
    """Score the DNB pipeline and its parts, and count the atoms of its Figure 3."""
    rows = defaultdict(list)
    for path in paths:
        lf, exact = load_central_crop(path, 192)
        image = lf[2, 2]
        expected = lf[*(VIEW_OFFSETS + 2).T]
        model = learn_model(image, exact, Levels(0, 1), 2, 1.0, np.random.default_rng(0))
        coarse = resize_image(resize_image(exact, np.floor_divide(exact.shape, 16)), exact.shape)
        for depth, disparity in (("given", exact), ("coarse", coarse)):
            renderer = model.create_renderer(image, disparity)
            unrefined = encode_layers(model.dictionaries, image, disparity)
            unrefined[0] = replace(unrefined[0], disparity=dilate_outlines(disparity, 2))
            undilated = refine_reference_disparity(disparity, 2, image, model.dictionaries[0])
            averaged_layers = renderer.layers[:1]
            for layer in renderer.layers[1:]:
                mean = downsample_mean(averaged_layers[-1].image)
                averaged_layers.append(encode_layer(layer.dictionary, mean, layer.disparity))
            renderers = {
                "DNB": renderer,
                "one layer": replace(renderer, layers=renderer.layers[:1]),
                "one level": replace(renderer, temperature=0.01),
                "averaging for Equation 7": replace(renderer, layers=averaged_layers),
            }
            undilated_layers = [
                replace(renderer.layers[0], disparity=undilated),
                *renderer.layers[1:],
            ]
            renderers["no colourization"] = replace(renderer, layers=unrefined)
            renderers["no dilation"] = replace(renderer, layers=undilated_layers)
            results = {"propagation": [propagate_depth(image, disparity, o) for o in VIEW_OFFSETS]}
            for name, variant in renderers.items():
                results[name] = [variant.render_layers(offset)[0].image for offset in VIEW_OFFSETS]
            results["default"] = lfgmm.from_image(image, disparity=disparity)[*(VIEW_OFFSETS + 2).T]
            for name, views in results.items():
                rows[f"{depth}: {name}"].append(compute_mean_psnr(views, expected))
        inputs = {"downsampled": downsample_mean(image), "pooled": renderer.layers[1].image}
        for name, values in inputs.items():
            dictionary = lfgmm.dnb.learn_dictionary(
                values, size=4, atoms=ATOM_COUNT, sweeps=SWEEP_COUNT
            )
            rows[f"atoms that 2% use: {name}"].append((dictionary.usage > 0.02).sum())
    print_table(paths, rows)


if __name__ == "__main__":
    main()

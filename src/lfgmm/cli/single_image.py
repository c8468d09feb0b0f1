"""The commands that take a single image: `from-image` and `depth`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.options import PATH, format_examples

depth_option = click.option(
    "--depth", type=PATH, help="A map that is greater for farther; 0 is a hole."
)
model_option = click.option(
    "--model",
    help="cnn, a Hugging Face depth model's name or directory, or our .h5 file. "
    "[default: the file's own map, else DINOv2 with the extra 'depth', else cnn]",
)
model_output_option = click.option(
    "--model-output",
    type=click.Choice(["depth", "inverse_depth"]),
    help="What the Hugging Face model predicts. [default: from its configuration]",
)
device_option = click.option(
    "--device", default="cpu", help="Where the model runs: cpu, cuda or cuda:N. [default: cpu]"
)


def print_extra_hint(source: Path) -> None:
    """If the default model is the CNN only because the extra is missing, say how to install it."""
    from lfgmm.io.photos import read_embedded_inverse_depth
    from lfgmm.networks.depth_models import MODEL_VARIABLE, is_depth_extra_installed

    has_model = os.environ.get(MODEL_VARIABLE) or is_depth_extra_installed()
    if not has_model and read_embedded_inverse_depth(source) is None:
        click.echo(
            "Using the built-in depth network, which is trained only on rooms; for a better one, "
            "run in the lfgmm directory: uv pip install '.[depth]'",
            err=True,
        )


@click.command(
    epilog=format_examples(
        "from-image photo.jpg out.gif",
        "from-image photo.jpg out.gif --model depth-anything/Depth-Anything-V2-Small-hf",
        "from-image photo.jpg views/ --depth depth.png --to 9x9",
    )
)
@options.new_grid
@depth_option
@click.option("--disparity", type=PATH, help="A map in the photo's pixels per view step.")
@model_option
@model_output_option
@device_option
@click.option(
    "--parallax",
    type=click.FloatRange(0),
    default=1.0,
    help="Multiplies the disparity. [default: 1]",
)
@click.option(
    "--focus",
    type=options.parse_focus,
    metavar="0..1|Y,X",
    help="The plane of zero disparity: from far to near, or a pixel.",
)
@click.option(
    "--psf",
    type=click.FloatRange(0),
    default=0.0,
    help="Blur the views by a Gaussian of this standard deviation.",
)
@options.add_method_option("dnb")
@options.workers
@options.add_batch_arguments(".gif")
def from_image(
    source: Path, target: Path, new_grid: tuple[int, int], overwrite: bool, **arguments: Any
) -> None:
    """Make a light field from one photo."""
    from lfgmm.cli.files import check_output, read_map, write_result
    from lfgmm.io.photos import convert_decoded_image, read_embedded_inverse_depth, read_photo
    from lfgmm.io.registry import get_output_format
    from lfgmm.rendering.focus import check_focus
    from lfgmm.rendering.reduction import reduce_image, rescale_focus
    from lfgmm.visualization.encoding import MAX_FRAME_SIZE

    decoded = read_photo(source)
    image = convert_decoded_image(decoded)
    check_output(target, (*new_grid, *image.shape), decoded, overwrite)
    for name in ("depth", "disparity"):
        if arguments[name] is not None:
            arguments[name] = read_map(arguments[name])
    if all(arguments[name] is None for name in ("depth", "disparity", "model")):
        if (inverse_depth := read_embedded_inverse_depth(source)) is not None:
            arguments |= {"depth": 1 / inverse_depth, "device": "cpu"}
        elif arguments["method"] != "dnb":
            print_extra_hint(source)
    if get_output_format(target).is_animation:  # its frames would be reduced afterwards anyway
        size = image.shape[:2]
        focus = check_focus(arguments["focus"], size)
        image, scale = reduce_image(image, MAX_FRAME_SIZE)
        arguments["focus"] = rescale_focus(focus, size, image.shape[:2])
        arguments["psf"] *= scale
        if arguments["disparity"] is not None:
            arguments["disparity"] = arguments["disparity"] * scale
    write_result(target, lfgmm.from_image(image, new_grid, **arguments), decoded, overwrite)


@click.command(epilog=format_examples("depth photo.jpg depth.pfm"))
@model_option
@model_output_option
@device_option
@options.add_batch_arguments(".pfm")
def depth(source: Path, target: Path, overwrite: bool, **arguments: Any) -> None:
    """Estimate a photo's relative depth, as numbers (.pfm, .npy, .tif) or in colour (.png)."""
    from lfgmm.cli.files import check_map_output, write_map

    check_map_output(target, (1, 1), overwrite)
    if arguments["model"] is None:
        print_extra_hint(source)
    write_map(target, lfgmm.dnb.estimate_depth(source, **arguments), overwrite)

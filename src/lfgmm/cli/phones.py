"""The commands for what a phone captures: `from-burst` and `portrait`."""

from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import new_views, options, single_image
from lfgmm.cli.options import format_examples

reference_option = click.option(
    "--reference",
    type=click.IntRange(0),
    metavar="INDEX",
    help="The frame of a burst to see the scene from. [default: a sharp, central one]",
)


@click.command(
    epilog=format_examples("from-burst clip.mov clip.h5", "from-burst photos/ wiggle.gif --to 1x5")
)
@options.new_grid
@reference_option
@click.option(
    "--focus",
    type=options.parse_focus,
    metavar="0..1|Y,X",
    help="The plane of zero disparity: from far to near, or a pixel. [default: the subject]",
)
@click.option(
    "--max-size",
    type=click.IntRange(1),
    metavar="PIXELS",
    help="Reduce the views to this longer side.",
)
@options.add_batch_arguments(".h5")
def from_burst(
    source: Path, target: Path, new_grid: tuple[int, int], overwrite: bool, **arguments: Any
) -> None:
    """Make a light field from a handheld video, or a directory of photos, of a static scene."""
    from lfgmm.cli.files import check_output, write_result
    from lfgmm.io.registry import get_output_format
    from lfgmm.rendering.burst_input import FrameReader, read_first_frame
    from lfgmm.visualization.encoding import MAX_FRAME_SIZE

    if get_output_format(target).is_animation:  # its frames would be reduced afterwards anyway
        arguments["max_size"] = arguments["max_size"] or MAX_FRAME_SIZE
    like = read_first_frame(source)
    _, shape = FrameReader([like.pixels], arguments["max_size"]).read_shapes()
    check_output(target, (*new_grid, *shape), like, overwrite)
    write_result(target, lfgmm.from_burst(source, new_grid, **arguments), like, overwrite)


@click.command(
    epilog=format_examples(
        "portrait photo.jpg portrait.jpg",
        "portrait clip.mov portrait.jpg --at 500,900 --aperture 2",
    )
)
@click.option(
    "--at",
    type=options.parse_point,
    metavar="Y,X",
    help="A pixel of the subject. [default: the main subject]",
)
@click.option(
    "--aperture", type=float, default=1.0, help="Multiplies the blur, up to 8. [default: 1]"
)
@new_views.right_option
@single_image.depth_option
@single_image.model_option
@single_image.model_output_option
@single_image.device_option
@reference_option
@options.add_batch_arguments(".jpg")
def portrait(
    source: Path, target: Path, right: Path | None, overwrite: bool, **arguments: Any
) -> None:
    """Blur the background of a photo, a stereo pair, a video or a directory of photos."""
    from lfgmm.cli.files import check_output, read_map, write_result
    from lfgmm.io.errors import resolve_existing_path
    from lfgmm.io.photos import read_photo
    from lfgmm.io.registry import VIDEO, detect_input_format
    from lfgmm.rendering.burst_input import read_first_frame

    is_burst = source.is_dir() or detect_input_format(resolve_existing_path(source)) is VIDEO
    like = read_first_frame(source) if is_burst else read_photo(source)
    check_output(target, (1, 1, *like.pixels.shape), like, overwrite)
    if arguments["depth"] is not None:
        arguments["depth"] = read_map(arguments["depth"])
    elif not (is_burst or right or arguments["model"]):
        single_image.print_extra_hint(source)
    result = lfgmm.blur_background(source if right is None else (source, right), **arguments)
    write_result(target, result, like, overwrite)

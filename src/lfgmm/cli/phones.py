"""The commands for what a phone captures: `from-burst` and `portrait`."""

from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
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
@options.workers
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

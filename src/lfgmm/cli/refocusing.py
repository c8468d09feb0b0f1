"""The commands `refocus` and `all-in-focus`, and the options that describe a lens."""

from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.cluster import connect_cluster
from lfgmm.cli.options import format_examples

MAX_PLANE_COUNT = 1000


def parse_planes(text: str) -> float | list[float]:
    """Parse a disparity, or ``FROM:TO:COUNT``."""
    if text.count(":") != 2:
        return float(text)
    first, last, count = text.split(":")
    if not 2 <= int(count) <= MAX_PLANE_COUNT:
        raise ValueError(f"COUNT must be from 2 to {MAX_PLANE_COUNT}, got {count}")
    spacing = (float(last) - float(first)) / (int(count) - 1)
    return [float(first) + index * spacing for index in range(int(count))]


scale_option = click.option(
    "--scale", type=click.IntRange(1, 16), default=1, help="Enlarge, with super-resolved detail."
)
focus_option = click.option(
    "--focus",
    type=options.parse_focus,
    metavar="Y,X|0..1",
    help="What stays still: a pixel, or a depth from far to near.",
)


@click.command(
    epilog=format_examples(
        "refocus capture/ photo.png",
        "refocus capture/ photo.png --at 120,200 --aperture 3 --shape disc",
        "refocus capture/ stack.tif --disparity -1:1:21",
    )
)
@click.option(
    "--disparity",
    type=parse_planes,
    metavar="D|FROM:TO:COUNT",
    help="The focal plane, or a stack. [default: the main subject]",
)
@click.option("--at", type=options.parse_point, metavar="Y,X", help="Focus on this pixel instead.")
@click.option(
    "--aperture",
    type=float,
    default=1.0,
    help="0 is a pinhole, 1 the width of the grid; more is rendered from disparity. [default: 1]",
)
@click.option("--shape", type=click.Choice(["square", "disc", "gaussian"]), default="square")
@click.option(
    "--smooth/--no-smooth",
    default=None,
    help="Fill the aperture with new views. [default: if sparse]",
)
@scale_option
@options.workers
@options.scheduler
@options.add_load_options
@options.add_batch_arguments(".png")
def refocus(
    source: Path,
    target: Path,
    load_options: dict[str, Any],
    overwrite: bool,
    scheduler: str | None,
    workers: int | None,
    **arguments: Any,
) -> None:
    """Render a photograph with a chosen focus. A stack is written as one row of views."""
    from lfgmm.cli.files import check_output, open_input_with_gamma, write_result
    from lfgmm.rendering.gamma import resolve_gamma

    with (
        open_input_with_gamma(source, load_options) as record,
        connect_cluster(scheduler, workers) as execution_options,
    ):
        shape = _get_image_shape(record.pixels.shape, arguments["scale"])
        if isinstance(arguments["disparity"], list):
            shape = (1, len(arguments["disparity"]), *shape)
        check_output(target, shape, record, overwrite)
        images = lfgmm.refocus(
            record.get_light_field(),
            gamma=resolve_gamma(record.gamma, record.pixels),
            **arguments,
            **execution_options,
        )
    write_result(target, images.reshape(shape), record, overwrite)


@click.command(epilog=format_examples("all-in-focus capture/ photo.png --scale 2"))
@scale_option
@options.workers
@options.add_load_options
@options.add_batch_arguments(".png")
def all_in_focus(
    source: Path, target: Path, load_options: dict[str, Any], overwrite: bool, **arguments: Any
) -> None:
    """Render a photograph that is sharp everywhere, with little noise."""
    from lfgmm.cli.files import check_output, open_input, write_result

    with open_input(source, load_options) as record:
        shape = _get_image_shape(record.pixels.shape, arguments["scale"])
        check_output(target, shape, record, overwrite)
        image = lfgmm.all_in_focus(record.get_light_field(), **arguments)
    write_result(target, image, record, overwrite)


def _get_image_shape(shape: tuple[int, ...], scale: int) -> tuple[int, ...]:
    return (shape[2] * scale, shape[3] * scale, *shape[4:])

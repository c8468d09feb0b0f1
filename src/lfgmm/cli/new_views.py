"""The commands that make new views from existing ones."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.options import PATH, format_examples
from lfgmm.cli.refocusing import focus_option

right_option = click.option(
    "--right", type=PATH, help="The right view, if SOURCES is only the left one."
)


@click.command(epilog=format_examples("interpolate-views corners/ dense/ --to 7x7"))
@options.new_grid
@options.sigma
@options.add_method_option()
@options.workers
@options.add_load_options
@options.add_batch_arguments()
def interpolate_views(
    source: Path,
    target: Path,
    new_grid: tuple[int, int],
    load_options: dict[str, Any],
    overwrite: bool,
    **arguments: Any,
) -> None:
    """Synthesise a denser grid of views."""
    from lfgmm.cli.files import run_in_memory_task

    run_in_memory_task(
        partial(lfgmm.interpolate_views, grid=new_grid, **arguments),
        source,
        target,
        load_options,
        overwrite,
        new_grid,
    )


@click.command(
    epilog=format_examples(
        "from-stereo left.png views/ --right right.png",
        "from-stereo holiday.mpo wiggle.gif --focus 200,150",
    )
)
@right_option
@focus_option
@options.new_grid
@options.sigma
@options.add_method_option()
@options.workers
@options.add_load_options
@options.add_batch_arguments("")
def from_stereo(
    source: Path,
    target: Path,
    right: Path | None,
    new_grid: tuple[int, int],
    load_options: dict[str, Any],
    overwrite: bool,
    **arguments: Any,
) -> None:
    """Synthesise a light field from a pair: two files, an MPO, or one image with both views."""
    from lfgmm.cli.files import check_output, read_stereo_pair, write_result

    left_view, right_view, like = read_stereo_pair(source, right, load_options)
    check_output(target, (*new_grid, *left_view.shape), like, overwrite)
    write_result(
        target, lfgmm.from_stereo(left_view, right_view, new_grid, **arguments), like, overwrite
    )


@click.command(epilog=format_examples("stereo-disparity left.png disparity.pfm --right right.png"))
@right_option
@options.add_load_options
@options.add_batch_arguments(".pfm")
def stereo_disparity(
    source: Path, target: Path, right: Path | None, load_options: dict[str, Any], overwrite: bool
) -> None:
    """Match a stereo pair, as numbers (.pfm, .npy, .tif) or in colour (.png)."""
    from lfgmm.cli.files import check_map_output, read_stereo_pair, write_map

    left_view, right_view, _ = read_stereo_pair(source, right, load_options)
    check_map_output(target, left_view.shape[:2], overwrite)
    write_map(target, lfgmm.stereo_disparity(left_view, right_view), overwrite)


@click.command(epilog=format_examples("equalize viewpoints_7px/ even/"))
@options.add_load_options
@options.add_batch_arguments()
def equalize(source: Path, target: Path, **arguments: Any) -> None:
    """Give all views the brightness and colour of the reference view."""
    from lfgmm.cli.files import run_in_memory_task

    run_in_memory_task(lfgmm.equalize_views, source, target, **arguments)

"""The commands that restore a light field."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.cluster import connect_cluster
from lfgmm.cli.options import PATH, Command, add_restoration_options, format_examples

if TYPE_CHECKING:  # importing NumPy would delay --help
    from lfgmm.core.types import Sliceable


def run_restoration(
    task: Command,
    source: Path,
    target: Path,
    scheduler: str | None,
    workers: int | None,
    sigma: float | None,
    method: str,
    **stream_options: Any,
) -> None:
    """Stream `source` through `task` into `target`, locally or on a Dask cluster."""
    from lfgmm.cli.files import run_streaming_task

    with connect_cluster(scheduler, workers) as execution:
        run_streaming_task(
            partial(task, sigma=sigma, method=method, **execution), source, target, **stream_options
        )


@click.command(
    epilog=format_examples(
        "inpaint capture/ filled/ --mask dust.png", "inpaint capture/ filled/ --dead 0,0 --dead 4,4"
    )
)
@click.option(
    "--mask", type=PATH, help="White where pixels are missing: an image or a light field."
)
@click.option(
    "--dead",
    type=options.parse_point,
    multiple=True,
    metavar="ROW,COLUMN",
    help="A missing view, from 0.",
)
@add_restoration_options
def inpaint(
    source: Path, target: Path, mask: Path | None, dead: list[tuple[float, float]], **arguments: Any
) -> None:
    """Fill in missing pixels and views. NaN counts as missing."""
    from lfgmm.cli.masks import build_missing_mask

    def run_task(lf: "Sliceable", **keywords: Any) -> None:
        lfgmm.inpaint(lf, build_missing_mask(lf, mask, dead), **keywords)

    run_restoration(run_task, source, target, **arguments)


@click.command(epilog=format_examples("deblur blurred/ sharp/ --psf psf.tif"))
@click.option(
    "--psf", type=PATH, required=True, help="The point-spread function: an image, or .npy."
)
@add_restoration_options
def deblur(source: Path, target: Path, psf: Path, **arguments: Any) -> None:
    """Deconvolve the views with a known point-spread function."""
    from lfgmm.cli.files import read_map

    def run_task(lf: "Sliceable", **keywords: Any) -> None:
        kernel = read_map(psf)
        if kernel.ndim == 3 and (kernel.shape[2:] != lf.shape[4:] or not kernel.any((0, 1)).all()):
            kernel = kernel.mean(2)  # a colour image of one kernel
        lfgmm.restore(lf, lfgmm.operators.Blur(lf.shape, kernel), **keywords)

    run_restoration(run_task, source, target, **arguments)

"""The super-resolution command."""

from functools import partial
from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli.options import add_restoration_options, format_examples
from lfgmm.cli.restoration import run_restoration


@click.command(
    epilog=format_examples(
        "super-resolve capture/ large/", "super-resolve small.h5 large.h5 --factor 4 --blur bicubic"
    )
)
@click.option(
    "--factor", type=click.IntRange(1, 16), default=2, help="The upsampling factor. [default: 2]"
)
@click.option("--blur", help="box, bicubic, gaussian, or a file with the kernel. [default: box]")
@click.option(
    "--device", default="cpu", help="Where the network runs: cpu, cuda or cuda:N. [default: cpu]"
)
@add_restoration_options
def super_resolve(
    source: Path, target: Path, factor: int, blur: str | None, device: str, **arguments: Any
) -> None:
    """Upsample the views, and remove their noise."""
    from lfgmm.cli.files import read_map

    kernel = read_map(Path(blur)) if blur and Path(blur).suffix else blur
    run_restoration(
        partial(lfgmm.super_resolve, factor=factor, blur=kernel, device=device),
        source,
        target,
        factor=factor,
        **arguments,
    )

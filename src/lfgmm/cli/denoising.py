"""The commands `denoise` and `orient`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.options import add_restoration_options, format_examples
from lfgmm.cli.restoration import run_restoration


@click.command(
    epilog=format_examples(
        "denoise capture/ clean/",
        "denoise capture/ clean.h5 --views 5x5 --sigma 20/255",
        "denoise study/*.h5 cleaned/",
    )
)
@add_restoration_options
def denoise(source: Path, target: Path, **arguments: Any) -> None:
    """Remove noise. Without --sigma, its level is estimated."""
    run_restoration(lfgmm.denoise, source, target, **arguments)


@click.command(epilog=format_examples("orient capture/ ordered/"))
@options.invert
@options.add_load_options
@options.add_batch_arguments()
def orient(
    source: Path, target: Path, load_options: dict[str, Any], overwrite: bool, invert: bool
) -> None:
    """Put the views into the reference order, under new names."""
    import numpy as np

    from lfgmm.analysis import SceneAnalysis
    from lfgmm.api.save import write_light_field
    from lfgmm.cli.files import open_source

    with open_source(source, target, load_options, overwrite) as record:
        order = SceneAnalysis(record.get_light_field(), invert=invert).order
        if any(order):
            pixels, weights = (
                a if a is None else order.apply(np.asarray(a))
                for a in (record.pixels, record.weights)
            )
            record = replace(
                record, pixels=pixels, weights=weights, names=None, positions=None, disparity=None
            )
        write_light_field(target, record, overwrite)

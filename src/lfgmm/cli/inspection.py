"""The commands that describe, convert and compare light fields."""

from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.batch import expand_capture_directories
from lfgmm.cli.errors import USER_ERRORS, format_error
from lfgmm.cli.options import PATH, format_examples


@click.command(epilog=format_examples("info capture/", "info study/* --measure"))
@click.argument("sources", type=PATH, nargs=-1, required=True)
@click.option("--measure", is_flag=True, help="Also measure noise, view order and dim views.")
@options.add_load_options
def info(sources: list[Path], measure: bool, load_options: dict[str, Any]) -> None:
    """Describe a file or directory, and how its grid was detected."""
    failures = []
    for source in expand_capture_directories(sources):
        try:
            lines = _describe_source(source, load_options)
            if measure:
                lines |= _measure_source(source, load_options)
        except USER_ERRORS as error:
            failures.append(format_error(error, click.get_current_context().command))
            continue
        click.echo(source)
        for label, text in lines.items():
            click.echo(f"  {label:<9}{text}")
    if failures:
        raise click.ClickException("\n".join(failures))


def _describe_source(source: Path, load_options: dict[str, Any]) -> dict[str, str]:
    from lfgmm.io.writing import OPTIONAL_FIELDS

    description = lfgmm.info(source, **load_options)
    field_names = [name for name in OPTIONAL_FIELDS if getattr(description, name) is not None]
    dtype_name = description.dtype.name
    lines = {
        "views": "{}x{} of {}x{} pixels (height x width)".format(
            *description.grid, *description.size
        ),
        "pixels": f"{description.channels} x {description.bit_depth} bits ({dtype_name})",
        "format": description.clue,
        "with": ", ".join(field_names) or "nothing else",
    }
    if description.camera:
        lines["camera"] = ", ".join(f"{name} {text}" for name, text in description.camera.items())
    if description.variables:
        variables = (f"{name} {shape}" for name, shape in description.variables.items())
        lines["other"] = f"{', '.join(variables)}; select one with --variable"
    return lines


def _measure_source(source: Path, load_options: dict[str, Any]) -> dict[str, str]:
    from lfgmm.analysis import SceneAnalysis
    from lfgmm.cli.files import open_input
    from lfgmm.execution.executor import TileExecutor
    from lfgmm.noise.estimation import resolve_noise

    with open_input(source, load_options) as record:
        lf = record.get_light_field()
        statistics = SceneAnalysis(lf)
        noise = resolve_noise(lf, None, statistics, TileExecutor())
        order = statistics.order._asdict()
        invalid_view_count = (~statistics.valid_view_mask).sum()
    changes = " and ".join(name for name, is_needed in order.items() if is_needed)
    return {
        "noise": f"{255 * float(noise):.2f}/255: {noise}",
        "order": f"to be {changes} by 'lfgmm orient'" if changes else "the axes agree",
        "dim": f"{invalid_view_count} views",
    }


@click.command(
    epilog=format_examples(
        "convert capture/ capture.h5",
        "convert raw.tif views/ --flat flat.tif",
        "convert capture.h5 eslf.png --as lenslet",
    )
)
@click.option(
    "--as", "new_layout", type=options.OUTPUT_LAYOUT, help="The layout of an image output."
)
@options.bit_depth
@options.add_load_options
@options.add_batch_arguments()
def convert(
    source: Path,
    target: Path,
    new_layout: str | None,
    bit_depth: int | None,
    load_options: dict[str, Any],
    overwrite: bool,
) -> None:
    """Write a light field in the format of TARGET's suffix."""
    from lfgmm.api.save import convert_and_write
    from lfgmm.cli.files import open_input
    from lfgmm.io.atomic_write import check_output_path

    check_output_path(target, overwrite)
    with open_input(source, load_options) as record:
        convert_and_write(target, record, overwrite, new_layout, bit_depth)


@click.command(
    epilog=format_examples(
        "compare result/ truth/ --luma", "compare estimate.pfm gt_disp_lowres.pfm --skip 15"
    )
)
@click.argument("result", type=PATH)
@click.argument("truth", type=PATH)
@click.option("--luma", is_flag=True, help="Compare BT.601 luma only.")
@click.option(
    "--skip", type=click.IntRange(0), default=0, help="The border of a disparity map to exclude."
)
@options.add_load_options
def compare(result: Path, truth: Path, luma: bool, skip: int, load_options: dict[str, Any]) -> None:
    """Print PSNR and SSIM, or for two maps of floats BadPix and MSE."""
    from lfgmm.cli.files import open_input, split_load_options

    result_options, truth_options = split_load_options([result, truth], load_options)
    with open_input(result, result_options) as record, open_input(truth, truth_options) as other:
        estimate = record.read_float_pixels()
        reference = other.read_float_pixels()
        is_map = record.is_image and estimate.ndim == 4 and record.pixels.dtype.kind == "f"
    if luma and is_map:
        raise click.UsageError("--luma applies to images and light fields, but RESULT is a map")
    if skip and not is_map:
        raise click.UsageError("--skip applies to disparity maps, but RESULT is not one")
    metrics = lfgmm.metrics
    if is_map:
        maps = (estimate[0, 0], reference[0, 0] if other.is_image else reference)
        click.echo(f"BadPix(0.07) {metrics.badpix(*maps, border=skip):.2f}%")
        click.echo(f"MSE x 100    {100 * metrics.mse(*maps, border=skip):.3f}")
    else:
        click.echo(f"PSNR {metrics.psnr(estimate, reference, luma=luma):.2f} dB")
        click.echo(f"SSIM {metrics.ssim(estimate, reference, luma=luma):.4f}")

"""The commands for raw lenslet frames: `calibrate` and `reconstruct`."""

import math
from pathlib import Path
from typing import Any

import click

import lfgmm
from lfgmm.cli import options
from lfgmm.cli.options import PATH, Command, format_examples

OPTICS_HELP = {
    "magnification": "From the specimen to the lenslet array.",
    "numerical-aperture": "Of the objective.",
    "refractive-index": "Of the medium around the specimen.",
    "wavelength": "Of the emitted light, in micrometres.",
    "lenslet-pitch": "In micrometres.",
    "lenslet-focal-length": "In micrometres.",
}
DEFAULT_SLICE_COUNT = 21
MAX_PARSED_SLICE_COUNT = 100_000  # bounds the list; the library states the real limit


def parse_depths(text: str) -> list[float]:
    """Parse ``FIRST:LAST:STEP``, with both ends included and a default step of 1."""
    try:
        first, last, step = map(float, (f"{text}:1" if text.count(":") == 1 else text).split(":"))
        count = math.floor((last - first) / step + 1e-6) + 1
    except (ValueError, ArithmeticError):
        count = 0
    if not 1 <= count <= MAX_PARSED_SLICE_COUNT:
        raise ValueError(f"expected FIRST:LAST:STEP such as -10:10:1, got '{text}'")
    return [first + index * step for index in range(count)]


def add_optics_options(command: Command) -> Command:
    """Add a required option for each parameter of `lfgmm.microscopy.Optics`."""
    for name, help_text in reversed(OPTICS_HELP.items()):
        click.option(f"--{name}", type=float, required=True, help=help_text)(command)
    return command


@click.command(epilog=format_examples("calibrate flat.tif", "calibrate flat.tif lattice.json"))
@click.argument("source", type=PATH)
@click.argument("target", type=PATH, required=False)
@click.option("--pitch", type=float, metavar="PIXELS", help="A starting value, within 10%.")
@options.overwrite
def calibrate(source: Path, target: Path | None, pitch: float | None, overwrite: bool) -> None:
    """Measure the lenslet lattice of a flat field, and save it for --lattice."""
    if target and target.suffix.lower() != ".json":
        raise ValueError(f"cannot write a lattice to '{target}'; use the suffix .json")
    lattice = lfgmm.calibrate_lenslets(source, pitch)
    click.echo(str(lattice))
    if target:
        lattice.save(target, overwrite=overwrite)


@click.command(
    epilog=format_examples(
        "reconstruct frame.tif volume.ome.tif --flat flat.tif --dark dark.tif --z -10:10:1 \\\n"
        "    --magnification 60 --numerical-aperture 1.2 --refractive-index 1.35 \\\n"
        "    --wavelength 0.593 --lenslet-pitch 100 --lenslet-focal-length 2500"
    )
)
@click.argument("source", type=PATH)
@click.argument("target", type=PATH)
@add_optics_options
@click.option(
    "--z",
    type=parse_depths,
    metavar="FIRST:LAST:STEP",
    help="Depths in micrometres, positive towards the objective. "
    f"[default: {DEFAULT_SLICE_COUNT} slices, each one more lenslet out of focus]",
)
@click.option(
    "--supersample", type=click.IntRange(1), default=3, help="Voxels per lenslet. [default: 3]"
)
@click.option("--iterations", type=click.IntRange(1), help="1 gives the focal stack. [default: 12]")
@click.option(
    "--frame-interval", type=float, metavar="SECONDS", help="[default: what the source states]"
)
@options.workers
@options.overwrite
@options.add_load_options
def reconstruct(
    source: Path,
    target: Path,
    z: list[float] | None,
    iterations: int | None,
    load_options: dict[str, Any],
    **arguments: Any,
) -> None:
    """Reconstruct 3-D volumes from the raw frames of a light-field microscope.

    SOURCE is a frame, a multi-page TIFF or a directory of frames. TARGET is an .ome.tif file, or a
    directory for one file per frame. Repeat an interrupted command to resume it.
    """
    names = [name.replace("-", "_") for name in OPTICS_HELP]
    optics = lfgmm.microscopy.Optics(**{name: arguments.pop(name) for name in names})
    if z is None:
        step = float(f"{1 / optics.compute_defocus_radius(1):.2g}")
        z = [step * (index - DEFAULT_SLICE_COUNT // 2) for index in range(DEFAULT_SLICE_COUNT)]
        click.echo(f"Using --z {z[0]:g}:{z[-1]:g}:{step:g}", err=True)
    if iterations is not None:
        arguments["iterations"] = iterations
    lfgmm.microscopy.reconstruct_series(source, target, optics, z, **arguments, **load_options)

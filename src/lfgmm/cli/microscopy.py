"""The commands for raw lenslet frames and volumes: `calibrate`, `reconstruct` and `traces`."""

import math
from dataclasses import asdict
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
    "fourier-focal-length": "Of a Fourier microscope's Fourier lens, in micrometres.",
    "pixel-size": "Of a Fourier microscope's sensor, in micrometres.",
}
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


def parse_numbers(text: str) -> float | list[float]:
    """Parse one number, or several separated by commas."""
    numbers = [float(number) for number in text.split(",")]
    return numbers if len(numbers) > 1 else numbers[0]


def add_optics_options(command: Command) -> Command:
    """Add an option for each parameter of `lfgmm.microscopy.FourierOptics`."""
    for name, help_text in reversed(OPTICS_HELP.items()):
        click.option(f"--{name}", type=float, help=help_text)(command)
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
        "reconstruct frame.tif volume.ome.tif --flat flat.tif --dark dark.tif --optics optics.json",
        "reconstruct frames/ all.ome.tif --psf stack.tif --voxel-size 4,0.8,0.8",
        "reconstruct frame.tif volume.ome.tif --z -10:10:1 \\\n"
        "    --magnification 60 --numerical-aperture 1.2 --refractive-index 1.35 \\\n"
        "    --wavelength 0.593 --lenslet-pitch 100 --lenslet-focal-length 2500",
    )
)
@click.argument("source", type=PATH)
@click.argument("target", type=PATH)
@click.option("--psf", type=PATH, help="A measured stack (z, y, x) of one bead, instead of optics.")
@click.option("--field", type=options.parse_grid, metavar="YxX", help="With --psf, a slice's size.")
@click.option(
    "--voxel-size",
    type=parse_numbers,
    metavar="Z,Y,X",
    help="With --psf, in micrometres. [default: what its file states]",
)
@click.option(
    "--optics",
    type=PATH,
    help="A JSON or TOML file of the next options, or an earlier volume. They override it.",
)
@add_optics_options
@click.option(
    "--z",
    type=parse_depths,
    metavar="FIRST:LAST:STEP",
    help="Depths in micrometres, positive towards the objective. [default: from the frame]",
)
@click.option("--supersample", type=click.IntRange(1), help="Voxels per lenslet. [default: 3]")
@click.option("--iterations", type=click.IntRange(1), help="1 gives the focal stack. [default: 12]")
@click.option(
    "--warm-iterations",
    type=click.IntRange(1),
    help="Start later frames from the previous volume, with this many iterations, such as 4.",
)
@click.option("--prior", type=click.Choice(["sparsity", "tv"]), help="Against ghosts, or noise.")
@click.option("--strength", type=float, help="Multiplies the prior's weight. [default: 1]")
@click.option(
    "--frame-interval", type=float, metavar="SECONDS", help="[default: what the source states]"
)
@options.workers
@options.overwrite
@options.add_load_options
def reconstruct(source: Path, target: Path, load_options: dict[str, Any], **values: Any) -> None:
    """Reconstruct 3-D volumes from the raw frames of a light-field microscope.

    SOURCE is a frame, a multi-page TIFF or a directory of frames. TARGET is an .ome.tif file, or a
    directory for one file per frame. Repeat an interrupted command to resume it.
    """
    from lfgmm.microscopy.optics import create_optics, load_optics

    arguments = {name: value for name, value in values.items() if value is not None}
    names = [name.replace("-", "_") for name in OPTICS_HELP]
    if stated := {name: arguments.pop(name) for name in names if name in arguments}:
        stored = asdict(load_optics(arguments["optics"])) if "optics" in arguments else {}
        arguments["optics"] = create_optics(stored | stated)
    z = lfgmm.microscopy.reconstruct_series(source, target, **arguments, **load_options).z
    if z and "z" not in arguments:
        click.echo(f"Used --z {z[0]:g}:{z[-1]:g}:{z[1] - z[0]:g}", err=True)


@click.command(
    epilog=format_examples(
        "traces all.ome.tif neurons.csv traces.csv", "traces volumes/ labels.tif traces.csv"
    )
)
@click.argument("source", type=PATH)
@click.argument("positions", type=PATH)
@click.argument("target", type=PATH)
@click.option("--radius", type=parse_numbers, metavar="Z,Y,X", help="In voxels. [default: 1.5,3,3]")
@click.option(
    "--window", type=click.IntRange(1), help="Frames of a moving baseline. [default: all]"
)
@click.option("--channel", type=click.IntRange(0), help="Required if the volumes have several.")
@options.overwrite
def traces(source: Path, positions: Path, target: Path, **values: Any) -> None:
    """Write the relative change of fluorescence of neurons in a series of volumes, as CSV.

    POSITIONS is a CSV file of voxel indices z, y and x, or a label volume.
    """
    arguments = {name: value for name, value in values.items() if value is not None}
    lfgmm.microscopy.extract_traces(source, positions, target, **arguments)

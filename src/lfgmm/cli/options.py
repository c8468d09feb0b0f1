"""The options that several commands share, and the parsers of their values."""

import dataclasses
import functools
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from lfgmm.cli.batch import DIRECTORY_FORMAT, run_batch
from lfgmm.cli.workers import create_workers_option
from lfgmm.io.load_options import LAYOUTS, OUTPUT_LAYOUTS, LoadOptions
from lfgmm.methods import METHODS

type Command = Callable[..., Any]

PATH = click.Path(path_type=Path)
LAYOUT = click.Choice(LAYOUTS)
OUTPUT_LAYOUT = click.Choice(OUTPUT_LAYOUTS)


def parse_grid(text: str) -> tuple[int, int]:
    """Parse ``5x7``, or ``5`` for 5x5."""
    match = re.fullmatch(r"(\d+)(?:\s*[xX,]\s*(\d+))?", text)
    if not match or not int(match[1]) * int(match[2] or 1):
        raise ValueError(f"expected ROWSxCOLUMNS, such as 5x5, got '{text}'")
    return int(match[1]), int(match[2] or match[1])


def parse_level(text: str) -> float:
    """Parse ``0.08`` or ``20/255``."""
    try:
        return float(Fraction(text.replace(" ", "")))
    except (ValueError, ZeroDivisionError):
        raise ValueError(f"expected a number such as 0.08 or 20/255, got '{text}'") from None


def parse_point(text: str) -> tuple[float, float]:
    """Parse ``Y,X``."""
    if text.count(",") != 1:
        raise ValueError(f"expected Y,X such as 120,200, got '{text}'")
    y, x = map(float, text.split(","))
    return y, x


def parse_focus(text: str) -> float | tuple[float, float]:
    """Parse a depth from 0 to 1, or a pixel ``Y,X``."""
    return parse_point(text) if "," in text else float(text)


def parse_region(text: str) -> tuple[slice, ...]:
    """Parse ``TOP:BOTTOM,LEFT:RIGHT``."""
    if not re.fullmatch(r"\d*:\d*,\d*:\d*", text):
        raise ValueError(f"expected TOP:BOTTOM,LEFT:RIGHT such as 0:100,50:150, got '{text}'")
    return tuple(
        slice(*(int(bound) if bound else None for bound in interval.split(":")))
        for interval in text.split(",")
    )


# The parser for each metavar of `LoadOptions`. The default is text.
_PARSERS: dict[str, Any] = {
    "RxC": parse_grid,
    "T:B,L:R": parse_region,
    "Y,X": parse_point,
    "LAYOUT": LAYOUT,
    "GAMMA": click.Choice(["srgb", "linear"]),
    "COUNT": click.IntRange(0),
    "INDEX": click.IntRange(0),
    "PIXELS": float,
    "DEGREES": float,
    "FILE": PATH,
}

overwrite = click.option("--overwrite", is_flag=True, help="Replace existing output.")
workers = create_workers_option(expose_value=True)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run the tiles on this Dask cluster."
)
invert = click.option("--invert", is_flag=True, help="Swap near and far.")
sigma = click.option(
    "--sigma",
    type=parse_level,
    metavar="LEVEL",
    help="Standard deviation of white noise, with white at 1: 0.08 or 20/255.",
)
bit_depth = click.option("--bit-depth", type=click.Choice([8, 16]), help="[default: the input's]")
new_grid = click.option(
    "--to",
    "new_grid",
    type=parse_grid,
    default="5x5",
    metavar="RxC",
    help="The new grid. [default: 5x5]",
)


def add_method_option(alternative: str = "subspace") -> Callable[[Command], Command]:
    """Add --method, with all methods of the tasks that have the paper's `alternative`."""
    tasks = {method.task for method in METHODS if method.name == alternative}
    names = dict.fromkeys(method.name for method in METHODS if method.task in tasks)
    return click.option(
        "--method",
        type=click.Choice(list(names)),
        default="adaptive",
        help=f"'{alternative}' is the published method. [default: adaptive]",
    )


def add_load_options(command: Command) -> Command:
    """Add the options of `lfgmm.load`, and pass those specified as one dict, `load_options`."""
    fields = dataclasses.fields(LoadOptions)

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {field.name: arguments.pop(field.name) for field in fields}
        load_options = {name: value for name, value in values.items() if value is not None}
        command(load_options=load_options, **arguments)

    for field in reversed(fields):
        metavar = field.metadata["metavar"]
        click.option(
            f"--{field.name}",
            type=_PARSERS.get(metavar, str),
            metavar=metavar,
            help=field.metadata["help"],
        )(run_command)
    return run_command


def add_batch_arguments(
    suffix: str | None = None, resolve_output: Command | None = None
) -> Callable[[Command], Command]:
    """Turn `command(source, target, overwrite, ...)` into one for SOURCES... TARGET.

    `suffix` is the default for the outputs of a batch; None keeps the format of each input.
    `resolve_output` is as for `run_batch`, and also receives the command's other arguments.
    """

    def decorate(command: Command) -> Command:
        @click.argument("sources", type=PATH, nargs=-1, required=True)
        @click.argument("target", type=click.Path())
        @click.option(
            "--format",
            "output_format",
            metavar="SUFFIX",
            help=f"Write into the directory TARGET in this format: h5, {DIRECTORY_FORMAT}, ...",
        )
        @overwrite
        @functools.wraps(command)
        def run_command(
            sources: list[Path],
            target: str,
            output_format: str | None,
            overwrite: bool,
            **arguments: Any,
        ) -> None:
            bound_command = functools.partial(command, **arguments)
            resolve = functools.partial(resolve_output, **arguments) if resolve_output else None
            run_batch(bound_command, sources, target, output_format, suffix, overwrite, resolve)

        return run_command

    return decorate


def add_restoration_options(command: Command) -> Command:
    """Add the arguments and options that all restoration commands share."""
    for add_option in (
        add_batch_arguments(),
        add_load_options,
        scheduler,
        workers,
        add_method_option(),
        sigma,
    ):
        command = add_option(command)
    return command


def format_examples(*lines: str) -> str:
    """Format an epilog."""
    return "\n".join(["\b", "Examples:", *(f"  lfgmm {line}" for line in lines)])

"""The option --workers, which limits every stage of a command."""

import os
from collections.abc import Callable
from typing import Any

import click

# Each library reads its variable when it is imported, which a command defers until it runs.
# The first also limits `joblib.cpu_count`, from which all of lfgmm's own pools take their size.
THREAD_VARIABLES = (
    "LOKY_MAX_CPU_COUNT",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "OPENCV_FFMPEG_THREADS",
    "TIFFFILE_NUM_THREADS",
)


def limit_threads(context: click.Context, _: click.Parameter, workers: int | None) -> int | None:
    """Limit the thread pools of all libraries to `workers` until the command ends."""
    if workers is not None:
        previous = {name: os.environ.get(name) for name in THREAD_VARIABLES}
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(workers)))
        context.call_on_close(lambda: _restore_environment(previous))
    return workers


def _restore_environment(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


def create_workers_option(expose_value: bool) -> Callable[..., Any]:
    """Create the decorator of --workers. The command receives the value if `expose_value`."""
    return click.option(
        "--workers",
        type=click.IntRange(1),
        callback=limit_threads,
        expose_value=expose_value,
        help="Cores to use. [default: all]",
    )


def ensure_workers_option(command: click.Command) -> click.Command:
    """Add --workers to a command that has no parameter of that name."""
    if all(parameter.name != "workers" for parameter in command.params):
        create_workers_option(expose_value=False)(command)
    return command

"""Time every public function and command at a small size and at a Lytro Illum's.

\b
python benchmarks/speed.py                          all cases
python benchmarks/speed.py denoise --size large     the cases whose names contain 'denoise'
python benchmarks/speed.py --baseline ../release    each case also in another checkout
python benchmarks/speed.py denoise --scaling        each function also with one worker

Each case runs in its own process. A function is warmed up first, and its memory is what it needs in
addition to its input and result. A command is measured from start to exit, with all its memory.
"""  # noqa: D301

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import click
import joblib
import numpy as np
from timing import Measurement, measure_call, measure_command
from workloads import COMMANDS, FUNCTIONS, SIZES, create_call, load_light_field, write_inputs

CHECKOUT = Path(__file__).resolve().parents[1]
WARM_UP_REGION = np.s_[:5, :5, :64, :64]


def print_function_measurement(name: str, size: str, workers: int | None) -> None:
    """Measure a function in this process, and print the result as JSON."""
    lf = np.array(load_light_field(size))
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        create_call(name, lf[WARM_UP_REGION].copy(), workers)()
        print(json.dumps(measure_call(create_call(name, lf, workers))))


def measure_function(name: str, size: str, workers: int | None, environment: dict) -> Measurement:
    """Measure a function in a new process."""
    code = f"import speed; speed.print_function_measurement{name, size, workers}"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    return Measurement(*json.loads(output.splitlines()[-1]))


def measure_warm_command(line: str, directory: Path, environment: dict) -> Measurement:
    """Measure a command after a run on tiny inputs, which fills Numba's cache."""
    measure_command(line, directory / "warm-up", environment)
    return measure_command(line, directory / "timed", environment)


def create_environment(checkout: Path) -> dict:
    """Return environment variables with which Python imports lfgmm from `checkout`."""
    paths = [checkout.resolve() / "src", CHECKOUT / "benchmarks"]
    # Without cached bytecode, a command would spend seconds on compiling its imports.
    return os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONDONTWRITEBYTECODE": "",
    }


def print_row(name: str, size: str, measure, measure_baseline) -> bool:
    """Print one case, and return whether it succeeded in this checkout."""
    row = f"{name:<36}{'x'.join(map(str, SIZES[size])):>14}"
    try:
        wall_time, cpu_time, peak_bytes = measure(create_environment(CHECKOUT))
    except subprocess.CalledProcessError:
        click.echo(f"{row}   failed")
        return False
    row += f"{wall_time:9.2f} s{cpu_time:9.2f} CPU s{peak_bytes / 1e6:7.0f} MB"
    if measure_baseline:
        try:
            baseline_time = measure_baseline().wall_time
            row += f"   baseline{baseline_time:9.2f} s   speed-up{baseline_time / wall_time:6.2f}"
        except subprocess.CalledProcessError:
            row += "   baseline failed, or lacks this feature"
    click.echo(row)
    return True


@click.command(help=__doc__)
@click.argument("patterns", nargs=-1)
@click.option(
    "--size", "sizes", type=click.Choice(SIZES), multiple=True, default=["small", "large"]
)
@click.option("--workers", type=int, help="For the functions. [default: all cores]")
@click.option("--only", type=click.Choice(["functions", "commands"]))
@click.option("--exact", is_flag=True, help="Match whole names, not substrings.")
@click.option("--baseline", type=Path, help="Another checkout of lfgmm, to time beside this one.")
@click.option("--scaling", is_flag=True, help="The baseline of a function is one worker.")
def main(
    patterns: tuple[str, ...],
    sizes: list[str],
    workers: int | None,
    only: str | None,
    exact: bool,
    baseline: Path | None,
    scaling: bool,
) -> None:
    """Print a row for each case."""
    if baseline and not (baseline / "src" / "lfgmm").is_dir():
        raise click.UsageError(f"--baseline must be a checkout, but '{baseline}' has no src/lfgmm")

    def select_cases(cases: dict, kind: str) -> list[str]:
        matches = str.__eq__ if exact else str.__contains__
        names = [n for n in cases if not patterns or any(matches(n, p) for p in patterns)]
        return names if only in (None, kind) else []

    def bind_baseline(measure):
        return partial(measure, create_environment(baseline)) if baseline else None

    click.echo(f"lfgmm on {joblib.cpu_count()} cores")
    successes = []
    for size in sizes:
        lf = load_light_field(size)  # rendered once, outside the timed processes
        for name in select_cases(FUNCTIONS, "functions"):
            measure = partial(measure_function, name, size, workers)
            if scaling:
                measure_baseline = partial(
                    measure_function, name, size, 1, create_environment(CHECKOUT)
                )
            else:
                measure_baseline = bind_baseline(measure)
            successes.append(print_row(name, size, measure, measure_baseline))
        if commands := select_cases(COMMANDS, "commands"):
            with tempfile.TemporaryDirectory() as directory:
                write_inputs(Path(directory) / "warm-up", lf[WARM_UP_REGION])
                write_inputs(Path(directory) / "timed", lf)
                for name in commands:
                    measure = partial(measure_warm_command, COMMANDS[name], Path(directory))
                    successes.append(
                        print_row(f"lfgmm {name}", size, measure, bind_baseline(measure))
                    )
    if not successes or not all(successes):
        raise click.ClickException("a case failed" if successes else f"no case matches {patterns}")


if __name__ == "__main__":
    main()

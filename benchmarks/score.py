"""Score every task on any light fields, as docs/benchmarks.md does.

python benchmarks/score.py study/*                       each is a directory of views or a file
python benchmarks/score.py study/* --task sr-2 --task stereo
python benchmarks/score.py study/* --task denoise-20 --method subspace

The light fields are the ground truth, and need at least 5x5 views. See `cases.py` for the protocol.
"""

import time
from pathlib import Path

import click
import numpy as np
from cases import TASKS, Scene


@click.command(help=__doc__)
@click.argument("paths", type=Path, nargs=-1, required=True)
@click.option("--task", "tasks", type=click.Choice(TASKS), multiple=True, default=list(TASKS))
@click.option("--method", default="adaptive")
def main(paths: list[Path], tasks: list[str], method: str) -> None:
    """Print a Markdown table: a row for each task and metric, with the mean CPU time."""
    scenes = [Scene(path) for path in paths if path.suffix != ".json"]
    header = ["Task", *(scene.path.stem for scene in scenes), "Mean", "CPU s"]
    print_row(header)
    print_row(["---"] * len(header))
    for task in tasks:
        rows = {}
        cpu_times = []
        for column, scene in enumerate(scenes):
            if case := TASKS[task](scene):
                start = time.process_time()
                result = case.call(method=method, workers=1)
                cpu_times.append(time.process_time() - start)
                for metric, value in case.score(result).items():
                    rows.setdefault(metric, np.full(len(scenes), np.nan))[column] = value
        for metric, values in rows.items():
            cells = ["" if np.isnan(value) else f"{value:.2f}" for value in values]
            means = [f"**{np.nanmean(values):.2f}**", f"{np.mean(cpu_times):.1f}"]
            print_row([task if metric == "dB" else f"{task}, {metric}", *cells, *means])


def print_row(cells: list[str]) -> None:
    """Print one row of a Markdown table."""
    click.echo(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

"""Measure the start-up time, and the time and memory of a very large input."""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import h5py
import numpy as np
from timing import measure_command

import lfgmm

main = click.Group(help=__doc__)
FIRST_CALL = """
import time, numpy as np, lfgmm
lf = np.random.default_rng(0).random((5, 5, 64, 64, 3), np.float32)
for _ in range(2):
    start = time.perf_counter()
    lfgmm.{}
    print(time.perf_counter() - start)
"""


def run_and_parse_times(code: str) -> np.ndarray:
    """Run code in three new processes, and return the minimum of each number that it prints."""
    runs = [subprocess.check_output([sys.executable, "-c", code]).split() for _ in range(3)]
    return np.array(runs, float).min(0)


@main.command("start")
def time_start_up() -> None:
    """Time the import, and the first and second call in a new process."""
    for module in ("lfgmm", "scipy.ndimage"):
        code = f"import time; t = time.time(); import {module}; print(time.time() - t)"
        click.echo(f"import {module}: {run_and_parse_times(code)[0]:.3f} s")
    for call in ("denoise(lf)", "super_resolve(lf)", "estimate_disparity(lf)", "refocus(lf)"):
        click.echo(
            "{}: {:.2f} s, then {:.2f} s".format(
                call, *run_and_parse_times(FIRST_CALL.format(call))
            )
        )


@main.command("largest")
def time_largest_input() -> None:
    """Denoise 17x17x1024x1024 colour views from HDF5 to HDF5; this needs 8 GB of disk."""
    tile = lfgmm.scenes.render((17, 17), (256, 256), gloss=0.03, rng=11).views
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "lf.h5"
        rng = np.random.default_rng(0)
        lfgmm.save(path, np.broadcast_to(np.float32(0), (17, 17, 1024, 1024, 3)))
        with h5py.File(path, "r+") as file:
            for view_index in np.ndindex(17, 17):
                noise = 0.03 * rng.standard_normal((1024, 1024, 3), np.float32)
                file["views"][view_index] = np.tile(tile[view_index], (4, 4, 1)) + noise
        wall, cpu, memory = measure_command("denoise lf.h5 OUT/clean.h5", Path(directory))
    click.echo(f"{wall:.0f} s, {cpu:.0f} CPU s, {memory / 1e6:.0f} MB resident")


if __name__ == "__main__":
    main()

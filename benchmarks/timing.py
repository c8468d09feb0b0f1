"""Measurement of time and memory, for the benchmark scripts."""

import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

POLL_INTERVAL = 0.01  # seconds


class Measurement(NamedTuple):
    """The cost of one run."""

    wall_time: float
    cpu_time: float
    peak_bytes: float


def measure_best_time(call: Callable, repeat_count: int = 5) -> float:
    """Return the shortest wall time of several runs, in seconds."""
    return min(timeit.repeat(call, number=1, repeat=repeat_count))


def poll_peak_memory(process: psutil.Process, is_running: Callable[[], bool]) -> int:
    """Return the peak resident memory of a process while ``is_running()`` is true."""
    peak_bytes = 0
    while is_running():
        with suppress(psutil.ZombieProcess):
            peak_bytes = max(peak_bytes, process.memory_info().rss)
        time.sleep(POLL_INTERVAL)
    return peak_bytes


def measure_call(call: Callable) -> Measurement:
    """Measure one call. Its memory is what it needs in addition to its input and its result."""
    process = psutil.Process()
    initial_bytes = process.memory_info().rss
    is_running = True
    with ThreadPoolExecutor() as pool:
        peak_bytes = pool.submit(poll_peak_memory, process, lambda: is_running)
        wall_start = time.perf_counter()
        cpu_start = time.process_time()
        try:
            result = call()
            wall_time = time.perf_counter() - wall_start
            cpu_time = time.process_time() - cpu_start
        finally:
            is_running = False
    extra_bytes = peak_bytes.result() - initial_bytes - getattr(result, "nbytes", 0)
    return Measurement(wall_time, cpu_time, max(extra_bytes, 0))


def measure_command(line: str, directory: Path, environment: dict | None = None) -> Measurement:
    """Measure ``lfgmm <line>`` in `directory`, with OUT replaced by an empty directory."""
    with tempfile.TemporaryDirectory(dir=directory) as output_directory:
        arguments = line.replace("OUT", Path(output_directory).name).split()
        command = [sys.executable, "-m", "lfgmm", *arguments]
        initial_times = psutil.Process().cpu_times()
        start = time.perf_counter()
        child = psutil.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
        peak_bytes = poll_peak_memory(child, lambda: child.status() != psutil.STATUS_ZOMBIE)
        if exit_code := child.wait():
            raise subprocess.CalledProcessError(exit_code, command)
        wall_time = time.perf_counter() - start
    times = psutil.Process().cpu_times()
    cpu_time = times.children_user + times.children_system - sum(initial_times[2:4])
    return Measurement(wall_time, cpu_time, peak_bytes)

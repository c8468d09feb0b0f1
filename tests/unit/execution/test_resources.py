import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
import threadpoolctl

from lfgmm.core.memory import Memory
from lfgmm.execution import resources

# Runs in a new process, because threadpoolctl's state depends on the earlier tests.
OVERLAPPING_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from lfgmm.execution.resources import single_threaded_blas

def print_thread_counts():
    print({library["num_threads"] for library in threadpoolctl.threadpool_info()})

print_thread_counts()
first, second = single_threaded_blas(), single_threaded_blas()
with ThreadPoolExecutor(1) as thread_1, ThreadPoolExecutor(1) as thread_2:
    thread_1.submit(first.__enter__).result()
    thread_2.submit(second.__enter__).result()
    thread_1.submit(first.__exit__, None, None, None).result()
    thread_2.submit(print_thread_counts).result()
    thread_2.submit(second.__exit__, None, None, None).result()
print_thread_counts()
"""


def test_process_wide_blas_limit_is_restored_when_another_thread_exits_last():
    environment = {key: value for key, value in os.environ.items() if "NUM_THREADS" not in key}
    command = [sys.executable, "-c", OVERLAPPING_THREADS]
    before, during, after = subprocess.check_output(command, env=environment).splitlines()
    if before in (b"{1}", b"set()"):
        pytest.skip("BLAS has a single thread or cannot be controlled")
    assert (during, after) == (b"{1}", before)


class ThreadLocalBlas(threading.local):
    """A threadpoolctl controller that behaves like MKL's."""

    user_api = "blas"
    prefix = filepath = "thread_local_blas"
    num_threads = 8

    def info(self, debugging_info=False):
        return {"user_api": self.user_api, "num_threads": self.num_threads}

    def set_num_threads(self, num_threads):
        self.num_threads = num_threads


def test_thread_local_blas_limit_is_set_and_restored_in_each_thread(monkeypatch):
    blas = ThreadLocalBlas()
    controller = threadpoolctl.ThreadpoolController()
    controller.lib_controllers = [blas]
    monkeypatch.setattr(resources, "_find_blas_libraries", lambda _: controller)

    def get_thread_counts():
        with resources.single_threaded_blas():
            inside = blas.num_threads
        return inside, blas.num_threads

    with resources.single_threaded_blas(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(get_thread_counts).result() == (1, 8)
        assert get_thread_counts() == (1, 1)
    assert blas.num_threads == 8


@pytest.mark.parametrize(("available", "expected"), [(1e8, 1), (1.6e9, 3), (1e12, 16)])
def test_worker_count_is_limited_by_cores_and_memory(monkeypatch, available, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(resources, "get_memory", lambda: Memory(10**12, available))
    assert resources.get_default_worker_count() == expected

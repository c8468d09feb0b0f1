"""Limits on workers, memory and BLAS threads."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache

import joblib
from threadpoolctl import ThreadpoolController

from lfgmm.core.memory import get_memory

WORKER_BYTES = 500e6  # so that a machine with 1 GB per core uses all of its cores
JOB_BYTES = 330e6  # of those, for the running job; the rest is for pending inputs and results


def get_default_worker_count() -> int:
    """Return the number of usable cores, or fewer if the available memory requires it."""
    return max(1, min(joblib.cpu_count(), int(get_memory().available / WORKER_BYTES)))


class _SingleThreadedBlas:
    """A reentrant, thread-safe context in which BLAS uses one thread.

    The thread count of OpenBLAS is process-wide, so the first thread to enter sets it and the last
    to exit restores it. That of MKL, and of OpenBLAS built with OpenMP, is thread-local, so each
    thread also sets and restores its own.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._user_count = 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._user_count:
                self._libraries = _find_blas_libraries(len(sys.modules))
                self._limiter = _call_in_new_thread(lambda: self._libraries.limit(limits=1))
            self._user_count += 1
        try:
            with self._libraries.limit(limits=1):
                yield
        finally:
            with self._lock:
                self._user_count -= 1
                if not self._user_count:
                    _call_in_new_thread(self._limiter.restore_original_limits)


@lru_cache(1)
def _find_blas_libraries(module_count: int) -> ThreadpoolController:
    """Search the process, which takes 5 ms, again only if an import may have loaded a library."""
    return ThreadpoolController().select(user_api="blas")


def _call_in_new_thread[Result](function: Callable[[], Result]) -> Result:
    """Change the process-wide limits without changing any caller's thread-local ones.

    Also, threadpoolctl ignores a change of OpenBLAS's limit while the thread that made the previous
    one is alive, and the thread that exits last is rarely the one that entered first.
    """
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


single_threaded_blas = _SingleThreadedBlas()

"""The Numba decorator of all compiled kernels."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compile_kernel[Function: Callable[..., Any]](
    **options: Any,
) -> Callable[[Function], Function]:
    """Return a decorator that compiles a function on first use, without the GIL.

    `options` are those of `numba.njit`, such as ``fastmath=True`` or ``inline="always"``. The
    machine code is cached on disk if Numba finds a writable directory. Otherwise, as in a read-only
    installation without a home directory, each process compiles it again: the cache is executable
    code, so it must not go to a temporary directory that other users can write to.
    """

    def decorate(function: Function) -> Function:
        # Numba raises RuntimeError here if no cache directory is writable.
        with suppress(RuntimeError):
            return numba.njit(cache=True, nogil=True, **options)(function)
        return numba.njit(nogil=True, **options)(function)

    return decorate

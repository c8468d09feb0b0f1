"""The Numba decorator of all compiled kernels."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core import event
from tqdm.auto import tqdm


class _CompilationNotice(event.Listener):
    """Shows which kernel is being compiled, in a terminal or a notebook, as progress bars do."""

    def __init__(self) -> None:
        self.dispatchers: set[object] = set()
        self._lines: list[tqdm] = []  # Numba compiles under one lock, and callees within callers

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        if dispatcher in self.dispatchers:
            text = f"compiling {dispatcher.__name__}, on first use only"
            self._lines.append(tqdm(desc=text, bar_format="{desc}", leave=False, disable=None))

    def on_end(self, compilation: event.Event) -> None:
        if compilation.data["dispatcher"] in self.dispatchers:
            self._lines.pop().close()


_NOTICE = _CompilationNotice()
event.register("numba:compile", _NOTICE)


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
        try:
            dispatcher = numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # no cache directory is writable
            dispatcher = numba.njit(nogil=True, **options)(function)
        _NOTICE.dispatchers.add(dispatcher)
        return dispatcher

    return decorate

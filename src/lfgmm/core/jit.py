"""The Numba decorator of all compiled kernels."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from tqdm.auto import tqdm

from lfgmm.core.cache import get_cache_root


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


@contextmanager
def _redirect_cache(source_directory: Path) -> Iterator[None]:
    """Cache the kernels of a read-only installation in lfgmm's directory, rather than Numba's."""
    config: Any = numba.config  # its attributes are created at run time
    previous = config.CACHE_DIR
    bytecode_directory = source_directory / "__pycache__"
    directory = bytecode_directory if bytecode_directory.exists() else source_directory
    if not previous and not (directory.is_dir() and os.access(directory, os.W_OK)):
        config.CACHE_DIR = str(get_cache_root() / "kernels")
    try:
        yield
    finally:
        config.CACHE_DIR = previous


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
            with _redirect_cache(Path(function.__code__.co_filename).parent):
                dispatcher = numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # no cache directory is writable
            dispatcher = numba.njit(nogil=True, **options)(function)
        _NOTICE.dispatchers.add(dispatcher)
        return dispatcher

    return decorate

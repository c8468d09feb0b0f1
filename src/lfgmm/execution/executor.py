"""Parallel execution of a function over tiles."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_count
from lfgmm.execution.output import write_region
from lfgmm.execution.progress import create_progress_bar
from lfgmm.execution.resources import get_default_worker_count, single_threaded_blas
from lfgmm.execution.tiling import Tile


@dataclass(frozen=True)
class TileExecutor:
    """The `workers=`, `executor=` and `progress=` arguments of a public function."""

    workers: int | None = None
    executor: Executor | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count(self.workers, "workers")

    def map_tiles[Data, Item, Result](
        self,
        function: Callable[[Data, Item], Result],
        fetch: Callable[[Item], Data],
        tiles: Sequence[Item],
        label: str,
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each tile with ``function(fetch(tile), tile)``, in order.

        At most ``workers + 2`` tiles are pending. Only the calling thread calls `fetch`, so the
        source need not be thread-safe or serializable.
        """
        worker_count = int(self.workers or get_default_worker_count())
        pending: deque[Future[Result]] = deque()
        with ExitStack() as stack:
            executor = self.executor or stack.enter_context(ThreadPoolExecutor(worker_count))
            stack.callback(lambda: [future.cancel() for future in pending])
            bar = stack.enter_context(create_progress_bar(len(tiles), label, self.progress))
            for submitted_count, tile in enumerate(tiles, 1):
                pending.append(executor.submit(_run_job, function, fetch(tile), tile))
                max_pending_count = worker_count + 1 if submitted_count < len(tiles) else 0
                while len(pending) > max_pending_count:
                    yield tiles[submitted_count - len(pending)], pending.popleft().result()
                    bar.update()

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], label: str
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each item with ``function(item)``, for jobs that need no data to be read."""
        return self.map_tiles(partial(_call_without_data, function), lambda _: None, items, label)

    def write_tiles[Data](
        self,
        out: Sliceable,
        function: Callable[[Data, Tile], Array],
        fetch: Callable[[Tile], Data],
        tiles: Sequence[Tile],
        label: str,
    ) -> Sliceable:
        """Write each tile's result, (row, column, y, x, channel) of its inner box, into `out`."""
        for tile, result in self.map_tiles(function, fetch, tiles, label):
            write_region(out, tile.inner, result)
        return out


def _run_job[Data, Item, Result](
    function: Callable[[Data, Item], Result], data: Data, tile: Item
) -> Result:
    # Each core already has a tile, and one BLAS thread makes rounding independent of `workers`.
    with single_threaded_blas():
        return function(data, tile)


def _call_without_data[Item, Result](
    function: Callable[[Item], Result], _: None, item: Item
) -> Result:
    return function(item)

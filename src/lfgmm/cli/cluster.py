"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lfgmm.core.extras import require_extra


@contextmanager
def connect_cluster(address: str | None, workers: int | None) -> Iterator[dict[str, Any]]:
    """Yield the `workers=` and `executor=` for a Dask scheduler, or for this machine."""
    if address is None:
        yield {"workers": workers}
        return
    require_extra("distributed", "cluster")
    from distributed import Client

    with Client(address, set_as_default=False) as client:
        thread_count = workers or max(1, sum(client.nthreads().values()))
        yield {"workers": thread_count, "executor": client.get_executor(pure=False)}

import io
import sys

import pytest

from lfgmm.execution.executor import TileExecutor


def test_results_are_in_order_and_few_tiles_are_pending():
    fetched = []
    results = TileExecutor(2).map_tiles(lambda _, n: -n, fetched.append, range(50), "")
    for index, (tile, result) in enumerate(results):
        assert (tile, result) == (index, -index)
        assert len(fetched) <= index + 4
    assert len(fetched) == 50


def test_an_exception_in_a_job_stops_the_remaining_tiles():
    fetched = []
    with pytest.raises(ZeroDivisionError):
        list(TileExecutor(2).map_tiles(lambda _, n: 1 / n, fetched.append, range(50), ""))
    assert len(fetched) <= 4


@pytest.mark.parametrize(("progress", "is_shown"), [(True, True), (None, False), (False, False)])
def test_progress_is_hidden_in_a_pipe_unless_requested(monkeypatch, progress, is_shown):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    list(TileExecutor(progress=progress).map_items(str, range(3), "converting"))
    assert ("converting" in sys.stderr.getvalue()) == is_shown

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lfgmm.execution.resources import JOB_BYTES
from lfgmm.execution.tiling import Selection, plan_tiles


@given(
    st.tuples(*[st.integers(1, 30)] * 2, *[st.integers(1, 90)] * 2),
    st.integers(0, 9),
    st.integers(1, 4),
)
def test_tiles_cover_each_element_once_with_an_aligned_halo(shape, halo, align):
    counts = np.zeros(shape, np.uint8)
    for tile in plan_tiles(shape, halo, tile_size=20, align=align):
        counts[tile.inner] += 1
        assert tile.crop(counts[tile.outer]).shape == counts[tile.inner].shape
        for outer, inner, length in zip(tile.outer[2:], tile.inner[2:], shape[2:], strict=True):
            assert outer.start % align == 0
            assert outer.start <= max(inner.start - halo, 0)
            assert outer.stop >= min(inner.stop + halo, length)
    assert (counts == 1).all()


def test_tiles_fit_the_memory_of_a_job():
    for tile in plan_tiles((17, 17, 1024, 1024, 3), 12, copies=20):
        pixel_count = np.prod([axis.stop - axis.start for axis in tile.outer])
        assert 20 * pixel_count * (3 + 1) * 4 <= JOB_BYTES


def test_few_tiles_divide_evenly_between_two_workers():
    for size in [(512, 512), (100, 600), (600, 100), (620, 1000)]:
        assert len(plan_tiles((5, 5, *size, 3), 8)) % 2 == 0


def test_selection_maps_views_of_windows_to_the_output():
    view_numbers = np.arange(7 * 8).reshape(7, 8, 1, 1)
    views = np.s_[1::2, 3:6]
    selection = Selection((7, 8), views)
    out = np.zeros((*selection.grid, 1, 1))
    for tile in filter(selection.overlaps, plan_tiles(view_numbers.shape, 0, window=(3, 3))):
        window = view_numbers[tile.outer].reshape(-1, 1, 1)
        out[selection.get_output_box(tile)] = window[selection.get_window_indices(tile)]
    np.testing.assert_array_equal(out, view_numbers[views])

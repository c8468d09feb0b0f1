import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import as_float, as_image, as_light_field, read_region, select_views
from lfgmm.core.validation import check_count, check_grid

MASKED = np.ma.masked_equal(np.arange(40.0).reshape(2, 2, 2, 5), 7)


class MaskedVariable:
    """Returns masked arrays when sliced, as a variable of netCDF4 does."""

    shape = MASKED.shape
    dtype = MASKED.dtype
    __getitem__ = staticmethod(MASKED.__getitem__)


@pytest.mark.parametrize(
    "read",
    [
        lambda: as_light_field(MASKED),
        lambda: as_light_field([list(row) for row in MASKED]),
        lambda: as_light_field(list(MASKED)),
        lambda: as_image(MASKED[0, 0], "photo"),
        lambda: read_region(MaskedVariable()),
        lambda: LazySlice(MaskedVariable())[0],
    ],
)
def test_masked_elements_are_refused(read):
    with pytest.raises(ValueError, match="1 masked elements"):
        read()


def test_a_masked_array_without_masked_elements_is_a_plain_array():
    assert type(as_light_field(MASKED[1:])) is np.ndarray


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2"])
def test_unsigned_integers_are_scaled_to_the_unit_interval(dtype):
    result = as_float(np.array([0, np.iinfo(dtype).max], dtype))
    assert (result.dtype, result.tolist()) == (np.float32, [0, 1])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ("views.h5", "lfgmm.load"),
        (np.zeros((2, 2, 5, 5), int), "dtype int64"),
        (np.zeros((5, 5, 3)), r"image\[None, None\]"),
        (np.zeros((2, 5, 5, 3)), "row of colour views"),
        (np.zeros((2, 0, 5, 5)), "empty"),
    ],
)
def test_invalid_light_fields_are_refused(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_light_field(array)


def test_views_are_selected_around_the_reference_view():
    assert select_views((14, 9), (3, 4)) == np.s_[6:9, 2:6]
    assert select_views((14, 9), (np.s_[::2], 1)) == np.s_[::2, 4:5]


@pytest.mark.parametrize(
    ("validate", "name"),
    [
        (lambda: select_views((3, 3), 4), "views"),
        (lambda: select_views((3, 3), np.s_[5:, :]), "views"),
        (lambda: check_count(True, "workers"), "workers"),
        (lambda: check_count(float("nan"), "workers"), "workers"),
        (lambda: check_grid((2, 2.5)), "grid"),
        (lambda: check_grid((1, 2, 3), "size"), "size"),
    ],
)
def test_errors_carry_their_parameter(validate, name):
    with pytest.raises(ParameterError) as error:
        validate()
    assert [piece.name for piece in error.value.args if isinstance(piece, Parameter)] == [name]


@given(st.permutations(range(3)), st.tuples(*[st.slices(4)] * 3), st.sampled_from([0, -1]))
def test_a_lazy_slice_is_indexed_like_an_array(axes, box, index):
    array = np.arange(120).reshape(4, 5, 6)
    if (expected := array.transpose(axes)[box]).size:
        result = LazySlice(array, box, axes)[np.int64(index), ::-1]
        np.testing.assert_array_equal(result, expected[index, ::-1])

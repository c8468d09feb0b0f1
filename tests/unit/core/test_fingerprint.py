from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ReadTrackingArray

from lfgmm.core.fingerprint import compute_fingerprint

SETTINGS = st.recursive(
    st.none() | st.integers(2, 4) | st.text("ab", max_size=2),
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.text("ab"), children),
    max_leaves=5,
)


@given(SETTINGS, SETTINGS)
def test_fingerprints_are_equal_only_for_equal_settings(first, second):
    assert (compute_fingerprint(first) == compute_fingerprint(second)) == (first == second)


@given(st.lists(st.integers(1, 3), max_size=5), st.data())
def test_each_element_of_an_array_changes_the_fingerprint(shape, data):
    array = np.zeros(shape, np.float32)
    expected = compute_fingerprint(array)
    assert compute_fingerprint(array.copy("F")) == expected
    assert compute_fingerprint(array.view(np.int32)) != expected
    assert compute_fingerprint(array[None]) != expected
    array.flat[data.draw(st.integers(0, array.size - 1))] = 1
    assert compute_fingerprint(array) != expected


def test_a_lazy_light_field_is_read_one_view_at_a_time():
    lf = ReadTrackingArray(np.ones((2, 3, 4, 5, 3)))
    assert compute_fingerprint(lf) == compute_fingerprint(lf.array)
    assert lf.max_read_size == 60


def test_a_path_stands_for_its_content(tmp_path):
    @dataclass
    class Options:
        flat: object

    (tmp_path / "views").mkdir()
    (file := tmp_path / "views" / "a.png").write_text("1")
    expected = compute_fingerprint(Options(tmp_path))
    (tmp_path / ".DS_Store").touch()
    file.write_text("1")
    assert compute_fingerprint(Options(tmp_path)) == expected
    file.write_text("2")
    assert compute_fingerprint(Options(tmp_path)) != expected


def test_an_opaque_object_is_refused():
    with pytest.raises(TypeError, match="type function"):
        compute_fingerprint(lambda: None)

"""Public names are imported on first use, so only resolving each one shows a stale path."""

import inspect

import pytest

import lfgmm


@pytest.mark.parametrize("name", lfgmm.__all__)
def test_public_name_resolves_with_all_its_members(name):
    value = getattr(lfgmm, name)
    assert inspect.ismodule(value) or callable(value)
    for member_name in getattr(value, "__all__", ()):
        assert hasattr(value, member_name), member_name

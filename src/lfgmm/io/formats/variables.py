"""Selecting the light field among the named arrays of an HDF5, MATLAB or .npz file."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Shape, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.layouts.array import create_record_from_array
from lfgmm.io.layouts.axes import create_axes_note
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

DEFAULT_VARIABLE = "LF"
# Holds the axis names of our own array, if its shape is ambiguous.
AXES_VARIABLE = "lfgmm_axes"
_HCI_DISPARITY = "disp_lowres"


def read_variables(
    shapes: Mapping[str, Shape],
    read_variable: Callable[[str], Sliceable],
    path: Path,
    options: LoadOptions,
    description: str,
    axes_note: str | None = None,
) -> tuple[LightFieldRecord, list[str]]:
    """Return the record of the light field among `shapes`, and the names that it was read from.

    A field of a struct or a member of a group is named "parent/child".
    """
    shapes = {name: shape for name, shape in shapes.items() if name != AXES_VARIABLE}
    names = _select_variables(shapes, options.variable)
    if len(names) == 1:
        array = read_variable(names[0])
    else:
        check_allocation_size((*shapes[names[0]], len(names)), "the light field")
        array = np.stack([np.asarray(read_variable(name)) for name in names], -1)
        if options.axes:
            options = replace(options, axes=f"{options.axes.removesuffix('channel')} channel")
    detection_source = f"{description} {', '.join(names)}"
    record = create_record_from_array(array, path, options, detection_source, axes_note)
    disparity_name = posixpath.join(posixpath.dirname(names[0]), _HCI_DISPARITY)
    if shapes.get(disparity_name) == record.pixels.shape[2:4] and not record.is_image:
        record = replace(record, disparity=read_variable(disparity_name))
    other_shapes = {name: shape for name, shape in shapes.items() if name not in names}
    return replace(record, variables=other_shapes), names


def create_variables(record: LightFieldRecord, name: str = DEFAULT_VARIABLE) -> dict[str, Any]:
    """Return the variables from which `read_variables` restores the record's pixels."""
    variables: dict[str, Any] = {"image" if record.is_image else name: record.read_array()}
    if note := create_axes_note(record):
        variables[AXES_VARIABLE] = note
    return variables


def _select_variables(shapes: Mapping[str, Shape], variable: str | None) -> list[str]:
    """Return the name of the light field, or the three names of its colour planes."""
    if variable is not None:
        for name in (variable.strip("/"), variable.replace(".", "/")):
            if name in shapes:
                return [name]
        raise ParameterError(f"it has no array '{variable}'", *_list_choices(list(shapes)))
    if DEFAULT_VARIABLE in shapes:
        return [DEFAULT_VARIABLE]
    names = [name for name, shape in shapes.items() if len(shape) >= 4]
    images = [name for name, shape in shapes.items() if len(shape) >= 2]
    if not names and len(images) == 1:
        return images
    if not names:
        raise ParameterError(
            "it holds no light field, which is an array of four or five axes",
            *_list_choices(images),
        )
    planes = {re.sub("red$|green$|blue$", lambda m: m[0][0], name.lower()): name for name in names}
    if len(names) == 3 and len({shapes[name] for name in names}) == 1:
        prefix = next(iter(planes))[:-1]
        if set(planes) == {prefix + colour for colour in "rgb"}:
            return [planes[prefix + colour] for colour in "rgb"]
    names = [name for name in names if posixpath.basename(name) == DEFAULT_VARIABLE] or names
    if len(names) > 1:
        raise ParameterError("it holds several light fields", *_list_choices(names))
    return names


def _list_choices(names: list[str]) -> list[object]:
    return ["; pass ", Parameter("variable"), f" one of {', '.join(names)}"] if names else []

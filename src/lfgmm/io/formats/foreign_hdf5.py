"""Other programs' HDF5 files: HCI, BasicLFSR and plain arrays."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from lfgmm.core.errors import ParameterError
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.arrays import find_dataset
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.formats.variables import DEFAULT_VARIABLE, read_variables
from lfgmm.io.layouts.axes import check_no_image_options, select_frame
from lfgmm.io.layouts.mosaic import split_mosaic
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

_BASIC_LFSR_LUMA = ("Hr_SAI_y", "Lr_SAI_y")
_BASIC_LFSR_CHROMA = "Sr_SAI_cbcr"


def read_foreign_file(file: h5py.File, path: Path, options: LoadOptions) -> LightFieldRecord:
    """Describe an open HDF5 file."""
    shapes = list_datasets(file, options)
    luma_name = options.variable or _BASIC_LFSR_LUMA[0]
    if luma_name in _BASIC_LFSR_LUMA and luma_name in shapes and options.axes is None:
        return _read_basic_lfsr(file, path, options, shapes)
    read_dataset = partial(find_dataset, file)
    record, names = read_variables(shapes, read_dataset, path, options, "HDF5 dataset")
    if names == [DEFAULT_VARIABLE] and {"hRes", "dH"} & set(file.attrs) and options.axes is None:
        return _convert_old_hci(file, record)
    return record


def list_datasets(file: h5py.File, options: LoadOptions) -> dict[str, Shape]:
    """Return the shapes of the numeric datasets in all groups. Links are not followed."""
    find_dataset(file, options.variable or DEFAULT_VARIABLE)  # names the cause if that is a link
    nodes: dict[str, object] = {}
    file.visititems(nodes.__setitem__)
    return {
        name: node.shape
        for name, node in nodes.items()
        if isinstance(node, h5py.Dataset)
        and node.dtype.kind in "fiu"
        and node.shape
        and not name.startswith("#")  # MATLAB's storage for cell arrays
    }


def _convert_old_hci(file: h5py.File, record: LightFieldRecord) -> LightFieldRecord:
    """Mirror the columns, and convert the reference view's depth to disparity."""
    disparity = None
    depth = find_dataset(file, "GT_DEPTH")
    attribute_names = ("dH", "focalLength", "shift")
    has_depth = depth is not None and depth.shape == record.pixels.shape[:4]
    if depth is not None and has_depth and set(attribute_names) <= set(file.attrs):
        baseline, focal_length, shift = (np.ravel(file.attrs[name])[0] for name in attribute_names)
        check_allocation_size(depth.shape[2:], "the depth map")
        reference_depth = depth[depth.shape[0] // 2, (depth.shape[1] - 1) // 2]
        with np.errstate(divide="ignore"):
            disparity = np.float32(baseline * focal_length / reference_depth - shift)
    return replace(
        record,
        pixels=LazySlice(record.pixels, np.s_[:, ::-1]),
        disparity=disparity,
        detection_source="old HCI format, whose columns are mirrored",
    )


def _read_basic_lfsr(
    file: h5py.File, path: Path, options: LoadOptions, shapes: Mapping[str, Shape]
) -> LightFieldRecord:
    """Read a transposed mosaic of luma, with the chroma unless a variable is selected."""
    check_no_image_options(options)
    select_frame(1, options.frame)
    stated_grids = re.findall(r"SR_([1-9]\d*)x([1-9]\d*)", str(path.resolve()))
    if not (options.grid or stated_grids):
        raise ParameterError(
            "BasicLFSR states the grid only in a directory name such as SR_5x5_4x; pass ",
            GRID_PARAMETER,
        )
    grid = options.grid or (int(stated_grids[-1][0]), int(stated_grids[-1][1]))
    names = [options.variable or _BASIC_LFSR_LUMA[0]]
    if _BASIC_LFSR_CHROMA in shapes and not options.variable:
        names.append(_BASIC_LFSR_CHROMA)
    for name in names:
        check_allocation_size(shapes[name], f"the dataset '{name}'")
    mosaic = np.dstack([np.asarray(find_dataset(file, name)).T for name in names])
    if len(names) > 1:
        from skimage.color import ycbcr2rgb  # slow to import

        mosaic = ycbcr2rgb(mosaic * 255)
    views = split_mosaic(mosaic, grid, 0)
    grid_source = "grid as given" if options.grid else "grid from the directory name"
    return LightFieldRecord(
        views if len(names) > 1 else views[..., 0],
        get_white_level(views.dtype),
        detection_source=f"BasicLFSR mosaic {', '.join(names)}; {grid_source}",
        variables={name: shape for name, shape in shapes.items() if name not in names},
    )

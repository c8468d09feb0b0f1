"""Our own HDF5 light fields, as specified in docs/formats.md."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from lfgmm.core.lightfield import check_shape, get_white_level
from lfgmm.core.types import Shape, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import arrays
from lfgmm.io.errors import create_damage_error
from lfgmm.io.formats.foreign_hdf5 import read_foreign_file
from lfgmm.io.layouts.array import create_record_from_array
from lfgmm.io.layouts.axes import check_no_image_options, select_frame
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

KIND = "light field"
CHUNK_SIZE = 64  # pixels
_DETECTION_SOURCE = "lfgmm's HDF5 format"
# Upper bounds in bytes: a chunk's share of half-full index nodes, and a string's heap entry.
_CHUNK_OVERHEAD = 256
_STRING_OVERHEAD = 64
_DATASET_COUNT = 6


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Open any HDF5 file. The pixels are read as they are sliced."""
    file = stack.enter_context(h5py.File(path))
    is_ours = str(file.attrs.get("format")).startswith("lfgmm")
    if not is_ours or options.variable not in (None, "views"):
        return read_foreign_file(file, path, options)
    record = _read_light_field(file)
    if record.is_image or options.axes is not None:
        pixels = record.read_array() if record.is_image else record.pixels
        note = " ".join(record.axes)
        result = create_record_from_array(pixels, path, options, _DETECTION_SOURCE, note)
        white_level = result.white_level if record.is_image else record.white_level
        return replace(result, white_level=white_level, icc_profile=record.icc_profile)
    check_no_image_options(options)
    select_frame(1, options.frame)
    return record


def _read_light_field(file: h5py.File) -> LightFieldRecord:
    arrays.check_kind(file, [KIND])
    views = arrays.find_dataset(file, "views")
    if views is None:
        raise create_damage_error("it has no dataset 'views'")
    is_image = bool(file.attrs.get("is_image")) and views.shape[:2] == (1, 1)
    shape = views.shape if is_image else check_shape(views.shape)
    check_allocation_size((*shape[:2], _STRING_OVERHEAD), "the grid")

    def find_field(name: str, *shapes: Shape) -> h5py.Dataset | None:
        dataset = arrays.find_dataset(file, name)
        if dataset is not None and shapes and dataset.shape not in shapes:
            raise create_damage_error(f"'{name}' has shape {dataset.shape}")
        return dataset

    names = find_field("names", shape[:2])
    positions = find_field("positions", (*shape[:2], 2))
    icc_profile = find_field("icc_profile")
    if icc_profile is not None:
        check_allocation_size(icc_profile.shape, "the ICC profile")
    return LightFieldRecord(
        views,
        int(file.attrs.get("white", get_white_level(views.dtype))),
        names=None if names is None else names.asstr()[()],
        positions=None if positions is None else positions[()],
        weights=find_field("weights", shape[:4]),
        disparity=find_field("disparity", shape[2:4], shape[:4]),
        detection_source=_DETECTION_SOURCE,
        icc_profile=None if icc_profile is None else icc_profile[()].tobytes(),
        implicit_axis_count=2 if is_image else 0,
    )


@contextmanager
def open_streaming_output(
    path: Path, record: LightFieldRecord, overwrite: bool
) -> Iterator[h5py.Dataset]:
    """Write the metadata of a light field, and yield the dataset for its pixels."""
    with arrays.create_file(path, KIND, overwrite, _estimate_max_size(record)) as file:
        file.attrs["white"] = record.white_level
        if record.is_image:
            file.attrs["is_image"] = 1
        if record.weights is not None:
            _copy_views(record.weights, _create_chunked_dataset(file, "weights", record.weights))
        if record.names is not None:
            file["names"] = record.names.astype(h5py.string_dtype())
        for name in ("positions", "disparity"):
            if getattr(record, name) is not None:
                file[name] = np.asarray(getattr(record, name))
        if record.icc_profile:
            file["icc_profile"] = np.frombuffer(record.icc_profile, np.uint8)
        yield _create_chunked_dataset(file, "views", record.pixels)


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write a light field in its stored type, one view at a time."""
    with open_streaming_output(path, record, overwrite) as dataset:
        _copy_views(record.pixels, dataset)


def _copy_views(source: Sliceable, dataset: h5py.Dataset) -> None:
    for index in np.ndindex(dataset.shape[:2]):
        dataset[index] = source[index]


def _create_chunked_dataset(file: h5py.File, name: str, like: Sliceable) -> h5py.Dataset:
    return file.create_dataset(name, like.shape, like.dtype, chunks=_get_chunk_shape(like.shape))


def _get_chunk_shape(shape: Shape) -> Shape:
    """Chunk by view and spatial tile, so that reading either one reads little else."""
    return (1, 1, min(CHUNK_SIZE, shape[2]), min(CHUNK_SIZE, shape[3]), *shape[4:])


def _estimate_max_size(record: LightFieldRecord) -> int:
    """Return an upper bound on the bytes of the record's datasets."""
    size = _DATASET_COUNT * arrays.DATASET_OVERHEAD + len(record.icc_profile or b"")
    for array in (record.pixels, record.weights):
        if array is not None:
            chunk_shape = _get_chunk_shape(array.shape)
            chunk_count = int(np.ceil(np.divide(array.shape, chunk_shape)).prod())
            size += chunk_count * (math.prod(chunk_shape) * array.dtype.itemsize + _CHUNK_OVERHEAD)
    for array in (record.positions, record.disparity):
        if array is not None:
            size += math.prod(array.shape) * array.dtype.itemsize
    if record.names is not None:  # the heap grows by doubling
        size += sum(2 * (len(name.encode()) + _STRING_OVERHEAD) for name in record.names.flat)
    return size

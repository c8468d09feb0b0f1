"""Reading the stored values of a stack (z, y, x): a measured point-spread function, or labels."""

import numpy as np
import tifffile

from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.errors import resolve_existing_path, translate_decoder_errors, wrap_read_errors
from lfgmm.io.file_sets import list_image_files
from lfgmm.io.formats.tiff_pages import select_series
from lfgmm.io.ome_tiff import SUFFIXES
from lfgmm.io.reading import read_array
from lfgmm.io.record import PathLike


def read_stack(path: PathLike) -> Array:
    """Read a multi-page TIFF, a .npy, .npz, .mat or .h5 file, or a directory of numbered images.

    The channels of colour images are averaged.
    """
    source = resolve_existing_path(path)
    if source.is_dir():
        paths = list_image_files(source)
        images = [np.atleast_3d(read_array(each)).mean(2, np.float32) for each in paths]
        if len(shapes := {image.shape for image in images}) > 1:
            raise ValueError(f"the slices in '{path}' differ in shape: {sorted(shapes)}")
        return np.array(images)
    if source.suffix.lower() not in SUFFIXES:
        values = read_array(source)
        # The readers of other array files than .npy arrange slices as a grid of views.
        is_grid = values.ndim == 4 and source.suffix.lower() != ".npy"
        return np.concatenate(values) if is_grid else values
    with wrap_read_errors(path), tifffile.TiffFile(source) as file:
        parts = select_series(file)
        check_allocation_size((len(parts), *parts[0].shape), "the stack")
        with translate_decoder_errors():
            arrays = [part.asarray() for part in parts]
    values = arrays[0] if len(arrays) == 1 else np.stack(arrays)
    return values.mean(-1, np.float32) if parts[0].axes.endswith("S") else values

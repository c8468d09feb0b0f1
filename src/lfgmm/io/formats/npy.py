"""NumPy's .npy files. One that holds objects is refused, never unpickled."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import open_atomically
from lfgmm.io.layouts.array import create_record_from_array
from lfgmm.io.layouts.axes import create_axes_note
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

# Follows the array's data, where `numpy.load` ignores it, if the shape is ambiguous.
_NOTE = re.compile(rb"lfgmm axes=([a-z ]+);")
_MAX_NOTE_SIZE = 64


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Map the array into memory."""
    array = np.lib.format.open_memmap(path, "r")
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        note = _NOTE.match(file.read(_MAX_NOTE_SIZE))
    return create_record_from_array(array, path, options, "NumPy array", note and note[1].decode())


def read_array(path: Path) -> Array:
    """Read an array of any shape and numeric type."""
    array = np.lib.format.open_memmap(path, "r")
    check_allocation_size(array.shape, "the array")
    return np.array(array)


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write the array in its type."""
    array = np.ascontiguousarray(record.read_array())
    with open_atomically(path, overwrite) as file:
        # `numpy.save` would copy the data in blocks, since the file has no descriptor.
        np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
        file.write(array.data)
        if note := create_axes_note(record):
            file.write(f"lfgmm axes={note};".encode())

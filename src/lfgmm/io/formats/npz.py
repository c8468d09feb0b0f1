"""NumPy's .npz archives."""

import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import open_atomically
from lfgmm.io.formats.variables import AXES_VARIABLE, create_variables, read_variables
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the array that is a light field."""
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    shapes = {name: _read_shape(archive, name) for name in names}

    def read_variable(name: str) -> Array:
        check_allocation_size(shapes[name], f"the array '{name}'")
        with archive.open(f"{name}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    note = str(read_variable(AXES_VARIABLE)) if AXES_VARIABLE in shapes else None
    return read_variables(shapes, read_variable, path, options, "NumPy archive, array", note)[0]


def _read_shape(archive: zipfile.ZipFile, name: str) -> Shape:
    with archive.open(f"{name}.npy") as member:
        if np.lib.format.read_magic(member) == (1, 0):
            return np.lib.format.read_array_header_1_0(member)[0]
        return np.lib.format.read_array_header_2_0(member)[0]


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write the array in its type, uncompressed."""
    with open_atomically(path, overwrite) as file:
        np.savez(file, allow_pickle=False, **create_variables(record))

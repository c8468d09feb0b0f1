"""The container of all our HDF5 files: a kind, a format version and named arrays."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.atomic_write import reserve_disk_space, write_atomically
from lfgmm.io.errors import create_damage_error, resolve_existing_path, wrap_read_errors
from lfgmm.io.record import PathLike

FORMAT_VERSION = 1
# An upper bound on the bytes of a dataset's header, link and first index node (about 4 KB).
DATASET_OVERHEAD = 8192


@contextmanager
def create_file(path: PathLike, kind: str, overwrite: bool, max_size: int) -> Iterator[h5py.File]:
    """Write a new file atomically. `max_size` is an upper bound on the bytes that will be added.

    The HDF5 library crashes the process if a write fails while it closes a file. The space is
    therefore allocated before the library opens the file; it releases the excess on closing.
    """
    header = io.BytesIO()
    with h5py.File(header, "w") as file:
        file.attrs.update(format=f"lfgmm {kind}", format_version=FORMAT_VERSION)
    with write_atomically(path, overwrite) as temporary:
        header_size = temporary.write_bytes(header.getvalue())
        reserve_disk_space(temporary, header_size + max_size)
        with h5py.File(temporary, "r+") as file:
            yield file


def check_kind(file: h5py.File, kinds: Collection[str]) -> str:
    """Return the kind of one of our files, if it is in `kinds` and its version is supported."""
    stored_format = str(file.attrs.get("format", "no format"))
    kind = stored_format.removeprefix("lfgmm ")
    if kind not in kinds:
        raise ValueError(f"it holds no lfgmm {' or '.join(kinds)}: it states {stored_format}")
    if (version := str(file.attrs.get("format_version"))) != str(FORMAT_VERSION):
        raise ValueError(
            f"it has format version {version}, and this release reads version {FORMAT_VERSION}; "
            "upgrade lfgmm"
        )
    return kind


def find_dataset(file: h5py.File, name: str) -> h5py.Dataset | None:
    """Return the dataset `name` if it exists. Refuse one that could read other files."""
    node = file
    for component in name.strip("/").split("/"):
        link = node.get(component, getlink=True) if isinstance(node, h5py.Group) else None
        if link is None:
            return None
        node = node[component] if isinstance(link, h5py.HardLink) else None
        if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
            raise ValueError(
                f"'{name}' is a link, and links are not followed; store the data itself"
            )
    return node if isinstance(node, h5py.Dataset) else None


def save_arrays(path: PathLike, kind: str, arrays: Mapping[str, Any], overwrite: bool) -> None:
    """Write named arrays and numbers."""
    max_size = sum(np.asarray(array).nbytes + DATASET_OVERHEAD for array in arrays.values())
    with create_file(path, kind, overwrite, max_size) as file:
        file.update(arrays)


def load_arrays(
    path: PathLike, kinds: Collection[str], required_names: Collection[str] = ()
) -> tuple[str, dict[str, Array]]:
    """Return the kind and the arrays of a file that `save_arrays` wrote."""
    source = resolve_existing_path(path)
    with wrap_read_errors(path), h5py.File(source) as file:
        kind = check_kind(file, kinds)
        datasets = {
            name: dataset for name in file if (dataset := find_dataset(file, name)) is not None
        }
        if missing_names := set(required_names) - set(datasets):
            raise create_damage_error(f"it lacks '{min(missing_names)}'")
        for name, dataset in datasets.items():
            check_allocation_size(dataset.shape, f"the dataset '{name}'")
        return kind, {name: dataset[()] for name, dataset in datasets.items()}

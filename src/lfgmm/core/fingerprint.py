"""A digest of inputs and settings, which decides whether stored work may be resumed."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np


def compute_fingerprint(*values: object) -> str:
    """Return a hexadecimal SHA-256 digest that changes if any of `values` does.

    A `Path` stands for the content of a file, or for the names and contents of a directory's
    visible files; a `str` is only text. An array stands for its type, shape and elements, and is
    read one slice at a time. Dataclasses, mappings, lists and tuples may be nested. Any other
    object raises `TypeError`, because its `repr` need not identify its state.
    """
    digest = hashlib.sha256()
    for token in _iterate_tokens(values):
        digest.update(len(token).to_bytes(8))
        digest.update(token)
    return digest.hexdigest()


def _iterate_tokens(value: Any) -> Iterator[bytes]:
    """Yield a prefix-free encoding of `value`: each container starts with its type and length."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | str | bytes | slice | range):
        yield repr(value).encode()
    elif isinstance(value, Path) and value.is_dir():
        visible_paths = [path for path in value.iterdir() if not path.name.startswith(".")]
        yield from _iterate_tokens({path.name: path for path in visible_paths})
    elif isinstance(value, Path):
        with value.open("rb") as file:
            yield b"file " + hashlib.file_digest(file, "sha256").digest()
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        yield from _iterate_tokens([type(value).__name__, fields])
    elif isinstance(value, Mapping):
        yield b"mapping"
        yield from _iterate_tokens(sorted(value.items(), key=lambda item: repr(item[0])))
    elif isinstance(value, list | tuple):
        yield b"sequence %d" % len(value)
        for item in value:
            yield from _iterate_tokens(item)
    elif hasattr(value, "shape") and not np.dtype(value.dtype).hasobject:
        yield f"array {np.dtype(value.dtype).str} {tuple(value.shape)}".encode()
        for index in np.ndindex(*value.shape[: min(2, max(len(value.shape) - 2, 0))]):
            yield np.asarray(value[index] if index else value).tobytes()
    else:
        raise TypeError(f"cannot compute the fingerprint of type {type(value).__name__}")

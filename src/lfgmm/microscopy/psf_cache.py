"""The disk cache of point-spread functions: one NumPy file per depth."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from lfgmm.core.cache import get_cache_root
from lfgmm.core.types import Array
from lfgmm.io.atomic_write import open_atomically
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.psf import compute_psf

MODEL_VERSION = 2  # part of the cache key: increment it when the result of compute_psf changes
MAX_CACHE_BYTES = 2**31


def get_cache_directory() -> Path:
    """Return the directory of the cached PSFs, which ``LFGMM_CACHE_DIR`` relocates."""
    return get_cache_root() / "psf"


def load_psf(optics: Optics, z: float, view_count: int, supersample: int, pitch: float) -> Array:
    """Return the result of `compute_psf`, from the cache if it is there.

    A damaged entry is recomputed, and a cache that cannot be written is not an error.
    """
    key = repr((MODEL_VERSION, optics, float(z), view_count, supersample, float(pitch)))
    path = get_cache_directory() / f"psf-{hashlib.sha256(key.encode()).hexdigest()[:32]}.npy"
    with suppress(OSError, ValueError, EOFError):
        return np.load(path, allow_pickle=False)
    psf = compute_psf(optics, z, view_count, supersample, pitch)
    with suppress(OSError), open_atomically(path, overwrite=True) as file:
        np.save(file, psf, allow_pickle=False)
    return psf


def prune_cache() -> None:
    """Delete the oldest entries beyond `MAX_CACHE_BYTES`."""
    with suppress(OSError):  # another process may prune concurrently
        entries = [(path.stat(), path) for path in get_cache_directory().glob("psf-*.npy")]
        total_bytes = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            total_bytes += status.st_size
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink()

"""The activity of neurons in a series of volumes, as the relative change of their fluorescence."""

import csv
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count, check_finite
from lfgmm.io import ome_tiff
from lfgmm.io.atomic_write import check_output_file, track_files, write_atomically
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.record import PathLike
from lfgmm.microscopy.stack_files import read_stack

DEFAULT_RADIUS = (1.5, 3.0, 3.0)  # voxels; a reconstructed point and its first neighbours
BASELINE_PERCENTILE = 20  # a neuron is assumed to rest for longer than this
MIN_BASELINE_FRACTION = 0.01  # of a trace's mean, for a neuron that is dark at rest
# The columns of a table of positions, as written by hand and by napari.
AXIS_NAMES = (("z", "y", "x"), ("axis-0", "axis-1", "axis-2"))


@track_files()
def extract_traces(
    volumes: ArrayLike | PathLike,
    positions: ArrayLike | PathLike,
    target: PathLike | None = None,
    *,
    radius: ArrayLike = DEFAULT_RADIUS,
    window: int | None = None,
    channel: int | None = None,
    overwrite: bool = False,
) -> Array:
    """Measure (F - F0) / F0 of each neuron, reading one volume at a time.

    F is the sum of a neuron's voxels, and F0 the 20th percentile of F.

    Parameters
    ----------
    volumes : path or array, (time, z, y, x)
        An .ome.tif file or a directory that `reconstruct_series` wrote.
    positions : array or path
        The voxel indices (neuron, 3) as (z, y, x), or a CSV file of them; or integer labels
        (z, y, x), or a TIFF or .npy file of them. Label 0 is the background.
    target : path, optional
        A .csv file to write, with a row per time point.
    radius : float or (z, y, x)
        In voxels. A voxel within this ellipsoid around several positions belongs to the nearest.
    window : int, optional
        Take F0 over this many frames around each one, to follow bleaching; by default over all.
    channel : int, optional
        Required if the volumes have several.
    overwrite : bool
        Replace an existing `target`.

    Returns
    -------
    float32 array, (time, neuron)
        Neurons are in the order of `positions`, or of increasing label.
    """
    paths = ome_tiff.list_volume_files(volumes) if isinstance(volumes, str | os.PathLike) else None
    if isinstance(positions, str | os.PathLike):
        positions = _read_positions(resolve_existing_path(positions))
    if window is not None:
        check_count(window, "window")
    if target is not None:
        target = Path(target).expanduser()
        if target.suffix.lower() != ".csv":
            raise ValueError(f"cannot write traces to '{target}'; use the suffix .csv")
        check_output_file(target, overwrite)
    series = _iterate_array(volumes) if paths is None else _iterate_files(paths, channel)
    first = next(series)
    positions = as_ndarray(positions)
    if positions.ndim == 3:
        labels = _check_labels(positions, first.shape)
    else:
        labels = _draw_labels(positions, radius, first.shape)
    voxel_indices = np.flatnonzero(labels)
    names, neuron_indices = np.unique(labels.ravel()[voxel_indices], return_inverse=True)
    sums: list[Array] = []
    for volume in chain([first], series):
        if volume.shape != first.shape:
            raise ValueError(f"volume {len(sums)} has shape {volume.shape}, not {first.shape}")
        sums.append(np.bincount(neuron_indices, volume.ravel()[voxel_indices]))
    traces = _normalize_traces(check_finite(np.array(sums), "the volumes"), window)
    if target is not None:
        interval = ome_tiff.read_volume_metadata(paths[0]).frame_interval if paths else None
        header = ",".join(["time" if interval else "frame", *(f"neuron_{name}" for name in names)])
        table = np.c_[np.arange(len(traces)) * (interval or 1), traces]
        with write_atomically(target, overwrite) as temporary_path:
            formats = ["%.10g"] + ["%.6g"] * len(names)
            np.savetxt(temporary_path, table, formats, ",", header=header, comments="")
    return traces


def _normalize_traces(sums: Array, window: int | None) -> Array:
    if window is None or window >= len(sums):
        baseline = np.percentile(sums, BASELINE_PERCENTILE, 0)
    else:
        baseline = ndimage.percentile_filter(sums, BASELINE_PERCENTILE, (window, 1))
    scale = np.maximum(baseline, MIN_BASELINE_FRACTION * abs(sums).mean(0))
    return ((sums - baseline) / np.where(scale > 0, scale, 1)).astype(np.float32)


def _iterate_array(volumes: object) -> Iterator[Array]:
    values = as_ndarray(volumes)
    if values.ndim != 4 or not values.size:
        raise ValueError(f"volumes must have axes (time, z, y, x), got shape {values.shape}")
    return iter(values)


def _iterate_files(paths: list[Path], channel: int | None) -> Iterator[Array]:
    for channels in chain.from_iterable(map(ome_tiff.iterate_volumes, paths)):
        if channel not in ([None, 0] if len(channels) == 1 else range(len(channels))):
            raise ParameterError(
                f"the volumes have {len(channels)} channels; pass ",
                Parameter("channel"),
                f" from 0 to {len(channels) - 1}",
            )
        yield channels[channel or 0]


def _read_positions(path: Path) -> Array:
    """Read a label volume, or a table whose three columns are (z, y, x) unless it names them."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return read_stack(path)
    with wrap_read_errors(path):
        lines = path.read_text("utf-8-sig").strip().splitlines()
        delimiter = next((mark for mark in "\t;," if lines and mark in lines[0]), " ")
        rows = [row for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True) if row]
        header = [name.strip().lower() for name in rows[0]] if rows else []
        for names in AXIS_NAMES:
            if set(names) <= set(header) and "axis-3" not in header:
                return np.array(rows[1:], str)[:, [*map(header.index, names)]].astype(float)
        try:
            return np.array(rows, float)
        except ValueError as error:
            raise ValueError(f"expected the columns z, y and x, got {header}") from error


def _check_labels(labels: Array, shape: Shape) -> Array:
    if labels.shape != shape:
        raise ValueError(f"the labels have shape {labels.shape}, but each volume has shape {shape}")
    if not (labels.min() >= 0 and 0 < labels.max() < 2**53 and not (labels % 1).any()):
        raise ValueError(
            "the labels must be integers, 0 for the background and positive for a neuron; got "
            f"values from {labels.min()} to {labels.max()}"
        )
    return labels.astype(np.int64)


def _draw_labels(positions: Array, radius: ArrayLike, shape: Shape) -> Array:
    """Label the voxels around each position with its index plus 1."""
    if positions.ndim != 2 or positions.shape[1] != 3 or not len(positions):
        raise ParameterError(
            Parameter("positions"),
            f" must be (neuron, 3) or labels of shape {shape}, got shape {positions.shape}",
        )
    radii = np.asarray(radius, float)
    if radii.shape not in ((), (3,)) or not ((radii > 0) & np.isfinite(radii)).all():
        raise ParameterError(Parameter("radius", radius), " must be one or three positive numbers")
    labels = np.zeros(shape, np.int32)
    distances = np.full(shape, np.inf, np.float32)
    for index, position in enumerate(positions.astype(float)):
        if not (abs(position - np.subtract(shape, 1) / 2) < np.divide(shape, 2)).all():
            raise ValueError(
                f"position {index}, {position.tolist()}, is outside the volume of shape {shape}; "
                "positions are voxel indices (z, y, x)"
            )
        start = np.floor(position - radii).clip(0).astype(int)
        stop = np.minimum(np.ceil(position + radii) + 1, shape).astype(int)
        box = tuple(map(slice, start, stop))
        distance = np.linalg.norm((np.moveaxis(np.mgrid[box], 0, 3) - position) / radii, axis=3)
        distance = distance.astype(np.float32)
        is_nearest = (distance <= max(1, distance.min())) & (distance < distances[box])
        labels[box][is_nearest] = index + 1
        distances[box][is_nearest] = distance[is_nearest]
    if missing := np.setdiff1d(np.arange(len(positions)), labels[labels > 0] - 1).tolist():
        raise ValueError(
            f"position {missing[0]}, {positions[missing[0]].tolist()}, repeats another"
        )
    return labels

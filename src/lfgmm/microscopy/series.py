"""From files of raw frames to OME-TIFF volumes, with one calibration and one operator."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.fingerprint import compute_fingerprint
from lfgmm.core.validation import check_count
from lfgmm.execution.progress import create_progress_bar
from lfgmm.io import ome_tiff, registry
from lfgmm.io.atomic_write import check_not_input, check_output_file, track_files
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.ome_tiff import VolumeMetadata, VoxelSize
from lfgmm.io.record import PathLike
from lfgmm.microscopy.limits import check_depth_list
from lfgmm.microscopy.optics import Optics, compute_slice_spacing
from lfgmm.microscopy.priors import create_penalty
from lfgmm.microscopy.reconstruction import (
    DEFAULT_ITERATION_COUNT,
    DEFAULT_SUPERSAMPLE,
    AnyOptics,
    VolumeReconstructor,
    resolve_optics,
)
from lfgmm.microscopy.series_input import open_series
from lfgmm.microscopy.stack_files import read_stack

PARTS_SUFFIX = ".parts"  # of the directory in which a series for a single file accumulates


@track_files()
def reconstruct_series(
    source: PathLike,
    target: PathLike,
    optics: AnyOptics | PathLike | None = None,
    z: ArrayLike | None = None,
    supersample: int | None = None,
    *,
    psf: ArrayLike | PathLike | None = None,
    field: ArrayLike | None = None,
    voxel_size: Sequence[float] | None = None,
    iterations: int = DEFAULT_ITERATION_COUNT,
    warm_iterations: int | None = None,
    prior: str | None = None,
    strength: float = 1.0,
    frame_interval: float | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> VolumeMetadata:
    """Reconstruct each raw frame of a file or a directory, holding one in memory at a time.

    A repeated call resumes an interrupted one. Each volume stores its settings and a fingerprint of
    its input, and one that differs in either is an error.

    Parameters
    ----------
    source : path
        One frame, a multi-page TIFF, a directory of numbered frames, or an array file of views.
    target : path
        An .ome.tif file, which has a time axis if there are several frames, or a directory for one
        such file per frame.
    optics, z, supersample, psf, field, iterations, prior, strength, workers, progress
        As for `reconstruct_volume`. `z` must be evenly spaced.
    voxel_size : (z, y, x), optional
        With `psf`: its z step and the size of a pixel in the specimen, in micrometres. By default
        what its file states.
    warm_iterations : int, optional
        Start each frame after the first from the previous volume, and run only this many
        iterations. For a specimen that does not move, 4 replace 12.
    frame_interval : float, optional
        The seconds between frames, to store in the output. By default what the source states.
    overwrite : bool
        Replace existing output, and do not resume. An input is never replaced.
    **options
        The options of `lfgmm.load` for raw frames, such as ``flat=``, ``dark=`` and ``frame=``.

    Returns
    -------
    VolumeMetadata
        The voxel size, the depths and the settings of the output.
    """
    source = resolve_existing_path(source)
    target = Path(target).expanduser()
    optics = resolve_optics(optics, psf)
    create_penalty(prior, strength)
    if z is not None:
        compute_slice_spacing(check_depth_list(z))
    parameters = {
        "iterations": check_count(iterations, "iterations"),
        "warm_iterations": None
        if warm_iterations is None
        else check_count(warm_iterations, "warm_iterations"),
        "prior": prior and f"{prior}, strength {strength:g}",
    }
    if optics is not None:
        parameters |= asdict(optics)
        if voxel_size is not None:
            raise ParameterError(Parameter("voxel_size"), " follows from the optics; omit it")
    is_file_output = registry.has_file_suffix(target) and not target.is_dir()
    if is_file_output:
        ome_tiff.check_volume_path(target)
        check_output_file(target, overwrite)
    if frame_interval is not None:
        ome_tiff.check_frame_interval(frame_interval)
    if isinstance(psf, str | os.PathLike):
        stack_metadata = ome_tiff.find_volume_metadata(resolve_existing_path(psf))
        if voxel_size is None and stack_metadata is not None:
            voxel_size = stack_metadata.voxel_size
        psf = read_stack(psf)
    stack = None if psf is None else as_ndarray(psf)
    check_not_input(target)
    series = open_series(source, target, optics, stack, LoadOptions(**options))
    frames, sample = series.frames, series.sample
    reconstructor = VolumeReconstructor(
        sample.channels.shape[1:],
        optics,
        z,
        supersample,
        psf=stack,
        field=field,
        positions=sample.positions,
        workers=workers,
        progress=progress,
    )
    reconstructor.calibrate(sample.channels.mean(0), sample.weights)
    if stack is not None:
        parameters["psf"] = compute_fingerprint(stack)
        parameters["field"] = "{}x{}".format(*reconstructor.volume_shape[1:])
    elif isinstance(optics, Optics):
        parameters["supersample"] = int(supersample or DEFAULT_SUPERSAMPLE)

    settings = {name: str(value) for name, value in parameters.items() if value is not None}
    depths = None if reconstructor.z is None else reconstructor.z.tolist()
    metadata = VolumeMetadata(
        _resolve_voxel_size(reconstructor, voxel_size), depths, None, settings
    )
    directory = target.with_name(target.name + PARTS_SUFFIX) if is_file_output else target
    is_joined = is_file_output and len(frames) > 1
    metadata = replace(metadata, frame_interval=frame_interval or frames[0].interval)
    outputs = {
        frame: _Output(
            target if is_file_output and not is_joined else directory / f"{frame.name}.ome.tif",
            replace(metadata, settings=settings | {"input": fingerprint}),
        )
        for frame, fingerprint in zip(frames, series.fingerprints, strict=True)
    }
    pending = [frame for frame in frames if not _check_output(outputs[frame], overwrite)]

    previous_frames = dict(zip(frames[1:], frames, strict=False))
    bar = create_progress_bar(len(pending), "frames", progress, series.read_views(pending))
    for frame, views in zip(pending, bar, strict=True):
        initials: Any = [None] * len(views.channels)
        iteration_count = iterations
        if warm_iterations and frame in previous_frames:  # from its file, so that resuming is exact
            [initials] = ome_tiff.iterate_volumes(outputs[previous_frames[frame]].path)
            iteration_count = warm_iterations
        reconstruct = partial(
            reconstructor.reconstruct, weights=views.weights, prior=prior, strength=strength
        )
        pairs = zip(views.channels, initials, strict=True)
        volume = np.stack([reconstruct(lf, iteration_count, initial=each) for lf, each in pairs])
        path, volume_metadata = outputs[frame]
        ome_tiff.write_volumes(path, [volume], "CZYX", volume.shape, volume_metadata, overwrite)
    if is_joined:
        _join_volumes([output.path for output in outputs.values()], target, metadata, overwrite)
    return metadata


class _Output(NamedTuple):
    path: Path
    metadata: VolumeMetadata


def _resolve_voxel_size(
    reconstructor: VolumeReconstructor, stated: Sequence[float] | None
) -> VoxelSize:
    """Return the voxel size: the step of `z`, and the optics' scale or else the `stated` one."""
    width = reconstructor.voxel_width
    if width is None and stated is None:
        warnings.warn(
            "the stack does not state its scale, so the output has voxels of 1 micrometre; "
            "pass voxel_size= (--voxel-size) for the true ones",
            stacklevel=4,
        )
    size = ome_tiff.check_voxel_size((width or 1,) * 3 if stated is None else stated)
    spacing = None if reconstructor.z is None else compute_slice_spacing(reconstructor.z)
    return spacing or size[0], size[1], size[2]


def _check_output(output: _Output, overwrite: bool) -> bool:
    """Return whether the volume is complete. Raise if it cannot be written."""
    with wrap_read_errors(output.path):
        stored = None if overwrite else ome_tiff.find_volume_metadata(output.path)
    if stored is None or "input" not in stored.settings:
        check_output_file(output.path, overwrite)
        return False
    expected = output.metadata
    names = [
        name
        for name in {**expected.settings, **stored.settings}
        if stored.settings.get(name) != expected.settings.get(name)
    ]
    names += ["z"] * (stored.z != expected.z)
    names += ["voxel_size"] * (stored.voxel_size != expected.voxel_size)
    if names:
        raise ParameterError(
            f"'{output.path.parent}' holds volumes that differ in {', '.join(names)}, such as "
            f"'{output.path.name}'; choose another name, or start again with ",
            Parameter("overwrite", True),
        )
    return True


def _join_volumes(
    paths: list[Path], target: Path, metadata: VolumeMetadata, overwrite: bool
) -> None:
    """Write the volumes as one file with a time axis, and then delete them."""
    first = ome_tiff.load_volume(paths[0])[0]
    volumes = (ome_tiff.load_volume(path)[0] for path in paths)
    axes = "T" + "CZYX"[-first.ndim :]
    ome_tiff.write_volumes(target, volumes, axes, (len(paths), *first.shape), metadata, overwrite)
    for path in paths:
        path.unlink()
    if not any(paths[0].parent.iterdir()):
        paths[0].parent.rmdir()

"""From files of raw frames to OME-TIFF volumes, with one calibration and one operator."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count
from lfgmm.execution.progress import create_progress_bar
from lfgmm.io import ome_tiff, registry
from lfgmm.io.atomic_write import check_output_file, check_output_path, write_atomically
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.frame_series import Frame, list_frames
from lfgmm.io.images import DecodedImage
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import PathLike
from lfgmm.lenslets.decoding import read_correction, select_lattice
from lfgmm.lenslets.lattice import Lattice
from lfgmm.lenslets.unsupported_frames import check_conventional_pitch, check_unfocused_views
from lfgmm.loading import open_light_field
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.reconstruction import DEFAULT_ITERATION_COUNT, VolumeReconstructor
from lfgmm.microscopy.volume_operator import check_depths

SETTINGS_NAME = "reconstruction.json"
# Lists the volumes that the stored settings do not describe, after a partial overwrite.
STALE_VOLUMES_KEY = "stale_volumes"
PARTS_SUFFIX = ".parts"  # of the directory in which a series for a single file accumulates
CALIBRATION_FRAME_COUNT = 8  # frames that are averaged if there is no flat field


def reconstruct_series(
    source: PathLike,
    target: PathLike,
    optics: Optics,
    z: ArrayLike,
    supersample: int = 3,
    *,
    iterations: int = DEFAULT_ITERATION_COUNT,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> None:
    """Reconstruct each raw frame of a file or a directory, holding one in memory at a time.

    A repeated call resumes an interrupted one, if its input and settings are the same.

    Parameters
    ----------
    source : path
        One frame, a multi-page TIFF, a directory of numbered frames, or an array file of views.
    target : path
        An .ome.tif file, which has a time axis if there are several frames, or a directory for one
        such file per frame.
    optics, z, supersample, iterations, workers, progress
        As for `reconstruct_volume`. `z` must be evenly spaced.
    overwrite : bool
        Replace existing output, and do not resume.
    **options
        The options of `lfgmm.load` for raw frames, such as ``flat=``, ``dark=`` and ``frame=``.
    """
    source = resolve_existing_path(source)
    target = Path(target).expanduser()
    depths = check_depths(optics, z)
    voxel_size = optics.compute_voxel_size(depths, supersample)
    check_count(iterations, "iterations")
    is_file_output = registry.has_file_suffix(target) and not target.is_dir()
    if is_file_output:
        ome_tiff.check_volume_path(target)
        check_output_file(target, overwrite)
    if target.resolve() == source.resolve():
        raise ValueError(f"the output '{target}' is also the input; choose another name")
    frames, load_options, input_digest = _prepare_input(source, LoadOptions(**options))
    shape = _read_frame(frames[0], load_options, check_design=True)[0].shape

    @cache
    def get_reconstructor() -> VolumeReconstructor:
        return VolumeReconstructor(
            shape[:4], optics, depths, supersample, workers=workers, progress=progress
        )

    def write_volume(frame: Frame, path: Path) -> None:
        lf, weights = _read_frame(frame, load_options)
        if lf.shape[:4] != shape[:4]:
            raise ValueError(f"'{frame.path}' has views {lf.shape}, but the first frame {shape}")
        volumes = [
            get_reconstructor().reconstruct(lf[..., channel], iterations, weights=weights)
            for channel in range(lf.shape[4])
        ]
        volume = volumes[0] if len(volumes) == 1 else np.stack(volumes)
        ome_tiff.save_volume(path, volume, voxel_size, overwrite=overwrite)

    if is_file_output and len(frames) == 1:
        write_volume(frames[0], target)
        return
    directory = target.with_name(target.name + PARTS_SUFFIX) if is_file_output else target
    paths = {frame: directory / f"{frame.name}.ome.tif" for frame in frames}
    settings = asdict(optics) | {
        "z": depths.tolist(),
        "supersample": int(supersample),
        "iterations": int(iterations),
        "input": input_digest,
    }
    _prepare_directory(directory, settings, list(paths.values()), overwrite, get_reconstructor)
    pending = [frame for frame, path in paths.items() if not path.exists()]
    for frame in create_progress_bar(len(pending), "frames", progress, pending):
        write_volume(frame, paths[frame])
    if is_file_output:
        _join_volumes(list(paths.values()), target, overwrite)


def _prepare_input(source: Path, options: LoadOptions) -> tuple[list[Frame], LoadOptions, str]:
    """Return the frames, the options with a calibrated lattice, and a digest of the input."""
    for name in ("views", "grid", "border", "layout"):
        if getattr(options, name) not in (None, "lenslet"):
            raise ParameterError(Parameter(name), " does not apply to a reconstruction; omit it")
    frames = list_frames(source, options)
    if len(frames) == 1 and _holds_views(frames[0].path, options):
        frames = [Frame(frames[0].path, options.frame)]
        return (
            frames,
            options,
            hashlib.sha256(_read_frame(frames[0], options)[0].tobytes()).hexdigest(),
        )
    if options.frame is not None:
        with wrap_read_errors(source):
            frames = [frames[select_frame(len(frames), options.frame)]]
    images = [_read_raw_frame(frames[0], options)]
    with wrap_read_errors(source):
        flat = read_correction(options.flat, "flat", images[0])
        dark = read_correction(options.dark, "dark", images[0])
    if flat is None and options.lattice is None:
        images += [_read_raw_frame(frame, options) for frame in frames[1:CALIBRATION_FRAME_COUNT]]
    first = images[0].pixels
    pixels = [image.pixels for image in images if image.pixels.shape == first.shape]
    with wrap_read_errors(source):
        mean_frame = np.mean(pixels, 0, np.float32)
        lattice, _ = select_lattice(mean_frame, flat, replace(options, layout="lenslet"))
        _check_lattice(lattice, first)
    digest = hashlib.sha256(repr((str(lattice), options.region, options.bayer)).encode())
    for array in (first, flat, dark):
        digest.update(b"none" if array is None else array.tobytes())
    options = replace(options, lattice=lattice, pitch=None, origin=None, angle=None)
    return frames, options, digest.hexdigest()


def _holds_views(path: Path, options: LoadOptions) -> bool:
    """Return whether `path` is an array file of decoded views, such as the output of `denoise`."""
    if options.get_specified_names("lenslet") or registry.detect_input_format(path).max_image_size:
        return False
    with open_light_field(path, options) as record:
        return not record.is_image and record.layout is None


def _check_lattice(lattice: Lattice, frame: Array) -> None:
    check_conventional_pitch(lattice.pitch, frame.shape)
    if lattice.kind != "square" or not math.isclose(lattice.aspect, 1, abs_tol=0.05):
        raise ValueError(
            f"the optical model requires square lenslets, got a {lattice}, "
            f"aspect {lattice.aspect:.3f}"
        )


def _read_raw_frame(frame: Frame, options: LoadOptions) -> DecodedImage:
    raw_options = LoadOptions(
        layout="photo", frame=frame.position, variable=options.variable, axes=options.axes
    )
    with open_light_field(frame.path, raw_options) as record, wrap_read_errors(frame.path):
        return DecodedImage(np.atleast_3d(np.array(record.pixels[0, 0])), record.white_level)


def _read_frame(
    frame: Frame, options: LoadOptions, *, check_design: bool = False
) -> tuple[Array, Array | None]:
    """Return the views (row, column, y, x, channel) without duplicate channels, and weights."""
    options = replace(options, frame=frame.position)
    with open_light_field(frame.path, options) as record, wrap_read_errors(frame.path):
        lf = record.read_float_pixels()
        lf = lf.reshape(*lf.shape[:4], -1)
        if check_design:
            check_unfocused_views(lf)
        weights = None if record.weights is None else np.array(record.weights)
    return lf if np.ptp(lf, axis=4).any() else lf[..., :1], weights


def _prepare_directory(
    directory: Path,
    settings: dict[str, Any],
    paths: list[Path],
    overwrite: bool,
    validate: Callable[[], object],
) -> None:
    """Ensure that each of `paths` that exists was computed with `settings`."""
    settings_path = directory / SETTINGS_NAME
    stored = _read_settings(settings_path, ignore_errors=overwrite)
    changed = [name for name, value in settings.items() if stored.get(name) != value]
    stale_names = {path.name for path in directory.glob("*.ome.tif")}
    if not changed:
        stale_names &= set(stored.get(STALE_VOLUMES_KEY, ()))
    if stored and not overwrite:
        differences = [f"differ in {', '.join(changed)}"] if changed else []
        differences += [
            f"have other settings, such as '{path.name}'"
            for path in paths
            if path.name in stale_names
        ]
        if differences:
            raise ParameterError(
                f"'{directory}' holds volumes that {differences[0]}; choose another name, or start "
                "again with ",
                Parameter("overwrite", True),
            )
    else:
        for path in paths:
            check_output_path(path, overwrite)
        validate()  # a request that will be refused must not delete earlier results
        for path in paths:
            path.unlink(missing_ok=True)
            stale_names.discard(path.name)
    content = settings | ({STALE_VOLUMES_KEY: sorted(stale_names)} if stale_names else {})
    if content != stored:
        with write_atomically(settings_path, overwrite=True) as temporary_path:
            temporary_path.write_text(json.dumps(content, indent=2))


def _read_settings(path: Path, *, ignore_errors: bool) -> dict[str, Any]:
    """Return the stored settings, which are empty if there is no such file."""
    try:
        with wrap_read_errors(path):
            return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError:
        if ignore_errors:
            return {}
        raise


def _join_volumes(paths: list[Path], target: Path, overwrite: bool) -> None:
    """Write the volumes as one file with a time axis, and then delete them."""
    first, voxel_size = ome_tiff.load_volume(paths[0])
    volumes = (ome_tiff.load_volume(path)[0] for path in paths)
    axes = "T" + "CZYX"[-first.ndim :]
    ome_tiff.write_volumes(target, volumes, axes, (len(paths), *first.shape), voxel_size, overwrite)
    directory = paths[0].parent
    for path in (*paths, directory / SETTINGS_NAME):
        path.unlink()
    if not any(directory.iterdir()):
        directory.rmdir()

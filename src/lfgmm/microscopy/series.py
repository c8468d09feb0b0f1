"""From files of raw frames to OME-TIFF volumes, with one calibration and one operator."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.fingerprint import compute_fingerprint
from lfgmm.core.types import Array
from lfgmm.core.validation import check_count
from lfgmm.execution.progress import create_progress_bar
from lfgmm.io import ome_tiff, registry
from lfgmm.io.atomic_write import check_not_input, check_output_file, track_files
from lfgmm.io.errors import resolve_existing_path, wrap_read_errors
from lfgmm.io.frame_series import Frame, list_frames
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.ome_tiff import VolumeMetadata
from lfgmm.io.reading import read_frames
from lfgmm.io.record import LightFieldRecord, PathLike, RawFrame
from lfgmm.lenslets.decoding import read_correction, select_lattice
from lfgmm.lenslets.lattice import Lattice
from lfgmm.lenslets.unsupported_frames import check_conventional_pitch, check_unfocused_views
from lfgmm.loading import decode_raw_frame, open_light_field
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.reconstruction import DEFAULT_ITERATION_COUNT, VolumeReconstructor
from lfgmm.microscopy.volume_operator import check_depths

PARTS_SUFFIX = ".parts"  # of the directory in which a series for a single file accumulates
CALIBRATION_FRAME_COUNT = 8  # frames that are averaged if there is no flat field


@track_files()
def reconstruct_series(
    source: PathLike,
    target: PathLike,
    optics: Optics,
    z: ArrayLike,
    supersample: int = 3,
    *,
    iterations: int = DEFAULT_ITERATION_COUNT,
    frame_interval: float | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> None:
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
    optics, z, supersample, iterations, workers, progress
        As for `reconstruct_volume`. `z` must be evenly spaced.
    frame_interval : float, optional
        The seconds between frames, to store in the output. By default what the source states.
    overwrite : bool
        Replace existing output, and do not resume. An input is never replaced.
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
    check_not_input(target)
    if frame_interval is not None:
        ome_tiff.check_frame_interval(frame_interval)
    series = _open_series(source, target, LoadOptions(**options))
    frames = series.frames

    parameters = asdict(optics) | {"supersample": int(supersample), "iterations": int(iterations)}
    settings = {name: str(value) for name, value in parameters.items()}
    metadata = VolumeMetadata(voxel_size, depths.tolist(), None, settings)
    directory = target.with_name(target.name + PARTS_SUFFIX) if is_file_output else target
    is_joined = is_file_output and len(frames) > 1
    outputs = {
        frame: _Output(
            target if is_file_output and not is_joined else directory / f"{frame.name}.ome.tif",
            replace(metadata, settings=settings | {"input": fingerprint}),
        )
        for frame, fingerprint in zip(frames, series.fingerprints, strict=True)
    }
    pending = [frame for frame in frames if not _check_output(outputs[frame], overwrite)]

    reconstructor = None
    bar = create_progress_bar(len(pending), "frames", progress, series.read_views(pending))
    for frame, (lf, weights) in zip(pending, bar, strict=True):
        if reconstructor is None:
            with wrap_read_errors(frame.path):
                check_unfocused_views(lf)
            reconstructor = VolumeReconstructor(
                lf.shape[:4], optics, depths, supersample, workers=workers, progress=progress
            )
        channels = np.moveaxis(lf, 4, 0)
        volume = np.stack(
            [reconstructor.reconstruct(c, iterations, weights=weights) for c in channels]
        )
        path, volume_metadata = outputs[frame]
        ome_tiff.write_volumes(path, [volume], "CZYX", volume.shape, volume_metadata, overwrite)
    if is_joined:
        metadata = replace(metadata, frame_interval=frame_interval or frames[0].interval)
        _join_volumes([output.path for output in outputs.values()], target, metadata, overwrite)


class _Output(NamedTuple):
    path: Path
    metadata: VolumeMetadata


@dataclass(frozen=True)
class _Series:
    """The frames to reconstruct, each with the fingerprint of all that its views depend on."""

    frames: list[Frame]
    fingerprints: list[str]
    options: LoadOptions  # with the calibrated lattice
    is_grey: bool  # whether the channels of every frame are identical
    decoded_views: LightFieldRecord | None = None  # if the source is not raw

    def read_views(self, frames: Sequence[Frame]) -> Iterator[tuple[Array, Array | None]]:
        """Yield the views (row, column, y, x, channel) and the weights of each of `frames`."""
        images = read_frames(frames, self.options)
        for frame in frames:
            record = self.decoded_views
            if record is None:
                raw_frame = RawFrame(next(images), "lenslet")
                with wrap_read_errors(frame.path):
                    record = decode_raw_frame(raw_frame, self.options)
                    record = record.select(None, self.options.region)
            lf = record.read_float_pixels()
            lf = lf.reshape(*lf.shape[:4], -1)
            weights = None if record.weights is None else np.array(record.weights)
            yield lf[..., :1] if self.is_grey else lf, weights


def _open_series(source: Path, target: Path, options: LoadOptions) -> _Series:
    """List the frames, calibrate the lattice, and read each frame once for its fingerprint."""
    for name in ("views", "grid", "border", "layout", "gamma"):
        if getattr(options, name) not in (None, "lenslet"):
            raise ParameterError(Parameter(name), " does not apply to a reconstruction; omit it")
    frames = list_frames(source, options, target)
    if len(frames) == 1 and _holds_views(frames[0].path, options):
        with open_light_field(frames[0].path, options) as record, wrap_read_errors(source):
            lf = record.read_float_pixels()
            weights = None if record.weights is None else np.array(record.weights)
        is_grey = lf.ndim == 4 or not np.ptp(lf, axis=4).any()
        record = LightFieldRecord(lf, 1, weights=weights)
        frames = [Frame(frames[0].path, options.frame)]
        return _Series(frames, [compute_fingerprint(lf, weights)], options, is_grey, record)
    if options.frame is not None:
        with wrap_read_errors(source):
            frames = [frames[select_frame(len(frames), options.frame)]]

    first = next(read_frames(frames[:1], options))
    total = np.zeros(first.pixels.shape, np.float32)
    is_grey = options.bayer is None
    pixel_fingerprints = []
    for index, image in enumerate(read_frames(frames, options)):
        if image.pixels.shape != total.shape:
            raise ValueError(
                f"'{frames[index].path}' has shape {image.pixels.shape}, but the first frame has "
                f"shape {total.shape}"
            )
        if index < CALIBRATION_FRAME_COUNT:
            total += image.pixels
        is_grey = is_grey and bool((image.pixels == image.pixels[..., :1]).all())
        pixel_fingerprints.append(compute_fingerprint(image.pixels, image.white_level))
    with wrap_read_errors(source):
        flat = read_correction(options.flat, "flat", first)
        dark = read_correction(options.dark, "dark", first)
        mean_frame = total / min(len(frames), CALIBRATION_FRAME_COUNT)
        lattice, _ = select_lattice(mean_frame, flat, replace(options, layout="lenslet"))
        _check_lattice(lattice, first.pixels)
    options = replace(options, lattice=lattice, pitch=None, origin=None, angle=None, frame=None)
    # The text of a lattice is rounded, so it does not depend on the order of floating-point sums.
    common = compute_fingerprint(
        replace(options, flat=flat, dark=dark, lattice=str(lattice)), is_grey
    )
    fingerprints = [compute_fingerprint(common, each) for each in pixel_fingerprints]
    return _Series(frames, fingerprints, options, is_grey)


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


def _check_output(output: _Output, overwrite: bool) -> bool:
    """Return whether the volume is complete. Raise if it cannot be written."""
    with wrap_read_errors(output.path):
        stored = None if overwrite else ome_tiff.find_volume_metadata(output.path)
    if stored is None or "input" not in stored.settings:
        check_output_file(output.path, overwrite)
        return False
    expected = output.metadata
    names = [name for name, text in expected.settings.items() if stored.settings.get(name) != text]
    names += ["z"] * (stored.z != expected.z)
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

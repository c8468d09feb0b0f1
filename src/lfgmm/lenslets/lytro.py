"""Decoding a Lytro capture according to the load options."""

from functools import cached_property

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_allocation_size
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.colour import encode_srgb
from lfgmm.io.formats.lytro_metadata import CaptureMetadata
from lfgmm.io.images import orient_array
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord, RawFrame
from lfgmm.lenslets.decoding import get_view_count, get_views_per_pitch
from lfgmm.lenslets.reconstruction import Reconstruction, reconstruct_light_field
from lfgmm.lenslets.sampling import compute_sample_offsets, list_square_columns
from lfgmm.lenslets.sensor import LensletFrame, create_frame
from lfgmm.lenslets.white_images import read_white_image

WHITE_LEVEL = 65535
# A capture is one frame, and its metadata states its lattice, colour filters and black level.
INAPPLICABLE_OPTIONS = ("border", "frame", "pitch", "origin", "angle", "lattice", "bayer", "dark")


def decode_lytro_frame(raw_frame: RawFrame, options: LoadOptions) -> LightFieldRecord:
    """Return the record of a capture. Its views are reconstructed when they are first read."""
    for name in INAPPLICABLE_OPTIONS:
        if getattr(options, name) is not None:
            raise ParameterError(Parameter(name), " does not apply to a Lytro input; omit it")
    gamma = "srgb" if options.gamma is None else options.gamma
    if gamma not in ("srgb", "linear"):
        raise ParameterError(Parameter("gamma"), f" must be 'linear' or 'srgb', got {gamma!r}")
    metadata: CaptureMetadata = raw_frame.metadata
    white = None
    vignetting_source = "the capture"
    if options.flat is not None:
        white, white_path = read_white_image(options.flat, metadata)
        vignetting_source = white_path.name
    white_lattice = None if white is None else white.lattice
    frame = create_frame(raw_frame.image.pixels[..., 0], metadata, white_lattice)
    pitch = frame.lattice.pitch
    grid = options.grid or (get_view_count(frame.lattice),) * 2
    if max(grid) > pitch + 1:
        raise ParameterError(
            Parameter("grid", grid), f" exceeds the lenslet pitch of {pitch:.1f} pixels"
        )
    offsets = compute_sample_offsets(grid, pitch / get_views_per_pitch(frame.lattice, options))
    views = DevelopedViews(frame, white, metadata, offsets, gamma)
    return LightFieldRecord(
        _apply_orientation(views, metadata.orientation),
        WHITE_LEVEL,
        detection_source=f"raw Lytro capture, {frame.lattice}; vignetting from {vignetting_source}",
        layout="lenslet",
        gamma=gamma,
        camera=metadata.settings,
    )


class DevelopedViews:
    """The uint16 views (row, column, y, x, colour) of a capture, computed once when sliced."""

    def __init__(
        self,
        frame: LensletFrame,
        white: LensletFrame | None,
        metadata: CaptureMetadata,
        offsets: Array,
        gamma: str,
    ) -> None:
        row_count, column_count = frame.centres.shape
        self.shape = (*offsets.shape, row_count, len(list_square_columns(column_count)), 3)
        check_allocation_size(self.shape, "the light field")
        self.dtype = np.dtype(np.uint16)
        self._frame = frame
        self._white = white
        self._offsets = offsets
        self._white_balance = metadata.white_balance / metadata.white_balance.min()
        # A negative bias would make saturated highlights grey.
        exposure = 2 ** max(metadata.exposure_bias, 0)
        self._matrix = np.float32(WHITE_LEVEL * exposure * metadata.colour_matrix.T)
        levels = np.linspace(0, 1, WHITE_LEVEL + 1)
        levels = encode_srgb(levels) if gamma == "srgb" else levels
        self._tone_curve = np.rint(WHITE_LEVEL * levels).astype(np.uint16)
        self._views = np.empty(self.shape, self.dtype)
        self._is_developed = np.zeros(offsets.shape, bool)

    @cached_property
    def _reconstruction(self) -> Reconstruction:
        return reconstruct_light_field(self._frame, self._white, self._white_balance)

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        is_missing = np.zeros_like(self._is_developed)
        is_missing[index[:2]] = ~self._is_developed[index[:2]]
        if is_missing.any():
            reconstruction = self._reconstruction

            def develop_view(position: tuple[int, ...]) -> None:
                light = reconstruction.render_view(self._offsets[position]) @ self._matrix
                levels = (light + 0.5).clip(0, WHITE_LEVEL).astype(np.uint16)
                self._views[position] = self._tone_curve[levels]
                self._is_developed[position] = True

            positions = list(map(tuple, np.argwhere(is_missing)))
            list(TileExecutor(progress=False).map_items(develop_view, positions, "decoding"))
        return self._views[index]


def _apply_orientation(views: Sliceable, orientation: int) -> LazySlice:
    """Apply an EXIF orientation to the pixels and, since it turns the camera, to the views."""
    indices = orient_array(np.arange(4).reshape(2, 2), orientation)
    is_transposed = abs(indices[0, 1] - indices[0, 0]) == 2
    box = [slice(None, None, 1 if index > indices[0, 0] else -1) for index in indices.flat[2:0:-1]]
    return LazySlice(views, box * 2, (1, 0, 3, 2, 4) if is_transposed else None)

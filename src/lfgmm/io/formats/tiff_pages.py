"""The pages of a TIFF file as one lazy array of greyscale or RGB samples."""

import html
import math
import re
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.io.errors import create_damage_error, translate_decoder_errors
from lfgmm.io.images import (
    DecodedImage,
    create_image,
    filter_icc_profile,
    orient_array,
)

_ORIENTATION_TAG = 274
_MAX_THUMBNAIL_SCALE = 0.5
_OME_PLANE_COUNT = re.compile(r"""\b(?:Size[ZCT]|PlaneCount|NumPlanes)\s*=\s*["'](\d+)""")
_MIN_BYTES_PER_PLANE = 16  # a page header has over 100, and is counted at most four times
_SECONDS_PER_UNIT = {
    "microsecond": 1e-6,
    "millisecond": 1e-3,
    "second": 1,
    "minute": 60,
    "hour": 3600,
}


class TiffPages:
    """An upright array (*page_shape, y, x[, sample]), whose pages are decoded as it is sliced.

    `page_axes` has tifffile's letter for each axis of `page_shape`.
    """

    def __init__(self, file: tifffile.TiffFile) -> None:
        file.filehandle.set_lock(True)  # tiles are read from several threads
        self._series: list[Any] = select_series(file)
        series = self._series[0]
        page = series.keyframe
        self._page: Any = page
        if page.imagedepth > 1:
            raise ValueError("volumetric TIFF pages are not supported; save a page for each view")
        check_allocation_size(page.shape, "the image")
        self._orientation = int(page.tags.valueof(_ORIENTATION_TAG, 1))
        self._page_count = series.size // page.size
        # Letters after Y are samples or axes of length 1; tifffile's Q is an unlabelled axis.
        labelled_lengths = [("I", len(self._series))] + [
            (letter, length)
            for letter, length in zip(series.axes.partition("Y")[0], series.shape, strict=False)
            if letter != "S"
        ]
        labelled_lengths = [(a, n) for a, n in labelled_lengths if n > 1 or a == "Q"]
        self.page_axes = "".join(letter for letter, _ in labelled_lengths)
        self.page_shape: Shape = tuple(length for _, length in labelled_lengths)
        if math.prod(self.page_shape) != len(self._series) * self._page_count:
            self.page_axes = "I"
            self.page_shape = (len(self._series) * self._page_count,)

        empty_page = self._convert(np.zeros((1, 1, page.samplesperpixel), page.dtype))
        self.dtype = empty_page.dtype
        self.white_level = get_white_level(self.dtype)
        if self.dtype.kind == "u" and page.photometric != PHOTOMETRIC.PALETTE:
            self.white_level = self._get_stored_maximum()
        self.sample_count = empty_page.shape[2]
        self.has_alpha = any(page.extrasamples[-1:])
        self.icc_profile = filter_icc_profile(page.iccprofile, self.sample_count - self.has_alpha)
        size = (page.imagelength, page.imagewidth)
        self.image_shape: Shape = size[::-1] if self._orientation > 4 else size
        if self.sample_count > 1:
            self.image_shape += (self.sample_count,)

    @property
    def shape(self) -> Shape:
        """The page axes, then those of an image."""
        return (*self.page_shape, *self.image_shape)

    def __getitem__(self, index: Any) -> Array:
        index = np.index_exp[index]
        axis_count = len(self.page_shape)
        page_indices = np.arange(math.prod(self.page_shape)).reshape(self.page_shape)
        page_indices = page_indices[index[:axis_count]]
        region = index[axis_count:]
        region_shape = np.broadcast_to(0, self.image_shape)[region].shape
        check_allocation_size((*page_indices.shape, *region_shape), "the array")
        result = np.empty((*page_indices.shape, *region_shape), self.dtype)
        for position in np.ndindex(page_indices.shape):
            result[position] = self._read_page(int(page_indices[position]))[region]
        return result

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[()], dtype)

    def create_image(self, samples: Array) -> DecodedImage:
        """Create the image of (y, x[, sample]) from this array."""
        image = create_image(samples, self.has_alpha, self.icc_profile)
        return image._replace(white_level=self.white_level)

    def _read_page(self, index: int) -> Array:
        series = self._series[index // self._page_count]
        index %= self._page_count
        page = self._page
        with translate_decoder_errors(), series.parent.filehandle.lock:
            if series.dataoffset is None:
                if (stored_page := series[index]) is None:
                    raise create_damage_error(f"plane {index} that its metadata states is missing")
                handle = stored_page.parent.filehandle  # the other files of a set are closed
                with closing(handle) if handle.closed else nullcontext():
                    handle.open()
                    samples = stored_page.asarray()
            else:  # ImageJ gives a large stack only one page header
                file = series.parent
                file.filehandle.seek(series.dataoffset + index * page.nbytes)
                samples = file.filehandle.read_array(file.byteorder + page.dtype.char, page.size)
        samples = np.moveaxis(samples.reshape(page.shaped)[:, 0], 0, 2)
        samples = self._convert(samples.reshape(page.imagelength, page.imagewidth, -1))
        return orient_array(samples, self._orientation).reshape(self.image_shape)

    def _get_stored_maximum(self) -> int:
        return 255 if self._page.bitspersample == 1 else 2**self._page.bitspersample - 1

    def _convert(self, samples: Array) -> Array:
        """Convert (y, x, sample) from the page's photometric interpretation."""
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE:
            colormap = page.colormap.T
            # Most programs fill the 16-bit colormap with 8-bit values, times 256 or 257.
            is_8_bit = not (colormap % 256).any() or not (colormap % 257).any()
            colormap = (colormap >> 8).astype(np.uint8) if is_8_bit else colormap
            return colormap.take(samples[..., 0], 0, mode="clip")
        if samples.dtype == bool:
            samples = samples * np.uint8(255)
        maximum = 1 if samples.dtype.kind == "f" else self._get_stored_maximum()
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            return np.dstack([maximum - samples[..., 0], samples[..., 1:]])
        if page.photometric == PHOTOMETRIC.SEPARATED and samples.shape[2] >= 4:
            rgb = (maximum - samples[..., :3]) * (1 - samples[..., 3:4] / maximum)
            rgb = rgb if maximum == 1 else np.rint(rgb)
            return np.dstack([rgb.astype(samples.dtype), samples[..., 4:]])
        return samples


def is_supported(page: tifffile.TiffPage) -> bool:
    """Return whether `TiffPages` converts the page's colour space. Pillow decodes the others."""
    is_decoded_to_rgb = page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
    if page.photometric == PHOTOMETRIC.YCBCR:
        return is_decoded_to_rgb
    return page.photometric not in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB)


def _check_page_chain(file: tifffile.TiffFile) -> None:
    """Raise if the last page links to another, where tifffile would only log a warning."""
    file.filehandle.seek(file.pages.next_page_offset or 0)
    if any(file.filehandle.read(file.tiff.offsetsize)):
        raise create_damage_error(f"page {len(file.pages) + 1} is missing")


def list_ome_files(file: tifffile.TiffFile) -> set[Path]:
    """Return the files that the OME metadata names as parts of its images."""
    names = set(re.findall(r'FileName="([^"]+)"', file.ome_metadata or ""))
    return {Path(file.filehandle.dirname, html.unescape(name)) for name in names}


def _check_ome_plane_count(file: tifffile.TiffFile) -> None:
    """Raise if the files cannot hold the stated planes, for each of which tifffile allocates."""
    tags = re.findall(r"<(?:\w+:)?(?:Pixels|TiffData)\s[^<>]*", file.ome_metadata or "")
    plane_count = sum(math.prod(map(int, _OME_PLANE_COUNT.findall(tag))) for tag in tags)
    byte_count = sum(path.stat().st_size for path in list_ome_files(file) if path.is_file())
    if plane_count * _MIN_BYTES_PER_PLANE > file.filehandle.size + byte_count:
        raise create_damage_error("most planes that its OME metadata states are missing")


def get_frame_interval(series: tifffile.TiffPageSeries) -> float | None:
    """Return the mean seconds between the time points of an OME or ImageJ series, if stated."""
    scale = _SECONDS_PER_UNIT.get(series.coord_units.get("T", ""))
    times = series.coords.get("T", ())
    return scale * float(np.diff(times).mean()) if scale and len(set(times)) > 1 else None


def select_series(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """Return all series but thumbnails. Pages that were appended singly are separate series."""
    _check_page_chain(file)
    _check_ome_plane_count(file)
    largest = max(file.series, key=lambda series: series.keyframe.size, default=None)
    if largest is None or not largest.size or largest.dtype is None:
        raise create_damage_error("it has no pixels")
    is_cut = len(file.pages) == 1 and file.filehandle.size > 2 * largest.keyframe.nbytes
    if is_cut and largest.kind != "imagej" and (file.imagej_metadata or {}).get("images", 1) > 1:
        raise create_damage_error("planes that its ImageJ metadata states are missing")
    selected = []
    for series in file.series:
        page = series.keyframe
        if (series.shape, series.dtype) == (largest.shape, largest.dtype):
            selected.append(series)
        elif not page.is_reduced and (
            page.imagewidth > _MAX_THUMBNAIL_SCALE * largest.keyframe.imagewidth
        ):
            raise ValueError(
                f"its pages differ, {largest.shape} of {largest.dtype} and {series.shape} of "
                f"{series.dtype}; keep one light field in a file"
            )
    return selected

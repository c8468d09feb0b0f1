"""The frames of a burst, read on demand from a video, a directory or a sequence."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.io.images import DecodedImage
from lfgmm.io.photos import Photo, as_photo, convert_decoded_image, iterate_frames
from lfgmm.stereo.burst_selection import CAPTURE_ADVICE
from lfgmm.stereo.burst_tracking import reduce_frame

type BurstSource = str | os.PathLike[str] | Sliceable | Sequence[Photo]

MAX_CHANNEL_COUNT = 4


@dataclass(frozen=True)
class FrameReader:
    """Reads frames (y, x, channel), reduced to `max_size` pixels along their longer side.

    8-bit frames keep their type, and others become float32.
    """

    source: BurstSource
    max_size: int | None = None

    def __post_init__(self) -> None:
        shape = getattr(self.source, "shape", None)
        if shape is not None and len(shape) not in (3, 4):
            raise ValueError(
                f"a burst has axes (frame, y, x) or (frame, y, x, channel), got shape {shape}"
            )
        if shape is None and not isinstance(self.source, str | os.PathLike | Sequence):
            raise TypeError(
                "a burst is a path, an array or a list of frames, as it is read twice; got "
                f"{type(self.source).__name__}"
            )

    def read_frames(self, indices: Sequence[int] | None = None) -> Iterator[Array]:
        """Yield the frames at the ascending `indices`, or all frames."""
        return map(self._reduce_frame, self._read_full_frames(indices))

    def read_shapes(self) -> tuple[Shape, Shape]:
        """Return the shape of the first frame, before and after its reduction."""
        for frame in self._read_full_frames(None):
            return frame.shape, self._reduce_frame(frame).shape
        raise ValueError(f"the burst has no frames. {CAPTURE_ADVICE}")

    def _reduce_frame(self, frame: Array) -> Array:
        if self.max_size is None:
            return frame
        height, width = frame.shape[:2]
        return reduce_frame(frame, height * width * (self.max_size / max(height, width)) ** 2)

    def _read_full_frames(self, indices: Sequence[int] | None) -> Iterator[Array]:
        source = self.source
        frames: Iterator[Array]
        if isinstance(source, str | os.PathLike):
            frames = map(_convert_decoded_frame, iterate_frames(Path(source), indices))
        else:
            count = len(source) if isinstance(source, Sequence) else source.shape[0]
            frames = (_convert_frame(source[index]) for index in indices or range(count))
        for frame in map(np.atleast_3d, frames):
            if frame.shape[2] > MAX_CHANNEL_COUNT:
                raise ValueError(
                    f"frames have axes (y, x, channel) with at most {MAX_CHANNEL_COUNT} channels, "
                    f"got shape {frame.shape}"
                )
            yield np.ascontiguousarray(frame)


def read_first_frame(path: Path) -> DecodedImage:
    """Decode the first frame of a video or a directory, with its type and colour profile."""
    for frame in iterate_frames(path):
        return frame
    raise ValueError(f"'{path}' has no frames. {CAPTURE_ADVICE}")


def _convert_decoded_frame(image: DecodedImage) -> Array:
    is_8_bit = image.pixels.dtype == np.uint8 and image.white_level == 255
    return image.pixels if is_8_bit else convert_decoded_image(image)


def _convert_frame(frame: Photo) -> Array:
    if isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.ndim in (2, 3):
        return frame
    return as_photo(frame)

"""MP4, MOV, AVI and WebM video, through the LGPL build of FFmpeg that OpenCV bundles."""

import re
from collections.abc import Collection, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import cv2

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import registry
from lfgmm.io.errors import create_damage_error
from lfgmm.io.images import DecodedImage
from lfgmm.io.layouts import composite
from lfgmm.io.layouts.axes import select_frame
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import LightFieldRecord

# AVI and WebM state the duration of their longest track, which may be the sound.
MAX_MISSING_DURATION = 0.25  # seconds
MAX_RETRY_COUNT = 1000  # packets after one that cannot be decoded, in search of another that can


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Decode the frames as one row of views, or split one of them."""
    decoded = read_video_frames(path, None if options.frame is None else [options.frame])
    frames: list[DecodedImage] = []
    for pixels in stack.enter_context(closing(decoded)):
        if frames and composite.is_single_frame_requested(path, options):
            raise ParameterError("it is a video; pass ", Parameter("frame"), " to select a frame")
        check_allocation_size((len(frames) + 1, *pixels.shape), "the video")
        frames.append(DecodedImage(pixels, 255))
    if composite.is_single_frame_requested(path, options):
        return composite.split_image(frames[0], path, options, b"")
    record = composite.join_frames(frames, options, f"{len(frames)} video frames")
    return replace(record, is_grid_guessed=options.grid is None and len(frames) > 2)


def read_video_frames(
    path: Path, indices: Collection[int] | None = None
) -> Generator[Array, None, None]:
    """Yield upright uint8 frames (y, x, 3) as a player shows them: all, or those at `indices`."""
    with path.open("rb") as file:
        header = file.read(registry.SIGNATURE_SIZE)
    if not re.match(registry.VIDEO_SIGNATURE, header, re.DOTALL):  # FFmpeg would follow a playlist
        raise create_damage_error("no MP4, MOV, AVI or WebM header")
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        frame_count = 0
        last_time = 0.0
        while capture.grab():
            last_time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if indices is None or frame_count in indices:
                yield cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
            if indices is not None and frame_count >= max(indices, default=0):
                return
            frame_count += 1
        stated_count = capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if header.startswith((b"RIFF", b"\x1aE")):
            stated_time = (stated_count - 1) / capture.get(cv2.CAP_PROP_FPS)
            is_truncated = stated_time > last_time + MAX_MISSING_DURATION
        else:  # the stated count includes the frames that an edit list hides
            is_truncated = _has_truncated_box(path)
        retry_count = min(int(stated_count) - frame_count, MAX_RETRY_COUNT)
        has_gap = any(capture.grab() for _ in range(retry_count))
        if not frame_count or (frame_count < stated_count and is_truncated) or has_gap:
            raise create_damage_error(f"only the first {frame_count} frames can be decoded")
        if indices is not None:
            select_frame(frame_count, max(indices))
    finally:
        capture.release()


def _has_truncated_box(path: Path) -> bool:
    """Return whether an MP4 or MOV file ends inside a box. OpenCV reports no read errors."""
    offset = 0
    with path.open("rb") as file:
        while len(header := file.read(16)) == 16 and (size := int.from_bytes(header[:4])):
            offset += max(int.from_bytes(header[8:]) if size == 1 else size, 8)
            file.seek(min(offset, path.stat().st_size))
    return offset > path.stat().st_size

"""Encoding of animations as GIF, WebP and MP4."""

import importlib.util
import io
import os
from collections.abc import Sequence
from pathlib import Path

import joblib
import numpy as np
from PIL import Image, ImageCms

from lfgmm.core.types import Array
from lfgmm.io.atomic_write import reserve_disk_space, write_atomically

ANIMATION_SUFFIXES = (".gif", ".webp", ".mp4")
MAX_FRAME_SIZE = 1024  # pixels
FRAME_RATE = 20  # per second; GIF stores a delay in whole hundredths of a second
WEBP_QUALITY = 90
H264_RATE_FACTOR = 18  # visually lossless, according to x264
PALETTE_FRAME_COUNT = 4


def check_animation_path(path: Path) -> None:
    """Raise if an animation cannot be written with the suffix of `path`."""
    if path.suffix.lower() not in ANIMATION_SUFFIXES:
        raise ValueError(f"cannot write an animation to '{path}'; use .gif, .webp or .mp4")


def write_frames(
    path: Path, frames: Sequence[Array], overwrite: bool, icc_profile: bytes | None = None
) -> None:
    """Write 8-bit RGB frames (y, x, 3), whose colours `icc_profile` describes, as a loop."""
    suffix = path.suffix.lower()
    images = [Image.fromarray(frame) for frame in frames]
    profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile)) if icc_profile else None
    if profile and profile.profile.xcolor_space.strip() != "RGB":
        profile = icc_profile = None  # a grey profile does not describe RGB frames
    if profile and suffix != ".webp":  # the other formats are displayed as sRGB
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
        images = [transform.apply(image) for image in images]
    with write_atomically(path, overwrite) as temporary:
        if suffix == ".mp4":
            _write_mp4(temporary, images)
        elif suffix == ".gif":
            temporary.write_bytes(_encode_loop(_quantize_frames(images), "GIF", optimize=False))
        else:
            options = {"quality": WEBP_QUALITY, "method": 0, "icc_profile": icc_profile or b""}
            temporary.write_bytes(_encode_loop(images, "WEBP", **options))


def _quantize_frames(images: list[Image.Image]) -> list[Image.Image]:
    """Use one palette for all frames, because colours would flicker with one palette each."""
    samples = images[:: max(1, len(images) // PALETTE_FRAME_COUNT)]
    palette = Image.fromarray(np.vstack([np.asarray(image)[::2, ::2] for image in samples]))
    palette = palette.quantize()
    return [image.quantize(palette=palette) for image in images]


def _encode_loop(images: list[Image.Image], image_format: str, **options: object) -> bytes:
    buffer = io.BytesIO()
    images[0].save(
        buffer,
        image_format,
        save_all=True,
        append_images=images[1:],
        duration=1000 // FRAME_RATE,
        loop=0,
        **options,
    )
    return buffer.getvalue()


def _write_mp4(path: Path, images: list[Image.Image]) -> None:
    """Write H.264, which phones play, if the extra h264 is installed, and otherwise VP9."""
    width, height = images[0].size
    padding = [(0, height % 2), (0, width % 2), (0, 0)]  # chroma subsampling needs even sizes
    frames = [np.pad(np.asarray(image), padding, "edge") for image in images]
    (_write_h264 if importlib.util.find_spec("av") else _write_vp9)(path, frames)


def _write_h264(path: Path, frames: list[Array]) -> None:
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        stream = container.add_stream("libx264", FRAME_RATE, {"crf": str(H264_RATE_FACTOR)})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "yuv420p"
        encoder.thread_count = joblib.cpu_count()
        # BT.601, with which the frames are converted. Players assume BT.709 for large videos.
        encoder.colorspace = 6
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    path.write_bytes(buffer.getvalue())


def _write_vp9(path: Path, frames: list[Array]) -> None:
    import cv2

    codec = cv2.VideoWriter.fourcc(*"vp09")
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, FRAME_RATE, frames[0].shape[1::-1])
    try:
        for frame in frames:
            writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
    finally:
        writer.release()
    # OpenCV reports no write errors. After one, the file cannot grow, or lacks frames.
    size = path.stat().st_size
    reserve_disk_space(path, size + 2**16)
    os.truncate(path, size)
    reader = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    frame_count = sum(1 for _ in iter(reader.grab, False))
    reader.release()
    if frame_count != len(frames):
        raise OSError(
            f"cannot write '{path.name}': incomplete, {frame_count} of {len(frames)} frames; "
            "check the free disk space, and that OpenCV has FFmpeg with libvpx"
        )

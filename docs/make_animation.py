"""Write docs/pictures/animation.webp from the rendered light field in data/coffee.

python docs/make_animation.py

The left half moves the viewpoint, and the right half the focal plane.
"""

import tempfile
from pathlib import Path

from PIL import Image, ImageSequence

import lfgmm

ROOT = Path(__file__).resolve().parents[1]
OUTPUT_PATH = ROOT / "docs" / "pictures" / "animation.webp"
FRAME_DURATION = 50  # milliseconds, as `animate` writes them
DURATION = 2  # seconds
GAP = 8  # pixels
MAX_FILE_SIZE = 600_000  # bytes


def render_frames(lf, kind: str, **options) -> list[Image.Image]:
    """Return the frames of `lfgmm.animate`, with those repeated that the encoder merged."""
    frames = []
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "frames.webp"
        lfgmm.animate(path, lf, kind, duration=DURATION, gamma="srgb", **options)
        with Image.open(path) as animation:
            for frame in ImageSequence.Iterator(animation):
                image = frame.convert("RGB")
                frames += [image] * (frame.info["duration"] // FRAME_DURATION)
    return frames


def main() -> None:
    """Render both animations, and write them side by side."""
    lf = lfgmm.super_resolve(lfgmm.load(ROOT / "data" / "coffee"), 2)
    wiggle = render_frames(lf, "wiggle", amplitude=1.5)
    sweep = render_frames(lf, "focus", aperture=2)
    frames = []
    for left, right in zip(wiggle, sweep, strict=True):
        frame = Image.new("RGB", (2 * left.width + GAP, left.height), "white")
        frame.paste(left, (0, 0))
        frame.paste(right, (left.width + GAP, 0))
        frames.append(frame)
    options = {"duration": FRAME_DURATION, "loop": 0, "quality": 55}
    frames[0].save(OUTPUT_PATH, save_all=True, append_images=frames[1:], **options)
    if OUTPUT_PATH.stat().st_size > MAX_FILE_SIZE:
        raise SystemExit(f"{OUTPUT_PATH} exceeds {MAX_FILE_SIZE} bytes; lower the quality")


if __name__ == "__main__":
    main()

"""Time series of raw frames: a multi-page TIFF, a 3-D NumPy file, or a directory of images."""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lfgmm.io import registry
from lfgmm.io.errors import translate_decoder_errors, wrap_read_errors
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT

_DIGITS = re.compile(r"([0-9]+)")


class Frame(NamedTuple):
    """A file, and the value of `frame=` that selects the frame in it, if it has several."""

    path: Path
    position: int | None = None

    @property
    def name(self) -> str:
        """A file name without suffix that is unique within the series."""
        stem = self.path.stem.removesuffix(".ome")
        return stem if self.position is None else f"{stem}_{self.position:05}"


def list_frames(source: Path, options: LoadOptions) -> list[Frame]:
    """Return all frames of a file or a directory, in the order of time."""
    frames = []
    for path in _list_frame_files(source, options) if source.is_dir() else [source]:
        with wrap_read_errors(path):
            count = _count_frames(path)
        frames += [Frame(path, index) for index in range(count)] if count > 1 else [Frame(path)]
    return frames


def _list_frame_files(directory: Path, options: LoadOptions) -> list[Path]:
    """Return the largest group of images whose names differ only in numbers, sorted by those."""
    corrections = {
        Path(path).expanduser().resolve()
        for path in (options.flat, options.dark)
        if isinstance(path, str | os.PathLike)
    }
    groups = defaultdict(list)
    for path in directory.iterdir():
        file_format = registry.find_format_by_suffix(path.name)
        is_image = file_format is not None and file_format.max_image_size > 0
        if is_image and not path.name.startswith(".") and path.resolve() not in corrections:
            groups[_DIGITS.sub("#", path.name)].append(path)
    patterns = sorted(groups, key=lambda pattern: (-len(groups[pattern]), pattern))
    if not patterns:
        raise ValueError(f"'{directory}' contains no frames")
    # A single other image is a flat field or a preview, but several are a series of their own.
    if len(patterns) > 1 and (len(groups[patterns[1]]) > 1 or len(groups[patterns[0]]) == 1):
        raise ValueError(
            f"'{directory}' contains several series, such as '{patterns[0]}' and '{patterns[1]}'; "
            "keep one series in a directory"
        )
    return sorted(groups[patterns[0]], key=lambda path: [*map(int, _DIGITS.findall(path.name))])


def _count_frames(path: Path) -> int:
    module_name = registry.detect_input_format(path).module_name
    if module_name == "npy":
        shape = np.load(path, mmap_mode="r", allow_pickle=False).shape
        return shape[0] if len(shape) == 3 and shape[2] > MAX_COLOUR_CHANNEL_COUNT else 1
    if module_name != "tiff":
        return 1
    import tifffile

    from lfgmm.io.formats.tiff_pages import TiffPages

    with translate_decoder_errors():
        file = tifffile.TiffFile(path)
    with file:
        pages = TiffPages(file)
    lengths = zip(pages.page_axes, pages.page_shape, strict=True)
    return next((length for axis, length in lengths if axis != "C"), 1)

"""Time series of raw frames: a multi-page TIFF, a 3-D NumPy file, or a directory of images."""

import math
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lfgmm.io import file_sets, registry
from lfgmm.io.atomic_write import register_inputs
from lfgmm.io.errors import wrap_read_errors
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import MAX_COLOUR_CHANNEL_COUNT

_CORRECTION = re.compile(r"flat|dark|white|radiometry|background|calib|psf")
# Labels with which Micro-Manager, MetaMorph, ZEN and NIS-Elements number axes other than time.
_OTHER_AXIS_LABEL = re.compile(r"(?:(?<![a-z])(?:ch|channel|pos|position|xy)_?|[^a-z][cwsz])$")


class Frame(NamedTuple):
    """A file, and the value of `frame=` that selects the frame in it, if it has several."""

    path: Path
    position: int | None = None
    interval: float | None = None  # the seconds to the next frame, if the file states them

    @property
    def name(self) -> str:
        """A file name without suffix that is unique within the series."""
        stem = self.path.stem.removesuffix(".ome")
        return stem if self.position is None else f"{stem}_{self.position:05}"


def list_frames(source: Path, options: LoadOptions, output: Path | None = None) -> list[Frame]:
    """Return each frame of a file or a directory once, in the order of time."""
    with wrap_read_errors(source):
        paths = _list_frame_files(source, options, output) if source.is_dir() else [source]
    frames = []
    listed_paths: set[Path] = set()
    for path in paths:
        if path.resolve() not in listed_paths:  # each file of an OME-TIFF set opens all of it
            with wrap_read_errors(path):
                count, interval, other_paths = _describe_file(path)
            listed_paths |= {each.resolve() for each in (path, *other_paths)}
            frames += [Frame(path, n if count > 1 else None, interval) for n in range(count)]
    register_inputs(*listed_paths)
    return frames


def _list_frame_files(directory: Path, options: LoadOptions, output: Path | None) -> list[Path]:
    """Return the directory's set of images, unless its names leave the order of time in doubt."""
    excluded_paths = {
        Path(path).expanduser().resolve()
        for path in (options.flat, options.dark, output)
        if isinstance(path, str | os.PathLike)
    }
    images = [path for path in directory.iterdir() if registry.get_image_type(path.name)]
    paths = {path.name: path for path in images if path.resolve() not in excluded_paths}
    candidates = [path for name, path in paths.items() if not _CORRECTION.search(name.lower())]
    if len(candidates or paths) == 1 and len(paths) <= 3:  # with its flat field and dark frame
        return candidates or list(paths.values())
    members, others = file_sets.select_file_set(paths)
    first = members[0]
    for other in others:
        is_auxiliary = file_sets.AUXILIARY_WORD.search(other.stem) or _CORRECTION.search(other.stem)
        if other.image_type == first.image_type and not is_auxiliary:
            raise ValueError(
                f"'{other.file_name}' is not named like the frames, such as '{first.file_name}'; "
                "rename it if it is one of them, or else move it"
            )
    numbers = file_sets.parse_numbers(members)
    counts = [len(set(column)) for column in numbers.T]
    labels = [text for text, count in zip(first.pattern, counts, strict=False) if count > 1]
    # A number that identifies each frame is a counter. Others may be a date in any notation.
    counters = [column for column in numbers.T if len(set(column)) == len(members)]
    keys = [*min(counters, key=np.ptp)] if counters else numbers.tolist()
    fractions = [re.findall(r"(?<![\d.])\d+\.\d+(?![\d.])", name.stem) for name in members]
    if all(len(each) == 1 for each in fractions) and len({*np.ravel(fractions)}) == len(members):
        keys = [float(each[0]) for each in fractions]
    is_grid = len(labels) > 1 and math.prod(counts) == len(members)
    if is_grid or len({*map(str, keys)}) < len(keys) or any(map(_OTHER_AXIS_LABEL.search, labels)):
        raise ValueError(
            f"the numbers in '{first.file_name}' to '{members[-1].file_name}' are not time points "
            "alone; keep the frames of one channel, position and depth in a directory"
        )
    return [paths[name.file_name] for _, name in sorted(zip(keys, members, strict=True))]


def _describe_file(path: Path) -> tuple[int, float | None, set[Path]]:
    """Return the frame count, the frame interval, and the other files that hold those frames."""
    file_format = registry.detect_input_format(path)
    if file_format.module_name == "tiff":
        return file_format.import_module().describe_frames(path)
    shape = ()
    if file_format.module_name == "npy":
        shape = np.load(path, mmap_mode="r", allow_pickle=False).shape
    return shape[0] if len(shape) == 3 and shape[2] > MAX_COLOUR_CHANNEL_COUNT else 1, None, set()

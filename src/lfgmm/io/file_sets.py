"""The image files of a directory and their order, for views, time series and bursts."""

import re
import unicodedata
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.io import registry
from lfgmm.io.atomic_write import COMMIT_DIRECTORY

type Entry = Path | zipfile.Path

# Words in the names of images that accompany a set, and may be as many as its members.
AUXILIARY_WORD = re.compile(r"depth|disp|thumb|mask|preview|normal|conf|small|copy")
_NUMBER = re.compile(r"[0-9]+")
_LAST_NUMBER = re.compile(r"[ _.(-]*[0-9]+\)?$")
# Stanford's "out_RR_CC_y_x_", optionally followed by the focal length and the sensor width.
_POSITION = re.compile(
    r"(.*[0-9]_-?[0-9]+)_(-?[0-9]+\.[0-9]+)_(-?[0-9]+\.[0-9]+)(?:_[0-9.]+_[0-9.]+)?_?"
)
_STEREO_SIDE = re.compile(r"(?<![a-z])(?:left|cent(?:er|re)|middle|right|[lr]$)(?![a-z])")


class ParsedName(NamedTuple):
    """The name of an image, divided into its numbers and the text around them."""

    file_name: str
    stem: str  # in lower case
    pattern: tuple[str, ...]  # the text around the numbers, less the signs or hyphens before them
    digits: tuple[str, ...]
    hyphen_counts: tuple[int, ...]  # directly before each number
    image_type: str
    position: tuple[float, float] | None
    is_number_implied: bool = False  # as for "run.tif" before "run_1.tif"


def list_files(directory: Entry) -> dict[str, Entry]:
    """Map file names to files, as they are once an interrupted commit is finished."""
    files: dict[str, Entry] = {}
    for parent in (directory, directory / COMMIT_DIRECTORY):
        if parent is directory or parent.exists():
            files |= {entry.name: entry for entry in parent.iterdir() if not entry.is_dir()}
    return files


def list_image_files(directory: Path) -> list[Path]:
    """Return all visible images in numeric order. One that is stored in two formats occurs once."""
    files = list_files(directory)
    names = {name.stem: name.file_name for name in _parse_names(files)}
    return [Path(str(files[name])) for name in names.values()]


def is_numbered_image(file_name: str) -> bool:
    """Return whether a file is a visible image with a number or a stereo side in its name."""
    return any(name.digits for name in _parse_names([file_name]))


def select_file_set(file_names: Iterable[str]) -> tuple[list[ParsedName], list[ParsedName]]:
    """Return the one large group of images whose names differ only in numbers, and the others."""
    names = _parse_names(file_names)
    groups = defaultdict(list)
    for name in names:
        groups[name.pattern].append(name)
    sets = [_remove_copies(group) for group in groups.values() if group[0].digits]
    if not sets:
        raise ValueError(
            "it holds no numbered images; name them like view_00_00.png or frame_00.tif, or for "
            "handheld photos use from-burst"
        )
    unique_names = {g[0].stem: g[0].file_name for g in groups.values() if len(g) == 1}
    for members in sets:
        first = members[0]
        stem = _LAST_NUMBER.sub("", first.stem)
        if stem in unique_names and stem != first.stem and int(first.digits[-1]) in (1, 2):
            digits = (*first.digits[:-1], str(int(first.digits[-1]) - 1))
            implied = first._replace(file_name=unique_names[stem], digits=digits)
            members.insert(0, implied._replace(is_number_implied=True))
    max_count = max(map(len, sets))
    sets = [members for members in sets if len(members) > max_count / 2]
    penalties = [len(AUXILIARY_WORD.findall(" ".join(members[0].pattern))) for members in sets]
    members, *rivals = (s for s, n in zip(sets, penalties, strict=True) if n == min(penalties))
    if len({(name.digits, name.hyphen_counts) for name in members}) < len(members):
        rivals += [[name] for name in members if name.image_type != members[0].image_type]
    if rivals:
        raise ValueError(
            f"it holds two sets of images, named like '{members[0].file_name}' and "
            f"'{rivals[0][0].file_name}'; keep one set in a directory"
        )
    member_names = {name.file_name for name in members}
    return members, [name for name in names if name.file_name not in member_names]


def parse_numbers(names: list[ParsedName]) -> Array:
    """Return (file, number). A hyphen that only some of the names have is a minus sign."""
    magnitudes = np.array([[int(digits) for digits in name.digits] for name in names], object)
    hyphen_counts = np.array([name.hyphen_counts for name in names])
    return np.where(hyphen_counts > hyphen_counts.min(0), -magnitudes, magnitudes)


def _parse_names(file_names: Iterable[str]) -> list[ParsedName]:
    """Parse the names of visible images, and sort them with their numbers as integers."""
    names = []
    for file_name in sorted(filter(registry.get_image_type, file_names)):
        stem = PurePath(unicodedata.normalize("NFC", file_name).lower()).stem.removesuffix(".ome")
        text = stem
        if side := _STEREO_SIDE.search(text):
            index = {"l": 0, "r": 2}.get(side[0][0], 1)
            text = f"{text[: side.start()]}/{index}/{text[side.end() :]}"  # no name has a slash
        position = None
        if match := _POSITION.fullmatch(text):
            text = match[1]
            position = (float(match[2]), float(match[3]))
        *prefixes, ending = _NUMBER.split(text)
        pattern = (*(prefix.rstrip("+-") for prefix in prefixes), ending)
        hyphen_counts = tuple(len(prefix) - len(prefix.rstrip("-")) for prefix in prefixes)
        digits = tuple(_NUMBER.findall(text))
        image_type = registry.get_image_type(file_name) or ""
        names.append(
            ParsedName(file_name, stem, pattern, digits, hyphen_counts, image_type, position)
        )
    return sorted(names, key=lambda n: [*zip(n.pattern, [*map(int, n.digits), -1], strict=True)])


def _remove_copies(group: list[ParsedName]) -> list[ParsedName]:
    """Remove copies of some images in another format. Those that differ only in format all stay."""
    by_type = defaultdict(set)
    for name in group:
        by_type[name.image_type].add((name.digits, name.hyphen_counts))
    largest = max(by_type.values(), key=len)
    return [name for name in group if not by_type[name.image_type] < largest]

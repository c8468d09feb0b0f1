"""Raw Lytro captures: .lfp and .lfr containers, and .raw files with their metadata beside them."""

import hashlib
import json
import re
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io.file_sets import list_image_files
from lfgmm.io.formats.lytro_metadata import CaptureMetadata, find_frames, parse_metadata
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.record import DecodedImage, LightFieldRecord, RawFrame

SIGNATURE = b"\x89LFP\r\n\x1a\n"
CAPTURE_SUFFIXES = (".lfp", ".lfr", ".raw")
FILE_HEADER_SIZE = 16
SECTION_HEADER = struct.Struct(">4s8xI45s35x")  # type, payload size, "sha1-" and its digest
TABLE_TYPE = b"\x89LFM"
CONTENT_TYPE = b"\x89LFC"
MIN_VIEW_COUNT = 9  # images per capture, from which they are taken for its views
MAX_SECTION_COUNT = 10_000  # a capture has about a dozen
MAX_JSON_SIZE = 2**24  # bytes; a camera writes under 10,000


class Section(NamedTuple):
    """The position of a payload in a file, and the SHA-1 that it must have, if one is stored."""

    offset: int
    size: int
    name: str | None = None


class Capture(NamedTuple):
    """A capture whose metadata has been read, but not its pixels."""

    path: Path
    metadata: CaptureMetadata
    section: Section

    def read_counts(self) -> Array:
        """Read the sensor's values as uint16 (y, x)."""
        with self.path.open("rb") as file:
            packed = np.frombuffer(_read_section(file, self.section, "image"), np.uint8)
        return _unpack_bits(packed, self.metadata.bit_depth).reshape(self.metadata.size)


def read(path: Path, options: LoadOptions, stack: ExitStack) -> LightFieldRecord:
    """Read the raw frame, which `lfgmm.lenslets.lytro` decodes."""
    if options.layout not in (None, "lenslet"):
        raise ParameterError(Parameter("layout"), " does not apply to a Lytro input; omit it")
    capture = open_capture(path)
    image = DecodedImage(capture.read_counts()[..., None], 2**capture.metadata.bit_depth - 1)
    raw_frame = RawFrame(image, "lytro", options.grid, metadata=capture.metadata)
    return LightFieldRecord(
        image.pixels[None, None, ..., 0], image.white_level, raw_frame=raw_frame
    )


def open_capture(path: Path) -> Capture:
    """Read the metadata of a container, or of a .raw file."""
    with path.open("rb") as file:
        if file.read(len(SIGNATURE)) == SIGNATURE:
            document, section = _read_container(file, path.stat().st_size)
        elif sidecar := find_sidecar(path):
            document = _parse_json(sidecar.read_bytes(), f"'{sidecar.name}'")
            section = Section(0, path.stat().st_size)
        else:
            raise ValueError(
                f"it is no Lytro container, and has no Lytro metadata ({path.stem}.json or "
                f"{path.stem}.txt) beside it"
            )
    metadata = parse_metadata(document)
    height, width = metadata.size
    if 8 * section.size != height * width * metadata.bit_depth:
        raise ValueError(
            f"its image is truncated or not raw: it has {section.size} bytes, but {height}x{width} "
            f"pixels of {metadata.bit_depth} bits take {height * width * metadata.bit_depth // 8}"
        )
    return Capture(path, metadata, section)


def find_sidecar(path: Path) -> Path | None:
    """Return the file beside `path` that holds a Lytro camera's metadata, if there is one."""
    for suffix in (".json", ".JSON", ".txt", ".TXT"):
        for sidecar in (path.with_suffix(suffix), path.with_name(path.name + suffix)):
            if sidecar == path or not sidecar.is_file() or sidecar.stat().st_size > MAX_JSON_SIZE:
                continue
            # Without the null bytes, UTF-16 text matches too.
            if b'"lensPitch"' in sidecar.read_bytes().replace(b"\0", b""):
                return sidecar
    return None


def list_captures(directory: Path) -> list[Path]:
    """Return the Lytro files in `directory`, except the focal stacks derived from other ones."""
    paths = [
        path
        for path in sorted(directory.iterdir())
        if path.suffix.lower() in CAPTURE_SUFFIXES
        and path.is_file()
        and not path.name.startswith(".")
        and (path.suffix.lower() != ".raw" or find_sidecar(path))
    ]
    stems = {path.stem for path in paths}
    return [p for p in paths if not (p.stem[-4:] in ("-stk", "-STK") and p.stem[:-4] in stems)]


def list_batch_captures(path: Path) -> list[Path]:
    """Return the Lytro files in `path`, unless it is no directory or one of exported views."""
    captures = list_captures(path) if path.is_dir() else []
    stems = tuple(capture.stem for capture in captures)
    images = [file for file in list_image_files(path) if file.stem not in stems] if stems else []
    return [] if len(images) >= MIN_VIEW_COUNT * len(captures) else captures


def _read_container(file: BinaryIO, file_size: int) -> tuple[Any, Section]:
    """Return the metadata and the image's section, for the first frame that has both."""
    sections, table_section = _list_sections(file, file_size)
    if table_section is None:
        raise ValueError("the container is truncated: it has no table of contents")
    table = _read_json_section(file, table_section, "table of contents")
    frames = find_frames(table)
    for frame in frames:
        image, metadata = (
            sections.get(str(frame.get(key)).lower()) for key in ("imageRef", "metadataRef")
        )
        if image and metadata:
            return _read_json_section(file, metadata, "metadata"), image
    if re.search("stack|parallax|depthMap", str(table), re.IGNORECASE):
        raise ValueError(
            "it is a processed Lytro file that holds only a focal stack, and no light field; "
            "use the camera's raw file, whose name lacks '-stk'"
        )
    if frames:
        raise ValueError("the container is truncated: its raw image or its metadata is missing")
    raise ValueError("the container holds no raw frame")


def _list_sections(
    file: BinaryIO, file_size: int
) -> tuple[dict[str | None, Section], Section | None]:
    """Return the sections by name, and the table of contents."""
    sections: dict[str | None, Section] = {}
    table_section = None
    offset = FILE_HEADER_SIZE
    for _ in range(MAX_SECTION_COUNT):
        file.seek(offset)
        header = file.read(SECTION_HEADER.size)
        if not header.strip(b"\0"):
            return sections, table_section
        section_type, size, name = SECTION_HEADER.unpack(header.ljust(SECTION_HEADER.size, b"\xff"))
        section = Section(offset + SECTION_HEADER.size, size, name.decode("latin-1").lower())
        if len(header) == SECTION_HEADER.size and section_type not in (TABLE_TYPE, CONTENT_TYPE):
            raise ValueError(f"the container is damaged: no section starts at byte {offset}")
        if section.offset + size > file_size:
            raise ValueError(
                f"the container is truncated: the section at byte {offset} extends beyond the "
                f"file's {file_size} bytes"
            )
        sections[section.name] = section
        if section_type == TABLE_TYPE:
            # An edited table keeps its old name. A damaged one refers to no section.
            table_section = section._replace(name=None)
        offset = section.offset + size + -size % 16
    raise ValueError(f"the container has more than {MAX_SECTION_COUNT} sections")


def _read_section(file: BinaryIO, section: Section, label: str) -> bytes:
    file.seek(section.offset)
    payload = file.read(section.size)
    if section.name not in (
        None,
        f"sha1-{hashlib.sha1(payload, usedforsecurity=False).hexdigest()}",
    ):
        raise ValueError(f"the container is damaged: its {label} has a wrong SHA-1 checksum")
    return payload


def _read_json_section(file: BinaryIO, section: Section, label: str) -> Any:
    if section.size > MAX_JSON_SIZE:
        raise ValueError(f"its {label} has {section.size} bytes; the maximum is {MAX_JSON_SIZE}")
    return _parse_json(_read_section(file, section, label).rstrip(b"\0"), f"its {label}")


def _parse_json(content: bytes, label: str) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{label} is not valid JSON ({error})") from error


def _unpack_bits(packed: Array, bit_depth: int) -> Array:
    """Unpack 2 values from 3 bytes (first generation), or 4 values from 5 bytes (Illum)."""
    groups = packed.reshape(-1, 3 if bit_depth == 12 else 5)
    counts = np.empty((len(groups), groups.shape[1] - 1), np.uint16)
    if bit_depth == 12:
        counts[:, 0] = groups[:, :2].view(">u2")[:, 0] >> 4
        counts[:, 1] = groups[:, 1:].view(">u2")[:, 0] & 0xFFF
    else:
        low_bits = groups[:, 4].copy()
        for index in range(4):
            counts[:, index] = groups[:, index].astype(np.uint16) << 2 | low_bits >> 2 * index & 3
    return counts

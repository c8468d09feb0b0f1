"""The table of file formats, which are selected by suffix and by file signature.

A format is one row of `FORMATS` and one module of `lfgmm.io.formats`, which is imported on first
use. The module defines those of these functions that apply:

``read(path, options, stack) -> LightFieldRecord``
    Open the file. Register on the `ExitStack` whatever must stay open for lazy reads.
``check(path, record)``, ``write(path, record, overwrite)``
    Raise if the format cannot store the record, without reading its pixels; write it atomically.
``can_store_weights(record) -> bool``
    Restrict the row's "weights" field to some records.
``open_streaming_output(path, record, overwrite)``
    A context manager that yields a writable array for the pixels.
``read_array(path) -> Array``
    Return the stored numbers, in any shape and type.
``decode_frames(data) -> list[DecodedImage]``, ``encode_image(file, image, note)``
    An image codec. `lfgmm.io.layouts.composite` supplies `read` and `write` if they are absent.
``decode_inverse_depth(data) -> Array | None``
    The depth map that a photo embeds.
``write_object(path, value)``
    Write a result that is not an array to a temporary path.
"""

import importlib
import re
from pathlib import Path, PurePath
from types import ModuleType
from typing import NamedTuple

SIGNATURE_SIZE = 16  # bytes


class Format(NamedTuple):
    """One file format.

    Attributes
    ----------
    suffixes : tuple of str
        Select the format for output, and for input whose signature is not recognised.
    signature : bytes
        A regular expression that matches the start of a file.
    option_scopes : tuple of str
        The scopes of the `LoadOptions` that apply, besides "all".
    fields : tuple of str
        The optional fields of a `LightFieldRecord` that it stores.
    max_bit_depth : int or None
        None if it stores floats.
    max_image_size : int
        The largest width or height, if it can store one view or a composite image; otherwise 0.
    is_animation : bool
        Whether a light field is written as an animation, which `lfgmm.api.save` renders.
    has_primary_frame : bool
        Whether the first of several frames is the image that a viewer displays.
    selects_views : bool
        Whether `read` applies the options `grid` and `views` itself.
    """

    name: str
    module_name: str
    suffixes: tuple[str, ...] = ()
    signature: bytes | None = None
    option_scopes: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    max_bit_depth: int | None = None
    max_image_size: int = 0
    stores_integers: bool = True
    stores_white_level: bool = False
    is_animation: bool = False
    has_primary_frame: bool = False
    selects_views: bool = False

    def import_module(self) -> ModuleType:
        """Return the module that implements the format."""
        return importlib.import_module(f"lfgmm.io.formats.{self.module_name}")


_IMAGE = ("image", "lenslet")
_ARRAY = (*_IMAGE, "array")
_VARIABLES = (*_ARRAY, "variable")
_PROFILE = ("icc_profile",)
_ALPHA = ("weights", *_PROFILE)
_ALL_FIELDS = ("names", "positions", "disparity", *_ALPHA)
_INT32_MAX = 2**31 - 1

DIRECTORY = Format(
    "directory", "directory", fields=("names", *_ALPHA), max_bit_depth=16, selects_views=True
)
# Any other image that Pillow decodes.
OTHER_IMAGE = Format("image", "pillow", option_scopes=_IMAGE)
VIDEO_SIGNATURE = rb"....(ftyp(?!avi[fs]|hei|mif1)|moov|mdat|wide|free)|RIFF....AVI |\x1aE\xdf\xa3"
VIDEO = Format("video", "video", (".mp4",), VIDEO_SIGNATURE, _IMAGE, _PROFILE, 8, is_animation=True)
LYTRO = Format("Lytro", "lytro", (), rb"\x89LFP\r\n\x1a\n", (*_IMAGE, "camera"))
# fmt: off
FORMATS = (
    DIRECTORY,
    Format("HDF5", "hdf5", (".h5", ".hdf5", ".hdf"), rb"\x89HDF", _VARIABLES, _ALL_FIELDS,
           stores_white_level=True),
    Format("MATLAB", "matlab", (".mat",), rb"MATLAB", _VARIABLES, ("weights",)),
    Format("NumPy", "npy", (".npy",), rb"\x93NUMPY", _ARRAY),
    Format("zip", "directory", (), rb"PK", selects_views=True),
    Format("NumPy archive", "npz", (".npz",), rb"PK", _VARIABLES),
    Format("PFM", "pfm", (".pfm",), rb"P[Ff]\s", _IMAGE, stores_integers=False),
    Format("TIFF", "tiff", (".tif", ".tiff"), rb"II[*+]|MM\0", _ARRAY, _ALPHA, None, _INT32_MAX),
    Format("PNG", "png", (".png",), rb"\x89PNG", _IMAGE, _ALPHA, 16, 1_000_000),
    Format("JPEG", "jpeg", (".jpg", ".jpeg"), rb"\xff\xd8", _IMAGE, _PROFILE, 8, 65_500,
           has_primary_frame=True),
    Format("BMP", "bmp", (".bmp",), rb"BM", _IMAGE, (), 8, _INT32_MAX),
    Format("Netpbm", "netpbm", (".ppm", ".pgm", ".pnm"), rb"P[56]", _IMAGE, (), 16, _INT32_MAX,
           stores_white_level=True),
    Format("WebP", "webp", (".webp",), rb"RIFF....WEBP", _IMAGE, _PROFILE, 8, 16_383,
           is_animation=True),
    Format("GIF", "pillow", (".gif",), rb"GIF8", _IMAGE, _PROFILE, 8, is_animation=True),
    Format("HEIF", "heif", (), rb"....ftyp(hei[cxms]|mif1)", _IMAGE, has_primary_frame=True),
    VIDEO,
    Format("PLY", "ply", (".ply",)),
    LYTRO,
)
# fmt: on

_READ_ONLY_IMAGE_SUFFIXES = (".heic", ".heif", ".avif", ".jp2", ".tga")
# A file extension, as opposed to the end of a directory name such as "run_0.5" or "scene.v2".
_FILE_SUFFIX = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]{1,3}")


def find_format_by_suffix(name: str) -> Format | None:
    """Return the format whose suffix ends the file name `name`, if there is one."""
    return next((each for each in FORMATS if name.lower().endswith(each.suffixes)), None)


def get_image_type(name: str) -> str | None:
    """Return the format's name or the suffix, if `name` is that of a visible still image."""
    if name.startswith("."):
        return None
    if (suffix := PurePath(name).suffix.lower()) in _READ_ONLY_IMAGE_SUFFIXES:
        return suffix
    file_format = find_format_by_suffix(name)
    return file_format.name if file_format and file_format.max_image_size else None


def detect_format(name: str, header: bytes) -> Format:
    """Return the format of a file from its first bytes; `name` decides only if these do not."""
    matches = [
        file_format
        for file_format in FORMATS
        if file_format.signature and re.match(file_format.signature, header, re.DOTALL)
    ]
    by_suffix = find_format_by_suffix(name)
    if matches and by_suffix not in matches:
        return matches[0]
    # Image decoders need their signature; Pillow also knows variants such as ASCII Netpbm.
    return by_suffix if by_suffix and (matches or not by_suffix.max_image_size) else OTHER_IMAGE


def detect_input_format(path: Path) -> Format:
    """Return the format of an existing file or directory."""
    if path.is_dir():
        return DIRECTORY
    with path.open("rb") as file:
        file_format = detect_format(path.name, file.read(SIGNATURE_SIZE))
    # Packed pixels have no header, and may begin like another format.
    is_headerless = file_format is OTHER_IMAGE or path.suffix.lower() == ".raw"
    return LYTRO if is_headerless and LYTRO.import_module().find_sidecar(path) else file_format


def has_file_suffix(path: PurePath) -> bool:
    """Return whether the suffix of `path` looks like a file extension, supported or not."""
    return bool(_FILE_SUFFIX.fullmatch(path.suffix.lower()))


def get_output_format(path: Path) -> Format:
    """Return the format that the suffix of an output path selects."""
    if file_format := find_format_by_suffix(path.name):
        return file_format
    if has_file_suffix(path) and not path.is_dir():
        raise ValueError(
            f"cannot write '{path}': the suffix {path.suffix} is not supported; use one of "
            f"{' '.join(get_output_suffixes())}, or end the name with '/' for a directory of views"
        )
    return DIRECTORY


def get_output_suffixes() -> list[str]:
    """Return the first suffix of each format that has one."""
    return [file_format.suffixes[0] for file_format in FORMATS if file_format.suffixes]

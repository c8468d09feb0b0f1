"""Directories with one image file for each view, and zip files of them."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np

from lfgmm.core.lightfield import as_float, select_views
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.io import registry
from lfgmm.io.atomic_write import register_inputs, write_atomically
from lfgmm.io.file_sets import Entry, is_numbered_image, list_files
from lfgmm.io.formats import hci, pfm
from lfgmm.io.images import DecodedImage, can_store_image, read_image, write_image
from lfgmm.io.layouts.file_names import arrange_views, create_default_names
from lfgmm.io.load_options import LoadOptions
from lfgmm.io.quantization import quantize
from lfgmm.io.record import LightFieldRecord

MAX_MEMBER_SIZE = 2**31  # bytes of a zip file's member after decompression
_PLENOPTICAM_VIEWS = "viewpoints_"  # beside "refo_", which holds a focal stack
_DEFAULT_SUFFIXES = (".png", ".tif", ".ppm")


def read(path: Path, options: LoadOptions, stack: contextlib.ExitStack) -> LightFieldRecord:
    """Decode the selected views on all cores."""
    files = _list_view_files(path, stack)
    configuration = _read_sidecar(files, hci.CONFIGURATION_NAME)
    stated_grid = None if options.grid else hci.parse_grid(configuration)
    names, positions, detection_source, is_guessed = arrange_views(files, options.grid, stated_grid)
    sidecar_names = [name for name in files if name.lower() in hci.SIDECAR_NAMES]
    register_inputs(*(Path(str(files[name])) for name in (*names.flat, *sidecar_names)))
    selection = select_views(names.shape, options.views)
    names = names[selection]

    first = read_image(files[names.flat[0]])
    check_allocation_size((*names.shape, *first.pixels.shape), "the light field")
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        images = [first, *pool.map(read_image, [files[name] for name in names.flat[1:]])]
    pixels, white_level = _stack_images(images, names)
    return LightFieldRecord(
        pixels[..., 0] if pixels.shape[4] == 1 else pixels,
        white_level,
        names,
        None if positions is None else positions[selection],
        _stack_alphas(images, pixels.shape[:4]),
        _read_disparity(files, pixels.shape[2:4]),
        f"images; {detection_source}",
        icc_profile=next((image.icc_profile for image in images if image.icc_profile), None),
        is_grid_guessed=is_guessed,
    )


def read_configuration(path: Path) -> bytes:
    """Return the content of the parameters.cfg beside the views of any input, or nothing."""
    if registry.detect_input_format(path).module_name != "directory":
        return b""
    with contextlib.ExitStack() as stack:
        return _read_sidecar(_list_view_files(path, stack), hci.CONFIGURATION_NAME)


def _list_view_files(path: Path, stack: contextlib.ExitStack) -> dict[str, Entry]:
    """Return the views and the files beside them. A zip file is not extracted."""
    if path.is_dir():
        return list_files(_find_view_directory(path))
    archive = stack.enter_context(zipfile.ZipFile(path))
    for member in archive.infolist():
        if member.file_size > MAX_MEMBER_SIZE:
            raise ValueError(
                f"'{member.filename}' has {member.file_size:,} bytes, and the limit in a zip file "
                f"is {MAX_MEMBER_SIZE:,}; extract the archive first"
            )
    return list_files(_find_view_directory(zipfile.Path(archive)))


def _find_view_directory(directory: Entry) -> Entry:
    """Descend to the one subdirectory with views, as in zip files and PlenoptiCam's exports."""

    def has_views(candidate: Entry) -> bool:
        return sum(map(is_numbered_image, list_files(candidate))) > 1

    while not has_views(directory):
        children = [
            entry
            for entry in directory.iterdir()
            if entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))
        ]
        candidates = list(filter(has_views, children))
        candidates = [c for c in candidates if c.name.startswith(_PLENOPTICAM_VIEWS)] or candidates
        if len(candidates) > 1:
            raise ValueError(
                f"it holds several directories of images, such as '{candidates[0].name}' and "
                f"'{candidates[1].name}'; pass one of them"
                + (" after extracting it" if isinstance(directory, zipfile.Path) else "")
            )
        # Only in a zip file is there no other way to name a directory further down.
        if not candidates and (isinstance(directory, Path) or len(children) != 1):
            break
        directory = (candidates or children)[0]
    return directory


def _find_sidecar_name(file_names: Iterable[str], name: str) -> str:
    return next((file_name for file_name in file_names if file_name.lower() == name), name)


def _read_sidecar(files: Mapping[str, Entry], name: str) -> bytes:
    file = files.get(_find_sidecar_name(files, name))
    return b"" if file is None else file.read_bytes()


def _read_disparity(files: Mapping[str, Entry], size: tuple[int, ...]) -> Array | None:
    """Return the ground truth, if it is valid and belongs to these views."""
    content = _read_sidecar(files, hci.DISPARITY_NAME)
    configuration = _read_sidecar(files, hci.CONFIGURATION_NAME)
    if str(zlib.crc32(content)) not in hci.find_values(configuration, hci.STALE_DISPARITY_KEY):
        with contextlib.suppress(ValueError):  # the views are usable without it
            disparity = pfm.decode_map(content)
            return disparity if disparity.shape == size else None
    return None


def _stack_images(images: list[DecodedImage], names: Array) -> tuple[Array, int]:
    """Join the views. PNG optimisers store a black or grey view with fewer bits or channels."""
    sizes = [image.pixels.shape[:2] for image in images]
    size = max(set(sizes), key=sizes.count)
    channel_count = max(image.pixels.shape[2] for image in images)
    deepest = max(images, key=lambda image: (image.pixels.dtype.kind == "f", image.white_level))
    pixels = np.empty((*names.shape, *size, channel_count), deepest.pixels.dtype)
    for index, image in zip(np.ndindex(names.shape), images, strict=True):
        values = image.pixels
        if values.shape not in ((*size, channel_count), (*size, 1)):
            raise ValueError(
                f"the views differ in size: '{names[index]}' has shape {values.shape} "
                f"and the others {(*size, channel_count)}; crop or replace it"
            )
        if image.white_level != deepest.white_level:
            values = quantize(values / image.white_level, pixels.dtype, deepest.white_level)
        pixels[index] = values
    return pixels, deepest.white_level


def _stack_alphas(images: list[DecodedImage], shape: tuple[int, ...]) -> Array | None:
    if all(image.alpha is None or (image.alpha == image.white_level).all() for image in images):
        return None
    weights = np.ones(shape, np.float32)
    for index, image in zip(np.ndindex(shape[:2]), images, strict=True):
        if image.alpha is not None:
            weights[index] = image.alpha / image.white_level
    return weights


def check(path: Path, record: LightFieldRecord) -> None:
    """Raise if no image format stores the views."""
    if record.is_image:
        raise ValueError(f"'{path}' would be a directory; write an image to .png, .tif or .h5")
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"'{path}' is a file; choose another name for the directory")
    _select_names(record)


def check_replacement(path: Path, record: LightFieldRecord) -> None:
    """Raise if the views would mix with others in an existing directory."""
    names = _select_names(record)
    if path.exists():
        other_names = sorted(set(filter(is_numbered_image, list_files(path))) - set(names.flat))
        if not _is_read_back(names, names.shape, other_names):
            raise FileExistsError(
                f"'{path}' holds other views, such as '{other_names[0]}', which would mix with "
                "the new ones; remove them, or choose another directory"
            )


def write(path: Path, record: LightFieldRecord, overwrite: bool) -> None:
    """Write the views under their own names, or else as view_RR_CC.png."""
    names = _select_names(record)
    with (
        write_atomically(path, overwrite, is_directory=True) as new_directory,
        ThreadPoolExecutor(joblib.cpu_count()) as pool,
    ):

        def write_view(index: tuple[int, ...]) -> None:
            pixels = np.atleast_3d(record.pixels[index])
            alpha = None
            if record.weights is not None:
                alpha = quantize(as_float(record.weights[index]), pixels.dtype, record.white_level)
            image = DecodedImage(pixels, record.white_level, alpha, record.icc_profile)
            write_image(new_directory / names[index], image)

        list(pool.map(write_view, np.ndindex(names.shape)))
        old_files = list_files(path) if overwrite and path.exists() else {}
        configuration = _update_configuration(old_files, names, record)
        if configuration != _read_sidecar(old_files, hci.CONFIGURATION_NAME):
            name = _find_sidecar_name(old_files, hci.CONFIGURATION_NAME)
            (new_directory / name).write_bytes(configuration)


def _update_configuration(
    old_files: Mapping[str, Entry], names: Array, record: LightFieldRecord
) -> bytes:
    """Return a parameters.cfg with which the directory loads as `record`. No sidecar is deleted."""
    content = _read_sidecar(old_files, hci.CONFIGURATION_NAME)
    try:
        has_valid_grid = _is_read_back(names, hci.parse_grid(content))
    except ValueError:
        has_valid_grid = False
    if not has_valid_grid:
        grid = dict(zip(hci.GRID_KEYS, names.shape, strict=True))
        content = hci.update_configuration(content, "extrinsics", grid)
    old_disparity = _read_disparity(old_files, record.pixels.shape[2:4])
    if old_disparity is not None and not (
        record.disparity is not None
        and np.array_equal(old_disparity, record.disparity, equal_nan=True)
    ):
        checksum = zlib.crc32(_read_sidecar(old_files, hci.DISPARITY_NAME))
        content = hci.update_configuration(content, "lfgmm", {hci.STALE_DISPARITY_KEY: checksum})
    return content


def _is_read_back(
    names: Array, stated_grid: tuple[int, int] | None, other_names: Iterable[str] = ()
) -> bool:
    """Return whether a directory with `names` and `other_names` loads as the grid `names`."""
    try:
        arrangement = arrange_views([*names.flat, *other_names], None, stated_grid)
    except ValueError:
        return False
    return np.array_equal(arrangement.names, names)


def _select_names(record: LightFieldRecord) -> Array:
    def can_store_view(file_name: str, needs_alpha: bool = False) -> bool:
        file_format = registry.find_format_by_suffix(file_name)
        if not file_format or (needs_alpha and "weights" not in file_format.fields):
            return False
        shape = record.pixels.shape[2:]
        return can_store_image(file_format, shape, record.pixels.dtype, record.white_level)

    names = record.names
    # Names can come from an HDF5 file, so they are checked to stay inside the directory.
    if (
        names is not None
        and _is_read_back(names, names.shape)
        and all(Path(name).name == name for name in names.flat)
        and all(can_store_view(name, record.weights is not None) for name in names.flat)
    ):
        return names
    for suffix in _DEFAULT_SUFFIXES:
        if can_store_view(f"view{suffix}"):
            return create_default_names(record.pixels.shape[:2], suffix)
    raise ValueError(
        f"no image format stores {record.channel_count} channels with white at "
        f"{record.white_level}; use an .h5 file"
    )

"""Errors of reading, each with the name of its file."""

import errno
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lfgmm.core.errors import Parameter, ParameterError, Placeholder
from lfgmm.io.atomic_write import PathLike, register_inputs

GRID_PARAMETER = Parameter("grid", Placeholder("(rows, columns)", "ROWSxCOLUMNS"))
_DECODER_MODULE = re.compile(
    r"(PIL|h5py|imagecodecs|pillow_heif|tifffile|xml|zipfile|scipy\.io|numpy\.lib\._format_impl)\b"
)


def resolve_existing_path(path: PathLike) -> Path:
    """Expand `~` in the path of an input, which must exist."""
    expanded = Path(path).expanduser()
    if not expanded.exists():
        raise FileNotFoundError(f"'{path}' does not exist; check the path")
    register_inputs(expanded)
    return expanded


def create_damage_error(cause: object) -> ValueError:
    """Create the error for a file whose content is invalid."""
    return ValueError(f"the file is truncated, damaged or of an unsupported format ({cause})")


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Report any exception from inside a third-party decoder as a damaged file.

    A bug in our own code keeps its type and traceback.
    """
    try:
        yield
    except Exception as error:  # each library has its own exception types
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        # The frame of a compiled module may have only a relative file name.
        modules = (frame.f_globals.get("__name__") or frame.f_code.co_filename for frame in frames)
        # EINVAL comes from a seek to an invalid offset; other system errors are not the content's.
        is_system_error = getattr(error, "errno", None) not in (None, errno.EINVAL)
        is_from_decoder = any(map(_DECODER_MODULE.match, modules))
        if not is_from_decoder or is_system_error or isinstance(error, MemoryError):
            raise
        cause = re.sub(r"<[\w.]+ [^<>]*>", "", str(error)).strip()  # less the repr of any object
        raise create_damage_error(cause or type(error).__name__) from error


@contextmanager
def wrap_read_errors(path: PathLike) -> Iterator[None]:
    """Prefix `path` to a `ValueError` or a decoder's error. Programming errors pass unchanged."""
    prefix = f"cannot read '{path}': "
    try:
        with translate_decoder_errors():
            yield
    except ParameterError as error:
        raise ParameterError(prefix, *error.args) from error
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from error

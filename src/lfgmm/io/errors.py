"""Errors of reading, each with the name of its file."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lfgmm.core.errors import Parameter, ParameterError, Placeholder
from lfgmm.io.atomic_write import register_inputs
from lfgmm.io.record import PathLike

GRID_PARAMETER = Parameter("grid", Placeholder("(rows, columns)", "ROWSxCOLUMNS"))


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
    """Report any exception of a third-party decoder as a damaged file.

    Enclose only the library call, so that a bug in our own code keeps its type and traceback.
    """
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # each library has its own exception types
        # EINVAL comes from a seek to an invalid offset; other system errors are not the content's.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        cause = re.sub(r"<[\w.]+ [^<>]*>", "", str(error)).strip()  # less the repr of any object
        raise create_damage_error(cause or type(error).__name__) from error


@contextmanager
def wrap_read_errors(path: PathLike) -> Iterator[None]:
    """Prefix `path` to the message of a `ValueError`. Programming errors pass unchanged."""
    prefix = f"cannot read '{path}': "
    try:
        yield
    except ParameterError as error:
        raise ParameterError(prefix, *error.args) from error
    except ValueError as error:
        raise ValueError(f"{prefix}{error}") from error
    except OSError as error:
        if type(error) is not OSError or error.errno is not None:
            raise
        # h5py reports an undecodable chunk in this way, at whichever line slices the dataset.
        raise ValueError(f"{prefix}{create_damage_error(error)}") from error

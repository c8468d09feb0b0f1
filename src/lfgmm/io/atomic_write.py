"""Output that is either complete or absent, also after a full disk or a killed process."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lfgmm.core.errors import Parameter, ParameterMessage
from lfgmm.io.record import PathLike

STAGING_PREFIX = ".lfgmm-staging-"
# Holds complete new files that have yet to be moved into its parent. Readers prefer them.
COMMIT_DIRECTORY = ".lfgmm-commit"
_FLUSH_THREAD_COUNT = 16  # concurrent flushes share one commit of the file system's journal


class OutputExistsError(ParameterMessage, FileExistsError):
    """The output path is not empty, and `overwrite` is false."""

    def __init__(self, *pieces: object) -> None:
        super().__init__()  # OSError would interpret the pieces as errno and strerror
        self.args = pieces


class _CheckedWriter(io.BufferedWriter):
    """A file that hides its descriptor, so that every byte passes through `write`.

    Given a descriptor, NumPy, Pillow and tifffile write to it directly and miss short writes.
    """

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


def open_checked(path: Path) -> BinaryIO:
    """Open a file for writing, such that a short write by any library raises `OSError`."""
    return _CheckedWriter(io.FileIO(str(path), "w"))


def is_nonempty_path(path: Path) -> bool:
    """Return whether `path` is a file, or a directory with more than abandoned staging data."""
    if not path.is_dir():
        return path.exists()
    return any(not entry.name.startswith(STAGING_PREFIX) for entry in path.iterdir())


def check_output_path(path: Path, overwrite: bool) -> None:
    """Raise if `path` cannot be created, or if it is not empty and `overwrite` is false."""
    if not overwrite and is_nonempty_path(path):
        raise OutputExistsError(
            f"'{path}' exists; choose another name, or pass ", Parameter("overwrite", True)
        )
    target = path.resolve()
    candidates = [target, *target.parents] if target.is_dir() else target.parents
    ancestor = next(candidate for candidate in candidates if candidate.exists())
    if not ancestor.is_dir():
        raise NotADirectoryError(f"cannot write '{path}': '{ancestor}' is not a directory")
    if not os.access(ancestor, os.W_OK):
        raise PermissionError(f"cannot write '{path}': '{ancestor}' is not writable")


def check_output_file(path: Path, overwrite: bool) -> None:
    """Raise if a regular file cannot be written at `path`."""
    if path.is_dir():
        raise IsADirectoryError(f"'{path}' is a directory; choose another name for this file")
    check_output_path(path, overwrite)


@contextmanager
def write_atomically(path: PathLike, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block raises nothing."""
    check_output_file(Path(path).expanduser(), overwrite)
    target = Path(path).expanduser().resolve()
    with _create_staging_directory(target.parent, path) as staging_directory:
        temporary = staging_directory / target.name
        yield temporary
        _prepare_replacement(temporary, target)
        temporary.replace(target)


@contextmanager
def open_atomically(path: PathLike, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a binary file, which replaces `path` if the block raises nothing."""
    with write_atomically(path, overwrite) as temporary, open_checked(temporary) as file:
        yield file


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty directory, whose files all go to `path` if the block raises nothing.

    Other files in `path` stay, so the directory cannot be swapped as a whole. The commit point is
    the single rename that creates `COMMIT_DIRECTORY`.
    """
    target = path.resolve()
    finish_commit(target)
    parent = target if target.exists() else target.parent
    with _create_staging_directory(parent, path) as staging_directory:
        new_directory = staging_directory / "new"
        new_directory.mkdir()
        yield new_directory
        if not target.exists():
            new_directory.rename(target)
            return
        new_files = list(new_directory.iterdir())
        old_files = [target / file.name for file in new_files]
        with ThreadPoolExecutor(_FLUSH_THREAD_COUNT) as pool:
            list(pool.map(_prepare_replacement, new_files, old_files))
        try:
            new_directory.rename(target / COMMIT_DIRECTORY)
            finish_commit(target)
        finally:  # continue after Ctrl-C, for the programs that do not know the commit directory
            finish_commit(target)


def finish_commit(directory: Path) -> None:
    """Move the files of a committed write into `directory`, if any are pending."""
    commit_directory = directory / COMMIT_DIRECTORY
    if commit_directory.is_dir():
        for file in list(commit_directory.iterdir()):
            file.replace(directory / file.name)
        commit_directory.rmdir()


def reserve_disk_space(path: Path, byte_count: int) -> None:
    """Extend a file to `byte_count` allocated bytes, or raise `OSError`."""
    with path.open("ab") as file:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, byte_count)
        else:
            while (remaining := byte_count - file.tell()) > 0:
                file.write(bytes(min(remaining, 2**24)))


def _prepare_replacement(new_file: Path, old_file: Path) -> None:
    """Flush `new_file` to the disk and give it the permissions of `old_file`, if that exists.

    Some file systems report a full disk only on a flush, which must precede the loss of old data.
    """
    if old_file.is_file():
        with new_file.open("ab") as file:
            os.fsync(file.fileno())
        shutil.copymode(old_file, new_file)


@contextmanager
def _create_staging_directory(parent: Path, output_path: PathLike) -> Iterator[Path]:
    """Create a hidden directory on the output's file system, from which a rename is atomic."""
    parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as name:
            yield Path(name)
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = os.fspath(output_path)
        raise

"""Output that is either complete or absent, and that never replaces an input or another result."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, NamedTuple

from lfgmm.core.errors import Parameter, ParameterMessage

type PathLike = str | os.PathLike[str]

STAGING_PREFIX = ".lfgmm-staging-"
# Holds complete new files that have yet to be moved into its parent. Readers prefer them.
COMMIT_DIRECTORY = ".lfgmm-commit"
_FLUSH_THREAD_COUNT = 16  # concurrent flushes share one commit of the file system's journal


class OutputExistsError(ParameterMessage, FileExistsError):
    """The output path is not empty, and `overwrite` is false."""

    def __init__(self, *pieces: object) -> None:
        super().__init__()  # OSError would interpret the pieces as errno and strerror
        self.args = pieces


class _Job(NamedTuple):
    input_ids: set[tuple[int, int]]  # device and inode
    checked_outputs: set[Path]


_JOB: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextmanager
def track_files() -> Iterator[None]:
    """Enclose a job that reads inputs, checks its outputs, computes and then writes.

    No file that it has read can be its output. If a checked output appears in the meantime, the
    job's result is kept beside it.
    """
    token = _JOB.set(_JOB.get() or _Job(set(), set()))
    try:
        yield
    finally:
        _JOB.reset(token)


def register_inputs(*paths: Path) -> None:
    """Mark files or directories as inputs of the current job, if there is one."""
    if job := _JOB.get():
        job.input_ids.update(_get_file_id(path) for path in paths if path.exists())


def _get_file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino or hash(path.resolve())  # some network drives report 0


def check_not_input(path: Path) -> None:
    """Raise if the current job has read `path`, under any name."""
    if (job := _JOB.get()) and path.exists() and _get_file_id(path) in job.input_ids:
        raise ValueError(f"the output '{path}' is also the input; choose another name")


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
    """Return whether `path` is a file, or a directory with visible or committed files."""
    if not path.is_dir():
        return path.exists()
    return any(entry.name[0] != "." or entry.name == COMMIT_DIRECTORY for entry in path.iterdir())


def check_output_path(path: Path, overwrite: bool) -> None:
    """Raise if `path` cannot be created, or if it is not empty and `overwrite` is false."""
    check_not_input(path)
    target = path.resolve()
    checked_outputs = job.checked_outputs if (job := _JOB.get()) else set()
    if not overwrite and target not in checked_outputs and is_nonempty_path(path):
        raise OutputExistsError(
            f"'{path}' exists; choose another name, or pass ", Parameter("overwrite", True)
        )
    checked_outputs.add(target)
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
def write_atomically(path: PathLike, overwrite: bool, is_directory: bool = False) -> Iterator[Path]:
    """Yield a temporary path, which is committed to `path` if the block raises nothing."""
    output = Path(path).expanduser()
    (check_output_path if is_directory else check_output_file)(output, overwrite)
    target = output.resolve()
    parent = target if target.is_dir() else target.parent  # a rename stays on one file system
    parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=parent) as staging_directory:
            temporary = Path(staging_directory, target.name)
            if is_directory:
                temporary.mkdir()
                finish_commit(target)
            yield temporary
            if not (_commit_directory if is_directory else _commit_file)(
                temporary, target, overwrite
            ):
                token = temporary.parent.name.removeprefix(STAGING_PREFIX)
                kept = shutil.move(temporary, target.with_name(f"conflict-{token}-{target.name}"))
                raise OutputExistsError(
                    f"'{path}' appeared during the computation, so the result is in '{kept}'"
                )
    except OSError as error:
        if error.errno is not None and error.filename is None:
            error.filename = os.fspath(path)
        raise


@contextmanager
def open_atomically(path: PathLike, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a binary file, which is committed to `path` if the block raises nothing."""
    with write_atomically(path, overwrite) as temporary, open_checked(temporary) as file:
        yield file


def _commit_file(new_file: Path, target: Path, overwrite: bool) -> bool:
    """Move `new_file` to `target`. Return False if that exists and `overwrite` is false."""
    if not overwrite:
        with suppress(OSError):  # unlike a rename, this fails if `target` exists; FAT has no links
            target.hardlink_to(new_file)
            return True
        if target.exists():
            return False
    check_not_input(target)
    _prepare_replacement(new_file, target)
    new_file.replace(target)
    return True


def _commit_directory(new_directory: Path, target: Path, overwrite: bool) -> bool:
    """Move all new files into `target`, or return False as `_commit_file` does.

    Other files in `target` stay, so it cannot be swapped as a whole. The commit point is the single
    rename that creates `COMMIT_DIRECTORY`.
    """
    try:
        if not target.exists():
            new_directory.rename(target)
            return True
    except OSError:
        if not target.exists():
            raise
    if not overwrite and is_nonempty_path(target):
        return False
    new_files = list(new_directory.iterdir())
    old_files = [target / file.name for file in new_files]
    for file in old_files:
        check_not_input(file)
    with ThreadPoolExecutor(_FLUSH_THREAD_COUNT) as pool:
        list(pool.map(_prepare_replacement, new_files, old_files))
    try:
        new_directory.rename(target / COMMIT_DIRECTORY)
        finish_commit(target)
    finally:  # continue after Ctrl-C, for the programs that do not know the commit directory
        finish_commit(target)
    return True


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

"""Running a command for several inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from lfgmm.cli.errors import USER_ERRORS, format_error
from lfgmm.core.errors import Parameter
from lfgmm.io import registry
from lfgmm.io.atomic_write import (
    OutputExistsError,
    check_not_input,
    finish_commit,
    is_nonempty_path,
    open_atomically,
    register_inputs,
)

DIRECTORY_FORMAT = "folder"  # the value of --format
FINGERPRINT_DIRECTORY = ".lfgmm-fingerprints"  # in the output directory, with a file per output
_EXECUTION_PARAMETERS = ("sources", "target", "output_format", "overwrite", "workers", "scheduler")
_SIDECAR_SUFFIXES = (".json", ".JSON", ".txt", ".TXT")


def run_batch(
    run_command: Callable[..., Path | None],
    sources: Sequence[Path],
    target_name: str,
    output_format: str | None,
    default_suffix: str | None,
    overwrite: bool,
    resolve_output: Callable[[Path, Path], Path] | None = None,
) -> None:
    """Call `run_command(source, target, overwrite=)` for each source.

    With several sources or an `output_format`, `target_name` is the output directory. There, an
    output that was made from the same input and options is skipped, any other is kept unless
    `overwrite` is true, and failures are listed at the end. An output has its source's name with
    the suffix of `output_format`, or else `default_suffix`, or else its source's suffix.

    A command that extends its target's name returns the path that it wrote, and
    `resolve_output(source, target)` must predict that path.
    """
    from lfgmm.core.fingerprint import compute_fingerprint
    from lfgmm.io.writing import resolve_output_path

    suffix = default_suffix if output_format is None else _parse_format(output_format)
    target = resolve_output_path(target_name)
    register_inputs(*sources)
    is_single = len(sources) == 1 and (
        output_format is None or (suffix and target.name.lower().endswith(suffix))
    )
    if (captures := expand_capture_directories(sources)) != list(sources):
        sources, is_single = captures, False
    if is_single:
        if written_path := run_command(sources[0], target, overwrite=overwrite):
            click.echo(f"Wrote {written_path}", err=True)
        return
    if target.is_file() or (registry.find_format_by_suffix(target.name) and not target.is_dir()):
        raise ValueError(
            f"'{target}' names a file; with several inputs or --format, the last argument is the "
            "output directory"
        )
    sources_by_output: dict[Path, Path] = {}
    for source in dict.fromkeys(sources):
        output = target / _get_output_name(source, suffix)
        if sources_by_output.setdefault(output, source) != source:
            raise ValueError(
                f"'{sources_by_output[output]}' and '{source}' would both become '{output}'; "
                "run them separately"
            )
    settings = _compute_settings_fingerprint(click.get_current_context())
    failures = []
    for source_target, source in sources_by_output.items():
        try:
            inputs = compute_fingerprint(settings, _list_input_files(source))
            output = resolve_output(source, source_target) if resolve_output else source_target
            if not overwrite and _is_completed(output, inputs):
                click.echo(f"Skipped {source}: {output} is up to date", err=True)
                continue
            if not (suffix or (output.name == source.name and source.is_file())):
                resolve_output_path(f"{output}/")
            run_command(source, source_target, overwrite=overwrite)
            with open_atomically(_get_fingerprint_path(output), overwrite=True) as file:
                file.write(compute_fingerprint(inputs, output).encode())
            click.echo(f"Wrote {output}", err=True)
        except USER_ERRORS as error:
            message = format_error(error, click.get_current_context().command)
            failures.append(f"  {source}: {message}")
    if failures:
        summary = f"{len(failures)} of {len(sources_by_output)} inputs failed:"
        raise click.ClickException("\n".join([summary, *failures]))


def expand_capture_directories(sources: Sequence[Path]) -> list[Path]:
    """Replace each directory of raw Lytro files with those files."""
    from lfgmm.io.formats.lytro import list_batch_captures

    return [path for s in sources for path in list_batch_captures(s.expanduser()) or [s]]


def _parse_format(output_format: str) -> str:
    return "" if output_format == DIRECTORY_FORMAT else f".{output_format.lstrip('.').lower()}"


def _compute_settings_fingerprint(context: click.Context) -> str:
    """Identify the command and the options that affect its result, with their files' contents."""
    from lfgmm.core.fingerprint import compute_fingerprint
    from lfgmm.io.errors import resolve_existing_path

    settings = {}
    for name, value in context.params.items():
        if name not in _EXECUTION_PARAMETERS and value is not None:
            # Some options, such as --blur, take a keyword or a file.
            is_path = isinstance(value, Path) or (isinstance(value, str) and Path(value).is_file())
            settings[name] = resolve_existing_path(value) if is_path else value
    return compute_fingerprint(context.command.name, settings)


def _list_input_files(source: Path) -> list[Path]:
    """Return `source`, the files beside it that describe it, and the rest of its OME-TIFF set."""
    from lfgmm.io.errors import resolve_existing_path, wrap_read_errors

    path = resolve_existing_path(source)
    bases = (path.parent / path.stem, path)
    other_paths = [Path(f"{base}{suffix}") for base in bases for suffix in _SIDECAR_SUFFIXES]
    if registry.detect_input_format(path).name == "TIFF":
        import tifffile

        from lfgmm.io.formats.tiff_pages import list_ome_files

        with wrap_read_errors(source), tifffile.TiffFile(path) as file:
            other_paths += sorted(list_ome_files(file) - {path.resolve()})
    return [path, *filter(Path.is_file, other_paths)]


def _get_fingerprint_path(output: Path) -> Path:
    return output.parent / FINGERPRINT_DIRECTORY / f"{output.name}.sha256"


def _is_completed(output: Path, inputs: str) -> bool:
    """Return whether `output` is the result of `inputs`. Raise if it holds anything else."""
    from lfgmm.core.fingerprint import compute_fingerprint

    check_not_input(output)
    finish_commit(output)
    if output.is_file() and not output.stat().st_size:  # left by a machine that lost power
        output.unlink()
    if not is_nonempty_path(output):
        return False
    path = _get_fingerprint_path(output)
    if not path.exists() or path.read_bytes() != compute_fingerprint(inputs, output).encode():
        raise OutputExistsError(
            f"'{output}' exists, but is not the result of this input and these options; "
            "remove it, or pass ",
            Parameter("overwrite", True),
        )
    return True


def _get_output_name(source: Path, suffix: str | None) -> str:
    if source.is_dir():
        return source.resolve().name + (suffix or "")
    if suffix is None and registry.find_format_by_suffix(source.name):
        return source.name
    return source.stem + (suffix or "")

"""Running a command for several inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path

import click

from lfgmm.cli.errors import USER_ERRORS, format_error
from lfgmm.io import registry

DIRECTORY_FORMAT = "folder"  # the value of --format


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

    With several sources or an `output_format`, `target_name` is the output directory. There,
    completed outputs are skipped, and failures are listed at the end. An output has its source's
    name with the suffix of `output_format`, or else `default_suffix`, or else its source's suffix.

    A command that extends its target's name returns the path that it wrote, and
    `resolve_output(source, target)` must predict that path.
    """
    from lfgmm.io.writing import resolve_output_path

    suffix = default_suffix if output_format is None else _parse_format(output_format)
    target = resolve_output_path(target_name)
    if len(sources) == 1 and (
        output_format is None or (suffix and target.name.lower().endswith(suffix))
    ):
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
    failures = []
    for source_target, source in sources_by_output.items():
        try:
            output = resolve_output(source, source_target) if resolve_output else source_target
            if not overwrite and _is_completed(output):
                click.echo(f"Skipped {source}: {output} exists", err=True)
                continue
            if not (suffix or (output.name == source.name and source.is_file())):
                resolve_output_path(f"{output}/")
            run_command(source, source_target, overwrite=overwrite or output.exists())
            click.echo(f"Wrote {output}", err=True)
        except USER_ERRORS as error:
            message = format_error(error, click.get_current_context().command)
            failures.append(f"  {source}: {message}")
    if failures:
        summary = f"{len(failures)} of {len(sources_by_output)} inputs failed:"
        raise click.ClickException("\n".join([summary, *failures]))


def _parse_format(output_format: str) -> str:
    return "" if output_format == DIRECTORY_FORMAT else f".{output_format.lstrip('.').lower()}"


def _is_completed(output: Path) -> bool:
    """Return whether `output` holds a result. An empty file or only hidden files are none."""
    from lfgmm.io.atomic_write import finish_commit

    if not output.is_dir():
        return output.exists() and output.stat().st_size > 0
    finish_commit(output)
    return any(not entry.name.startswith(".") for entry in output.iterdir())


def _get_output_name(source: Path, suffix: str | None) -> str:
    if source.is_dir():
        return source.resolve().name + (suffix or "")
    if suffix is None and registry.find_format_by_suffix(source.name):
        return source.name
    return source.stem + (suffix or "")

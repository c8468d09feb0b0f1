"""The command group. Commands import NumPy only when they run, so that --help is fast."""

import click

from lfgmm.cli import (
    demo,
    denoising,
    geometry,
    inspection,
    microscopy,
    new_views,
    phones,
    refocusing,
    restoration,
    single_image,
    super_resolution,
    visualization,
)
from lfgmm.cli.errors import ErrorReportingGroup
from lfgmm.cli.options import format_examples
from lfgmm.cli.workers import ensure_workers_option

COMMAND_MODULES = (
    demo,
    denoising,
    geometry,
    inspection,
    microscopy,
    refocusing,
    restoration,
    single_image,
    super_resolution,
    new_views,
    phones,
    visualization,
)


@click.group(
    cls=ErrorReportingGroup,
    commands=[
        ensure_workers_option(command)
        for module in COMMAND_MODULES
        for command in vars(module).values()
        if isinstance(command, click.Command)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=format_examples(
        "demo", "info capture/", "denoise capture/ clean/", "view clean/ clean.html"
    ),
)
@click.version_option(package_name="lfgmm")
def main() -> None:
    """Restore and synthesise light fields.

    Most commands take SOURCES... TARGET. The target's suffix selects its format, and no suffix
    means a directory of views. With several sources, or with --format, TARGET is the output
    directory: outputs that are up to date are skipped, and failures are listed at the end.
    """

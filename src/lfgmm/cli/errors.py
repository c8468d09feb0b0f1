"""Error messages on one line, with keyword parameters written as command-line options."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import click

from lfgmm.core.errors import Parameter, ParameterMessage, Placeholder
from lfgmm.io.atomic_write import track_files

# The exceptions that bad input or the environment raise. Any other is a bug, and has a traceback.
USER_ERRORS = (ValueError, TypeError, OSError, MemoryError, ImportError)
_NULL_HANDLER = logging.NullHandler()


def format_error(error: BaseException, command: click.Command | None) -> str:
    """Format an error of the library for a user of `command`."""
    if isinstance(error, ParameterMessage):
        message = error.format_message(partial(format_parameter, command=command))
    else:
        fallback = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
        message = str(error) or fallback
    return " ".join(message.split())


def format_parameter(parameter: Parameter, command: click.Command | None) -> str:
    """Write a parameter as the option of `command`, or in Python syntax if it has no such one."""
    name = parameter.option or f"--{parameter.name.replace('_', '-')}"
    options = [option for option in command.params if name in option.opts] if command else []
    if not options:
        return str(parameter)
    value = parameter.value
    if value is ... or value is True:
        return name
    if value is False and options[0].secondary_opts:
        return options[0].secondary_opts[0]
    if isinstance(value, Placeholder):
        return f"{name} {value.command_line_text}"
    if isinstance(value, tuple | list):
        separator = "x" if options[0].metavar == "RxC" else ","
        return f"{name} {separator.join(map(str, value))}"
    return f"{name} {value}"


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, so that temporary output is removed as after Ctrl-C."""

    def raise_exit(signal_number: int, frame: FrameType | None) -> None:
        raise SystemExit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, raise_exit)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class ErrorReportingGroup(click.Group):
    """Reports bad input and bad usage on one line, with a non-zero exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the selected command, none of whose inputs can be an output."""
        logging.getLogger("tifffile").addHandler(_NULL_HANDLER)  # it logs what we report as errors
        try:
            with exit_on_sigterm(), track_files():
                return super().invoke(ctx)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            message = " ".join(error.format_message().split())
            raise click.UsageError(f"{message} (see --help)") from error
        except USER_ERRORS as error:
            command = self.commands.get(ctx.invoked_subcommand or "")
            raise click.ClickException(format_error(error, command)) from error

"""Errors that carry the parameters of their message as data.

A caller such as the command line formats the parameters in its own syntax, without parsing text.
"""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Placeholder:
    """The value of a `Parameter` as literal text, in Python syntax and in command-line syntax."""

    python_text: str
    command_line_text: str

    def __repr__(self) -> str:
        return self.python_text


@dataclass(frozen=True)
class Parameter:
    """A keyword parameter that a message refers to, with a value unless `value` is ``...``.

    `option` is the command-line option, such as "--to", if it is not derived from `name`.
    """

    name: str
    value: object = ...
    option: str | None = None

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is ... else f"{self.name}={self.value!r}"


class ParameterMessage(Exception):
    """An exception whose `args` are the pieces of its message: strings and `Parameter` objects."""

    def __str__(self) -> str:
        return self.format_message(str)

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        """Join the pieces, with each parameter formatted by `format_parameter`."""
        return "".join(
            format_parameter(piece) if isinstance(piece, Parameter) else str(piece)
            for piece in self.args
        )


class ParameterError(ParameterMessage, ValueError):
    """An invalid or missing argument: ``ParameterError("pass ", Parameter("grid", (3, 3)))``."""


class PixelTypeError(TypeError, ValueError):
    """An unsupported dtype: the wrong type for an argument, and invalid content for a file."""

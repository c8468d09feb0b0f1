"""Calls and command lines that were valid in release 0.1.0 are still accepted.

Each line of `released_interface.txt` is a function with its parameters (`=` marks an optional one,
and those after `*` are keyword-only), or a command with its options.
"""

import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

from lfgmm.cli import main

INTERFACE = Path(__file__).with_name("released_interface.txt").read_text("utf-8")
LINES = [line.split() for line in INTERFACE.splitlines()]
FUNCTIONS = {name: parameters for name, *parameters in LINES if name != "lfgmm"}
COMMANDS = {words[1]: words[2:] for words in LINES if words[0] == "lfgmm"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_accepts_its_released_parameters(name):
    signature = inspect.signature(resolve_name(name))
    parameters = [word.removesuffix("=") for word in FUNCTIONS[name]]
    positional = parameters[: parameters.index("*")] if "*" in parameters else parameters
    signature.bind_partial(*positional)
    assert list(signature.parameters)[: len(positional)] == positional
    required = [word for word in FUNCTIONS[name] if word.isidentifier()]
    signature.bind(**dict.fromkeys(required))
    signature.bind(**dict.fromkeys(set(parameters) - {"*"}))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_accepts_its_released_options(name):
    parameters = main.commands[name].params
    options = {option for p in parameters for option in (*p.opts, *p.secondary_opts)}
    assert set(COMMANDS[name]) <= options

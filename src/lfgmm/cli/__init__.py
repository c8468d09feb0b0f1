"""The command line."""

from lfgmm.cli.main import main

__all__ = ["main"]

"""``python -m lfgmm``."""

from lfgmm.cli import main

main(prog_name="lfgmm")

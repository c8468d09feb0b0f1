"""One module for each file format. `lfgmm.io.registry` has the table of formats."""

"""Reading and writing light fields. `registry` has the table of formats."""

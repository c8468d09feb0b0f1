"""Light fields in motion: the interactive page, and animations."""

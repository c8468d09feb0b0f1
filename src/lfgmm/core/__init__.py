"""Array conventions, argument validation and lazy slices."""

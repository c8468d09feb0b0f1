"""The public functions. Each validates its arguments, and calls a method of a lower layer."""

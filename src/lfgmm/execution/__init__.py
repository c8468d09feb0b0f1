"""Tile plans, the executor, resource limits and progress bars."""

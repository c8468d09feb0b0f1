"""Extraction and aggregation of overlapping light-field patches."""

from lfgmm.patches.regular import aggregate, corners, extract

__all__ = ["aggregate", "corners", "extract"]

"""Arrangements of views: in the pixels of one image, or in the names of many files."""

"""Filters, interpolation and hole filling on 2-D images."""

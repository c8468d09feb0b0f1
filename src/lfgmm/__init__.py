"""Restore and synthesise light fields with Gaussian-mixture patch priors.

A light field is a plain array with axes (row, column, y, x) and, unless it is grey, a channel axis.
"""

import lazy_loader

# The public names are listed in __init__.pyi and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

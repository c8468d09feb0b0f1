"""The one directory to which lfgmm writes anything but its outputs."""

import os
from pathlib import Path

import platformdirs


def get_cache_root() -> Path:
    """Return $LFGMM_CACHE_DIR, or else lfgmm's directory in the user's cache."""
    return Path(os.environ.get("LFGMM_CACHE_DIR") or platformdirs.user_cache_dir("lfgmm"))

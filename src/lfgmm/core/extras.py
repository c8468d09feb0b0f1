"""Optional dependencies."""

import importlib.util


def require_extra(module: str, extra: str) -> None:
    """Raise ImportError, with the command that installs `extra`, if `module` is not installed."""
    if importlib.util.find_spec(module) is None:
        raise ImportError(
            f"this feature requires the package {module}, which lfgmm's extra '{extra}' installs; "
            f"in a clone of lfgmm, run: uv pip install '.[{extra}]'"
        )

"""Raw Lytro files, which are recognised and refused."""

from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn

from lfgmm.io.load_options import LoadOptions


def read(path: Path, options: LoadOptions, stack: ExitStack) -> NoReturn:
    """Raise an error that names the programs that decode the file."""
    if path.stem.lower().endswith("-stk"):
        raise ValueError(
            "it is a processed Lytro focal stack, which holds no light field; decode the raw file "
            "of the same name without '-stk' with PlenoptiCam (Python) or LFToolbox (MATLAB)"
        )
    raise ValueError(
        "it is a raw Lytro file, which needs that camera's white images; decode it with "
        "PlenoptiCam (Python) or LFToolbox (MATLAB), whose exports lfgmm reads"
    )

"""Synthesise a light field from two views, and sweep its focus from far to near."""

from pathlib import Path

import lfgmm

lf = lfgmm.load(Path(__file__).parents[1] / "data" / "coffee")
synthesized = lfgmm.from_stereo(lf[2, 0], lf[2, 4], grid=(9, 9))
lfgmm.animate("sweep.gif", synthesized, kind="focus", overwrite=True)

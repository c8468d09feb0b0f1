"""Restore a light field through composed operators: a blur, then a third of the pixels missing."""

from pathlib import Path

import numpy as np

import lfgmm
from lfgmm.operators import Blur, Mask

truth = lfgmm.load(Path(__file__).parents[1] / "data" / "coffee", region=np.s_[48:112, 48:112])
missing = np.random.default_rng(0).random(truth.shape[:4]) < 1 / 3
camera = Mask(truth.shape, missing) @ Blur(truth.shape, np.ones((3, 3)))
observed = camera.forward(truth)
restored = lfgmm.restore(observed, camera)

print(f"{lfgmm.metrics.psnr(restored, truth):.1f} dB")
lfgmm.pictures.side_by_side({"observed": observed, "restored": restored}).save("restored.png")

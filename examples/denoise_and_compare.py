"""Add noise to a light field, remove it, and write a page that compares the two."""

from pathlib import Path

import numpy as np

import lfgmm

truth = lfgmm.load(Path(__file__).parents[1] / "data" / "coffee")
noisy = np.random.default_rng(0).normal(truth, 0.1).clip(0, 1)
clean = lfgmm.denoise(noisy)

print(f"{lfgmm.metrics.psnr(noisy, truth):.1f} dB to {lfgmm.metrics.psnr(clean, truth):.1f} dB")
lfgmm.show(noisy, clean, labels=("noisy", "denoised")).save("denoised.html", overwrite=True)

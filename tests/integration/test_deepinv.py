"""The denoiser inside the real deepinv."""

import re

import numpy as np
import pytest
from support import REPOSITORY_ROOT, add_noise, compute_psnr, render_views

import lfgmm

deepinv = pytest.importorskip("deepinv")
torch = pytest.importorskip("torch")
Denoiser = pytest.importorskip("lfgmm.deepinv").Denoiser


def test_example_of_the_manual_deblurs():
    page = (REPOSITORY_ROOT / "docs" / "plug-and-play.md").read_text("utf-8")
    names = {}
    torch.manual_seed(0)
    exec(re.search(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1], names)
    truth, observed, restored = (names[name].numpy() for name in ("truth", "observed", "restored"))
    assert compute_psnr(restored, truth) > compute_psnr(observed, truth) + 5


def test_each_light_field_of_a_batch_is_denoised_at_its_own_level():
    light_fields = [add_noise(render_views((2, 3), (24, 32)), sigma) for sigma in (0.25, 0.125)]
    batch = torch.tensor(np.stack(light_fields)).flatten(0, 2).movedim(-1, 1).double()
    denoiser = Denoiser((2, 3))
    result = denoiser(batch.requires_grad_(), torch.tensor([0.25] * 6 + [0.125] * 6))
    assert isinstance(denoiser, deepinv.models.Denoiser)
    assert (result.shape, result.dtype) == (batch.shape, batch.dtype)
    actual = result.movedim(1, -1).reshape(2, 2, 3, 24, 32, 3).numpy()
    np.testing.assert_allclose(actual[1], lfgmm.denoise(light_fields[1], 0.125), atol=1e-5)
    with pytest.raises(ValueError, match="multiple of 6 views"):
        denoiser(batch[:5], 0.1)
    with pytest.raises(ValueError, match="same for all views"):
        denoiser(batch, torch.linspace(0.1, 0.2, 12))

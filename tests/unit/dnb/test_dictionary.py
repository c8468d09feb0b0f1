import numpy as np
import pytest
from support import add_noise, compute_psnr, render_views

from lfgmm import dnb
from lfgmm.dnb import gibbs

PHOTO = render_views((1, 1), (64, 64))[0, 0]
SMALL_OPTIONS = {"size": 6, "atoms": 64, "sweeps": 24}


@pytest.mark.parametrize("known_fraction", [1.0, 0.7])
def test_a_planted_dictionary_its_size_and_the_noise_are_recovered(known_fraction):
    rng = np.random.default_rng(0)
    planted = rng.standard_normal((12, 36))
    planted /= np.linalg.norm(planted, axis=1, keepdims=True)
    patches = add_noise(
        rng.standard_normal((2000, 12)) * (rng.random((2000, 12)) < 0.15) @ planted, 0.05
    )
    chain = gibbs.run_chain(patches, rng.random(patches.shape) < known_fraction, 40, 60, rng)
    estimated = chain.atoms / np.linalg.norm(chain.atoms, axis=1, keepdims=True)
    assert abs(planted @ estimated.T).max(1).min() > 0.97
    assert 12 <= len(estimated) <= 16
    assert chain.sigma == pytest.approx(0.05, rel=0.1)


@pytest.mark.parametrize(
    "expected", [PHOTO, PHOTO[..., 0], render_views((2, 2))], ids=["colour", "grey", "light field"]
)
def test_denoising(expected):
    observed = add_noise(expected, 0.08)
    dictionary = dnb.learn_dictionary(observed, **SMALL_OPTIONS)
    assert dictionary.sigma == pytest.approx(0.08, rel=0.12)
    assert (
        compute_psnr(dictionary.denoise(observed), expected) > compute_psnr(observed, expected) + 5
    )


@pytest.mark.parametrize("expected", [PHOTO, render_views((2, 2))], ids=["image", "light field"])
def test_inpainting(expected):
    missing = np.random.default_rng(0).random(expected.shape[:-1]) < 0.5
    observed = np.where(missing[..., None], np.nan, expected)
    result = dnb.learn_dictionary(observed, missing, **SMALL_OPTIONS).inpaint(observed, missing)
    np.testing.assert_array_equal(result[~missing], expected[~missing])
    assert compute_psnr(result, expected) > 29


def test_a_dictionary_is_seeded_saved_and_loaded(tmp_path):
    first, second = (dnb.learn_dictionary(PHOTO, atoms=16, sweeps=4) for _ in range(2))
    first.save(tmp_path / "atoms.h5")
    loaded = dnb.Dictionary.load(tmp_path / "atoms.h5")
    np.testing.assert_array_equal(loaded.denoise(PHOTO), second.denoise(PHOTO))
    with pytest.raises(ValueError, match="3 channels"):
        loaded.denoise(PHOTO[..., 0])

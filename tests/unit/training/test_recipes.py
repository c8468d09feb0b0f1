import ast
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_views

import lfgmm
from lfgmm import priors
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.networks.camera import describe_camera
from lfgmm.networks.upscaler_features import ViewFeatures, unshuffle_pixels
from lfgmm.operators import Downsample
from lfgmm.stereo.alignment import Aligner

torch = pytest.importorskip("torch")

from lfgmm.training import renderer, sampling, textures, upscaler_examples  # noqa: E402

CPU = torch.device("cpu")


def test_refiner_is_trained_reproducibly_saved_and_used(tmp_path):
    lf = render_views((2, 2), (144, 144))
    first = priors.train_refiner([lf], steps=2, checkpoint=tmp_path / "run.h5")
    second = priors.train_refiner([lf], steps=2)
    with pytest.raises(ValueError, match="other data"):
        priors.train_refiner([0.9 * lf], steps=2, checkpoint=tmp_path / "run.h5")
    first.save(tmp_path / "refiner.h5")
    noisy = add_noise(lf[:, :, :32, :32], 0.05)
    result = lfgmm.denoise(noisy, 0.05, prior=priors.load(tmp_path / "refiner.h5"))
    np.testing.assert_array_equal(result, lfgmm.denoise(noisy, 0.05, prior=second))
    assert not np.array_equal(result, lfgmm.denoise(noisy, 0.05))


def test_upscaler_learns_from_user_light_field():
    lf = render_views((2, 2), (144, 144))
    truth = lf[:, :, :64, :64]
    small = Downsample(truth.shape, 2).forward(truth)
    before, after = (
        compute_psnr(lfgmm.super_resolve(small, prior=priors.train_upscaler([lf], steps=n)), truth)
        for n in (1, 30)
    )
    assert after > before + 0.3


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"light_fields": [np.zeros((2, 2, 48, 48))]}, ValueError, "144x144"),
        ({"light_fields": []}, ValueError, "at least one light field"),
        ({"photographs": Path(__file__).parent}, ValueError, "no JPEG or PNG"),
        ({"start": "refiner.h5"}, TypeError, "start must be a Refiner"),
    ],
)
def test_invalid_training_arguments_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        priors.train_refiner(**arguments)


@pytest.fixture(scope="module")
def scenes():
    bank = textures.create_texture_bank(4, [], 0, CPU, False)
    with sampling.use_seed(CPU, 0):
        return renderer.render_scenes(bank, 24, (1, 3), 48, 2.0)


def test_rendered_disparity_has_library_sign(scenes):
    grey = scenes.views[:, 0].mean(2).numpy()
    # A band-pass filter removes the camera's noise and vignetting.
    views = ndimage.gaussian_laplace(grey, 1.5, axes=(2, 3))
    scene, y, x = np.indices(views[:, 1].shape)

    def compute_error(sign):
        columns = x - sign * scenes.disparity[:, 0, 1].numpy()
        warped = ndimage.map_coordinates(views[:, 2], [scene, y, columns], order=1)
        return abs(warped - views[:, 1])[:, :, 8:-8].mean()

    assert compute_error(1) < 0.6 * min(compute_error(0), compute_error(-1))


@pytest.mark.parametrize("is_fusion", [False, True])
def test_augmentation_equals_mirroring_the_light_field(is_fusion):
    lf = render_views((3, 3), (72, 72))[..., :1]
    camera = describe_camera(2, "box")

    def create_example(truth):
        small = Downsample(truth.shape, 2).forward(truth)
        geometry = ParallaxGeometry(ViewOrder(), np.ones((3, 3), bool), (-1.0, 1.0))
        stack = geometry.create_view_stack(small, ALL_VIEWS)
        grey = stack.pixels[..., 0]
        view = ViewFeatures(
            Aligner(stack, grey, geometry.compute_cost_volume(small, ALL_VIEWS)), grey, 4, camera
        )
        target = unshuffle_pixels(truth[1, 1, ..., 0] - view.upsample_view(), 2)
        outputs = np.pad(target, ((0, 25), (0, 0), (0, 0))) / 2
        features = (
            view.compute_fusion_features(outputs) if is_fusion else view.compute_initial_features()
        )
        return np.concatenate([features, target])

    symmetries = (
        upscaler_examples.FUSION_SYMMETRIES if is_fusion else upscaler_examples.INITIAL_SYMMETRIES
    )
    examples = torch.tensor(create_example(lf))[None]
    actual = upscaler_examples.transform_examples(examples, 2, symmetries, [1], 1)[0].numpy()
    features, target = np.split(actual, [-4])
    expected_features, expected_target = np.split(create_example(lf[:, ::-1, :, ::-1].copy()), [-4])
    np.testing.assert_allclose(target, expected_target, atol=1e-4)
    errors = np.median(abs(features - expected_features), (1, 2))
    assert (errors <= 0.05 * abs(expected_features).mean((1, 2)) + 1e-6).all()


def test_source_has_python_3_12_syntax():
    for path in Path(lfgmm.__file__).parent.rglob("*.py"):
        ast.parse(path.read_text(), path, feature_version=(3, 12))

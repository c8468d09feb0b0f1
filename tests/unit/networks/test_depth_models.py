"""The depth models, and the choice among them. One test runs the foundation model."""

import importlib.util

import numpy as np
import pytest
import skimage
from PIL import Image
from support import SHARED_DATA, convert_to_uint8, render_views, requires_shared_data

import lfgmm
from lfgmm import dnb
from lfgmm.core.levels import Levels
from lfgmm.networks import depth_models, foundation_depth
from lfgmm.networks.hub_depth import detect_model_output

PHOTO = render_views((1, 1), (60, 80))[0, 0]


@pytest.fixture
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.fixture
def default_environment(monkeypatch):
    monkeypatch.delenv(depth_models.MODEL_VARIABLE)


@requires_shared_data
def test_cnn_on_held_out_rooms():
    errors = []
    for path in sorted((SHARED_DATA / "nyu").glob("test_*.jpg"))[::16]:
        expected = np.asarray(Image.open(path.with_suffix(".png"))) + 0.5
        depth = dnb.estimate_depth(path, "cnn")
        errors.append(np.mean(abs(depth / expected * np.median(expected) / np.median(depth) - 1)))
    assert np.mean(errors) < 0.22


def test_default_with_the_extra_separates_a_portrait(transformers, default_environment):
    _, maps = lfgmm.from_image(skimage.data.astronaut(), (1, 3), return_disparity=True)
    disparity = maps[0, 1] / np.ptp(maps[0, 1])
    face = disparity[90:160, 195:255]
    flag = disparity[20:200, 20:80]
    shuttle = disparity[30:200, 390:450]
    assert np.ptp(face) < 0.15
    assert abs(np.median(face) - np.median(disparity[300:400, 100:250])) < 0.15  # the torso
    assert face.min() > max(flag.max(), shuttle.max())
    assert np.median(face) > max(np.median(flag), np.median(shuttle)) + 0.1


def test_default_without_the_extra_is_the_cnn_with_a_hint(
    monkeypatch, default_environment, run_cli
):
    monkeypatch.setattr(depth_models, "find_spec", lambda name: None)
    np.testing.assert_array_equal(dnb.estimate_depth(PHOTO), dnb.estimate_depth(PHOTO, "cnn"))
    Image.fromarray(convert_to_uint8(PHOTO)).save("photo.png")
    for arguments in (("depth", "photo.png", "a.pfm"), ("from-image", "photo.png", "a.h5")):
        assert run_cli(*arguments).count("pip install '.[depth]'\n") == 1
        assert "pip" not in run_cli(*arguments, "--model", "cnn", "--overwrite")


def test_dnb_method_never_loads_the_foundation_model(monkeypatch, default_environment):
    monkeypatch.setattr(foundation_depth, "load_backbone", None)
    options = {"grid": (1, 1), "method": "dnb", "return_disparity": True}
    _, expected = lfgmm.from_image(PHOTO[:8, :8], model="cnn", **options)
    np.testing.assert_array_equal(lfgmm.from_image(PHOTO[:8, :8], **options)[1], expected)


def test_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install '\.\[depth\]'"):
        dnb.estimate_depth(PHOTO, "some/model")


def test_failed_download_names_the_remedies(transformers, default_environment, monkeypatch):
    def fail_to_connect(*arguments, **options):
        raise OSError("We couldn't connect")

    monkeypatch.setattr(transformers.Dinov2Model, "from_pretrained", fail_to_connect)
    foundation_depth.load_backbone.cache_clear()
    with pytest.raises(ValueError, match=r"Offline, pass model='cnn'.*directory.*couldn't connect"):
        dnb.estimate_depth(PHOTO)


def test_directory_with_the_backbone_uses_our_decoder(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "dinov2", "hidden_size": 384}')
    expected = foundation_depth.FoundationDepthModel(
        foundation_depth.DepthDecoder.shipped(), str(tmp_path)
    )
    assert depth_models.resolve_model(tmp_path, None) == expected


def test_dark_linear_image_is_brightened_for_the_model():
    image = np.linspace(0, 1, 100, dtype=np.float32).reshape(10, 10, 1)
    levels = Levels(0, 1)
    np.testing.assert_allclose(depth_models.create_model_input(image, levels)[..., :1], image)
    assert depth_models.create_model_input(image**20, levels)[9, 0, 0] > 1.5 * image[9, 0, 0] ** 20


def test_hub_model_in_a_directory(transformers, tmp_path):
    import torch

    torch.manual_seed(0)
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        image_size=56,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        head_hidden_size=8,
        initializer_range=0.15,
    )
    model = transformers.DepthAnythingForDepthEstimation(config)
    model.head.conv3.weight.data.abs_()
    model.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "DPTImageProcessor", "size": 56}'
    )
    pipeline = transformers.pipeline("depth-estimation", str(tmp_path))
    prediction = pipeline(Image.fromarray(convert_to_uint8(PHOTO)))["predicted_depth"].numpy()
    for model_output, sign in ((None, -1), ("depth", 1)):
        depth = dnb.estimate_depth(PHOTO, tmp_path, model_output=model_output)
        assert depth.shape == (60, 80)
        assert sign * np.corrcoef(np.log(depth).ravel(), prediction.ravel())[0, 1] > 0.7
    (tmp_path / "empty").mkdir()
    with pytest.raises(ValueError, match="cannot load the depth model"):
        dnb.estimate_depth(PHOTO, tmp_path / "empty")


@pytest.mark.parametrize(
    ("model_type", "options", "expected"),
    [
        ("depth_anything", {}, "inverse_depth"),
        ("depth_anything", {"depth_estimation_type": "metric"}, "depth"),
        ("dpt", {}, "inverse_depth"),
        ("dpt", {"backbone_config": {"model_type": "beit"}}, "inverse_depth"),
        ("dpt", {"backbone_config": {"model_type": "dinov2"}}, "depth"),
        ("tipsv2_dpt", {}, "depth"),
        ("zoedepth", {}, "depth"),
    ],
)
def test_output_convention_follows_the_configuration(transformers, model_type, options, expected):
    assert detect_model_output(transformers.AutoConfig.for_model(model_type, **options)) == expected


def test_unknown_output_convention_is_refused(transformers):
    with pytest.raises(ValueError, match="pass model_output='depth'"):
        detect_model_output(transformers.AutoConfig.for_model("chmv2"))

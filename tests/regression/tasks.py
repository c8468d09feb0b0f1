"""Each task as a function from a rendered scene to its result and the ground truth."""

from functools import partial

import numpy as np
from scipy import ndimage
from support import add_noise, convert_to_uint8

import lfgmm
from lfgmm import operators
from lfgmm.core.lightfield import compute_view_offsets

PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
CORNERS = np.s_[::4, ::4]


def get_reference_view(views):
    return views[views.shape[0] // 2, views.shape[1] // 2]


def denoise(scene, sigma=0.08, **options):
    return lfgmm.denoise(add_noise(scene.views, 0.08), sigma, **options), scene.views


def denoise_sensor(scene):
    """Signal-dependent, spatially correlated noise of unknown level, in 8 bits."""
    noise = ndimage.gaussian_filter(add_noise(0 * scene.views, 1), 0.5, axes=(2, 3))
    noisy = scene.views + noise / noise.std() * np.sqrt(0.003 * scene.views + 0.0004)
    return lfgmm.denoise(convert_to_uint8(noisy)), scene.views


def super_resolve(scene, factor=2, blur="box", sigma=0.0, **options):
    observed = operators.Downsample(scene.views.shape, factor, blur).forward(scene.views)
    result = lfgmm.super_resolve(add_noise(observed, sigma), factor, blur=blur, **options)
    return result, scene.views


def inpaint(scene, **options):
    missing = np.random.default_rng(0).random(scene.views.shape[:4]) < 0.7
    return lfgmm.inpaint(scene.views * ~missing[..., None], missing, **options), scene.views


def inpaint_view(scene):
    missing = np.zeros(scene.views.shape[:4], bool)
    missing[0, 1] = True
    result = lfgmm.inpaint(scene.views * ~missing[..., None], missing)
    return result[0, 1], scene.views[0, 1]


def restore(create_operator, scene):
    truth = scene.views[1:4, 1:4, ..., 1]
    operator = create_operator(truth.shape)
    return lfgmm.restore(add_noise(operator.forward(truth), 0.004), operator, 0.004), truth


def create_coded_aperture(shape):
    codes = np.random.default_rng(0).random((4, *shape[:2])) < 0.5
    return operators.CodedAperture(shape, codes / 4.5)


def estimate_disparity(scene, sigma=0.0, **options):
    result = lfgmm.estimate_disparity(add_noise(scene.views, sigma), **options)
    return result, get_reference_view(scene.disparity)


def stereo_disparity(scene):
    return lfgmm.stereo_disparity(*scene.views[2, ::4]) / 4, scene.disparity[2, 0]


def from_stereo(scene):
    return lfgmm.from_stereo(*scene.views[2, ::4])[[0, 1, 3, 4]], scene.views[[0, 1, 3, 4]]


def interpolate_views(scene, **options):
    return lfgmm.interpolate_views(scene.views[CORNERS], (5, 5), **options)[1:4], scene.views[1:4]


def from_image(scene, smoothing=0, **options):
    disparity = ndimage.gaussian_filter(get_reference_view(scene.disparity), smoothing)
    result = lfgmm.from_image(get_reference_view(scene.views), disparity=disparity, **options)
    return result[CORNERS], scene.views[CORNERS]


def refocus(scene):
    """The ground truth is the mean of the noise-free views, shifted by spline interpolation."""
    offsets = compute_view_offsets(scene.views.shape[:2])
    shifted_views = [
        ndimage.shift(scene.views[index], (*(0.6 * offsets[index]), 0), mode="nearest")
        for index in np.ndindex(offsets.shape[:2])
    ]
    result = lfgmm.refocus(add_noise(scene.views, 0.02), 0.6, smooth=False)
    return result, np.mean(shifted_views, 0)


def all_in_focus(scene):
    return lfgmm.all_in_focus(add_noise(scene.views, 0.02)), get_reference_view(scene.views)


def equalize_views(scene):
    gains = np.random.default_rng(0).uniform(0.6, 1, (5, 5, 1, 1, 3))
    gains[2, 2] = 1
    return lfgmm.equalize_views(scene.views * gains), scene.views


TASKS = {
    "denoise": denoise,
    "denoise-blind": partial(denoise, sigma=None),
    "denoise-sensor": denoise_sensor,
    "denoise-subspace": partial(denoise, method="subspace"),
    "super_resolve": super_resolve,
    "super_resolve-4-bicubic": partial(super_resolve, factor=4, blur="bicubic"),
    "super_resolve-noisy": partial(super_resolve, sigma=0.02),
    "super_resolve-subspace": partial(super_resolve, method="subspace"),
    "inpaint": inpaint,
    "inpaint-view": inpaint_view,
    "restore-blur": partial(restore, lambda shape: operators.Blur(shape, PSF)),
    "restore-coded-aperture": partial(restore, create_coded_aperture),
    "restore-focal-stack": partial(restore, lambda shape: operators.FocalStack(shape, [-1, 0, 1])),
    "estimate_disparity": estimate_disparity,
    "estimate_disparity-noisy": partial(estimate_disparity, sigma=0.04),
    "estimate_disparity-subspace": partial(estimate_disparity, method="subspace"),
    "stereo_disparity": stereo_disparity,
    "from_stereo": from_stereo,
    "interpolate_views": interpolate_views,
    "from_image": from_image,
    "from_image-coarse": partial(from_image, smoothing=2),
    "from_image-dnb": partial(from_image, method="dnb"),
    "refocus": refocus,
    "all_in_focus": all_in_focus,
    "equalize_views": equalize_views,
}

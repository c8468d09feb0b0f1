"""Each equation of the DNB paper, and each kernel, against a naive version."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special

from lfgmm import dnb
from lfgmm.dnb.gibbs import GibbsSampler
from lfgmm.dnb.layers import (
    SIGMOID_RANGE,
    WINDOW_STD,
    aggregate_patches,
    compute_prior_atoms,
    encode_layers,
    pool_dictionary,
)
from lfgmm.dnb.patch_coding import ANNEALING_SCHEDULE, infer_codes
from lfgmm.dnb.probability import MarginalCodes, compute_depth_levels, marginalize_shifts
from lfgmm.dnb.unpooling import infer_assignments, unpool_codes
from lfgmm.imaging.interpolation import sample_image

RNG = np.random.default_rng(0)
IMAGE = RNG.random((21, 26, 3), np.float32)


def create_dictionary(size, atom_count=6):
    atoms = np.random.default_rng(size).standard_normal((atom_count, size, size, 3), np.float32)
    atoms -= atoms.mean((1, 2), keepdims=True)
    atoms /= np.sqrt((atoms**2).sum((1, 2, 3), keepdims=True))
    return dnb.Dictionary(atoms, np.linspace(0.5, 0.1, atom_count), 0.2, 0.05)


@pytest.fixture(scope="module")
def layers():
    dictionaries = [create_dictionary(size) for size in (8, 4, 4)]
    return encode_layers(dictionaries, IMAGE, np.full(IMAGE.shape[:2], 1.3, np.float32))


def pool_atoms_naively(atoms):
    pooled = np.empty_like(atoms[:, ::2, ::2])
    for k, y, x, c in np.ndindex(pooled.shape):
        pooled[k, y, x, c] = atoms[k, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2, c].min()
    return pooled - pooled.mean((1, 2), keepdims=True)


def aggregate_naively(patches, centres, guide):
    size = patches.shape[1]
    totals = np.zeros((*guide.shape[:2], patches.shape[3] + 1))
    for patch, centre in zip(patches, centres, strict=True):
        for offset in np.ndindex(size, size):
            y, x = np.add(centre, offset) - size // 2
            if 0 <= y < guide.shape[0] and 0 <= x < guide.shape[1]:
                radius = np.hypot(*np.subtract(offset, (size - 1) / 2)) / (WINDOW_STD * size)
                distance = np.sum((guide[y, x] - guide[*centre]) ** 2)
                weight = np.exp(-(radius**2) / 2) / (1 + distance) ** 2
                totals[y, x] += weight * np.append(patch[offset], 1)
    return totals[..., :-1] / totals[..., -1:]


def test_equation_5_depth_probability():
    depth = np.array([[0.3, 4.0]])
    levels = np.arange(6)
    sigmoid = special.expit(np.subtract.outer(levels, depth) / 0.7)
    expected = sigmoid * (1 - sigmoid)
    actual = dnb.depth_probability(depth, levels, 0.7)
    np.testing.assert_allclose(actual, expected / expected.sum(0), rtol=1e-4)
    assert dnb.depth_probability(1e4, levels).sum() == pytest.approx(1)


def test_equation_6_coding_kernel_equals_the_samplers_modes():
    dictionary = create_dictionary(4, 20)
    atoms = dictionary.atoms.reshape(20, -1)
    patches = np.random.default_rng(1).normal(0, 0.2, (50, 48)).astype(np.float32)
    chain = GibbsSampler(patches, None, atoms, dictionary.usage, RNG)
    chain.weight_std = dictionary.spread
    for factor in ANNEALING_SCHEDULE:
        chain.sigma = factor * dictionary.sigma
        chain.sample_codes(use_mode=True)
    codes = infer_codes(patches, atoms, dictionary.usage, dictionary.spread, dictionary.sigma)
    assert 0.2 < np.mean(codes != 0) < 0.8
    np.testing.assert_allclose(codes, chain.codes.T, atol=1e-5)


def test_aggregation_kernel():
    rng = np.random.default_rng(2)
    centres = np.indices((4, 5)).reshape(2, -1) * 2
    patches = rng.random((20, 4, 4, 3), np.float32)
    guide = rng.random((7, 9, 2), np.float32)
    expected = aggregate_naively(patches, centres.T, guide)
    np.testing.assert_allclose(aggregate_patches(patches, centres, guide), expected, atol=1e-5)


def test_pooling_index_selects_the_greatest_pixel_weight(layers):
    layer = layers[0]
    patch_weights = abs(layer.codes.toarray()).sum(1).reshape(21, 26)
    for region in np.ndindex(6, 8):
        top, left = 2 * np.array(region) + 4
        # The patch at p covers p - 4 to p + 3, so those at y - 3 to y + 4 contain y.
        weights = [
            patch_weights[top + dy - 3 : top + dy + 5, left + dx - 3 : left + dx + 5].mean()
            for dy, dx in np.ndindex(2, 2)
        ]
        assert tuple(layer.pooling_index[:, top // 2, left // 2]) == divmod(np.argmax(weights), 2)


@pytest.mark.parametrize("index", [0, 1])
def test_equation_7_next_layer_is_decoded_from_pooled_codes(layers, index):
    layer, coarser = layers[index : index + 2]
    height, width = layer.disparity.shape
    codes = layer.codes.toarray().reshape(height, width, -1)
    atoms = pool_atoms_naively(layer.dictionary.atoms)
    limit = SIGMOID_RANGE * layer.dictionary.spread
    regions = list(np.ndindex(coarser.disparity.shape))
    patches = []
    for region in regions:
        y, x = 2 * np.array(region) + layer.pooling_index[:, *region]
        weights = limit * (2 * special.expit(2 * codes[y, x] / limit) - 1)
        patches.append(np.tensordot(weights, atoms, 1) + layer.means[y * width + x])
    expected = aggregate_naively(np.array(patches), regions, np.zeros_like(coarser.image))
    np.testing.assert_allclose(coarser.image, expected, atol=1e-5)
    np.testing.assert_allclose(coarser.disparity, 1.3 / 2 ** (index + 1))


def test_equations_8_and_12_prior_atoms_are_the_dark_channel():
    dictionary = create_dictionary(4)
    pooled = pool_atoms_naively(dictionary.atoms)
    np.testing.assert_allclose(pool_dictionary(dictionary).atoms, pooled, atol=1e-6)
    dark = np.minimum.reduce([dictionary.atoms[..., [c, c, c]] for c in range(3)])
    for is_last, atoms in ((False, pooled), (True, dark - dark.mean((1, 2), keepdims=True))):
        expected = [atom / np.linalg.norm(atom) for atom in atoms]
        np.testing.assert_allclose(compute_prior_atoms(dictionary, is_last), expected, atol=1e-6)


def test_equation_12_atoms_follow_their_prior_where_the_data_is_weak():
    dictionary = create_dictionary(4)
    prior_means = 10 * dictionary.atoms.reshape(6, -1)
    rng = np.random.default_rng(3)
    chain = GibbsSampler(rng.normal(size=(9, 48)), None, 0 * prior_means, dictionary.usage, rng)
    chain.sample_atoms(prior_means)
    assert np.std(chain.atoms - prior_means) == pytest.approx(48**-0.5, rel=0.15)


@pytest.mark.parametrize("index", [0, 1, 2])
def test_equations_9_and_10_marginalize_assignments_over_visible_shifts(layers, index):
    height, width = layers[index].disparity.shape
    disparity = np.zeros((height, width), np.float32)
    disparity[:, 4] = 9  # an occluder, which hides the shifts that land on it
    layer = replace(layers[index], disparity=disparity)
    positions = np.indices((height, width)).reshape(2, -1)
    levels = np.array([-1, 0, 1], np.float32)[:, None] + np.zeros(height * width, np.float32)
    probabilities = dnb.depth_probability([0.2], [-1, 0, 1])
    actual = marginalize_shifts(layer, positions, levels, probabilities, np.array([0, 1]))
    codes = layer.codes.toarray()
    expected = MarginalCodes(*(np.zeros_like(values) for values in actual))
    for n, x in enumerate(positions[1]):
        for shift, probability in zip((-1, 0, 1), probabilities[:, 0], strict=True):
            if 0 <= x + shift < width and x + shift != 4:
                expected.codes[n] += probability * codes[n + shift]
                expected.assignments[n] += probability * (codes[n + shift] != 0)
                expected.means[n] += probability * layer.means[n + shift]
                expected.visibility[n] += probability
    for actual_values, expected_values in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_values, expected_values, atol=1e-5)


def test_fractional_shifts_interpolate_the_codes(layers):
    positions = np.array([[5, 9, 0], [7, 3, 0]])
    view_offset = np.array([1, 2])
    levels, probabilities = compute_depth_levels(np.full(3, 1.25), np.zeros(3), 0.125, 1.0)
    actual = marginalize_shifts(layers[0], positions, levels, probabilities, view_offset)
    code_image = layers[0].codes.toarray().reshape(21, 26, -1)
    expected = sum(
        probability * sample_image(code_image, *(positions + level * view_offset[:, None]))
        for level, probability in zip(levels, probabilities[:, 0], strict=True)
    )
    np.testing.assert_allclose(actual.codes, expected, atol=1e-5)


def test_equation_11_unpooling_recovers_the_codes_of_a_pooled_patch():
    dictionary = replace(create_dictionary(8), sigma=1e-3)
    expected = np.array([0, 0.3, 0, 0, -0.2, 0])
    coarser_image = np.zeros((10, 10, 3), np.float32)
    coarser_image[2:6, 3:7] = 0.5 + np.tensordot(expected, pool_atoms_naively(dictionary.atoms), 1)
    codes, means = unpool_codes(dictionary, coarser_image, np.array([[9], [10]]))
    patch = 0.5 + np.tensordot(expected, dictionary.atoms, 1)
    np.testing.assert_allclose(dictionary.decode_patches(codes, means)[0], patch, atol=2e-3)


def test_equation_13_mean_field_equals_enumeration():
    dictionary = create_dictionary(8)
    atoms = np.linalg.qr(dictionary.atoms.reshape(6, -1).T)[0].T  # for which mean field is exact
    dictionary = replace(dictionary, atoms=atoms.reshape(dictionary.atoms.shape))
    weights = np.array([0.3, -0.2, 0.1, 0.25, -0.15, 0.05])
    assignments = np.array([0.6, 0.3, 0.0, 0.1, 0.5, 0.0])
    unpooled_codes = weights * [1, 0, 1, 1, 0, 1]
    visibility = 0.6
    sigma = 0.1
    states = np.array(list(np.ndindex((2,) * 6)))
    prior = assignments + (1 - visibility) * dictionary.usage
    errors = (((states * weights - unpooled_codes) @ atoms) ** 2).sum(1)
    likelihood = np.exp(-(1 - visibility) * errors / (2 * sigma**2))
    posterior = likelihood * np.where(states, prior, 1 - prior).prod(1)
    expected = posterior @ states / posterior.sum() * weights
    marginal = MarginalCodes(
        (assignments * weights)[None], assignments[None], np.zeros((1, 3)), np.array([visibility])
    )
    actual = infer_assignments(dictionary, marginal, unpooled_codes[None], sigma)
    np.testing.assert_allclose(actual[0], expected, atol=1e-5)

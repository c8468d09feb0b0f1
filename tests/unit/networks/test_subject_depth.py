"""One depth for each subject."""

import numpy as np

from lfgmm.networks.subject_depth import MAX_CORRECTION, unify_subject_depth


def test_head_joins_its_torso_and_other_depths_stay():
    log_depth = np.ones((48, 64), np.float32)
    log_depth[16:, 8:24] = 0
    log_depth[4:16, 8:24] = 0.4  # a detached head
    log_depth[8:, 44:60] = 0.6  # a second person
    scores = (log_depth < 1).reshape(12, 4, 16, 4).mean((1, 3), np.float32)
    result = unify_subject_depth(log_depth, scores)
    assert (result[4:16, 8:24] < 0.2).mean() > 0.95
    is_unchanged = log_depth != np.float32(0.4)
    assert abs(result - log_depth)[is_unchanged].max() < 0.03


def test_crowd_keeps_its_order():
    log_depth = np.linspace(np.full(32, 3), 0, 32, dtype=np.float32)
    result = unify_subject_depth(log_depth, np.ones((8, 8), np.float32))
    assert (np.diff(result, axis=0) < 0).all()
    assert abs(result - log_depth).max() < MAX_CORRECTION + 1e-3

"""Choosing the words whose presence in a set goes with its target."""

import numpy as np
from scipy.sparse import csr_matrix

from sksets._encoding.sharing import MIN_KEYS, count_keys

_MAX_KEYWORDS = 32  # each is a column of every element
_MIN_SETS = 5  # that hold a word. On fewer, the test is not valid
# The held-out sets take part in this choice, so it must be one that noise hardly ever passes:
# this is the chance that a column with nothing to say gets any keyword.
_FALSE_ALARM = 0.05


def choose_keywords(counts: csr_matrix, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The columns of (n_sets, n_words) counts that pass a score test, the strongest first."""
    from scipy.stats import norm  # slow to import, and serving does not need it

    present = (counts > 0).astype(float)
    is_shared = count_keys(present, groups) >= MIN_KEYS
    candidates = np.flatnonzero(is_shared & (present.getnnz(axis=0) >= _MIN_SETS))
    if not len(candidates):
        return candidates
    present, n_sets = present[:, candidates], len(scores)
    shares = present.getnnz(axis=0) / n_sets
    strength = np.zeros(len(candidates))
    for residuals in (scores - scores.mean(0)).T:
        by_group = csr_matrix((residuals, (groups, np.arange(n_sets))))
        sums, totals = by_group @ present, by_group @ np.ones(n_sets)
        # The second variance allows for groups and for rare classes, and the first for rare words.
        plain = shares * (1 - shares) * (residuals @ residuals)
        robust = sums.power(2).T @ np.ones(len(totals)) - 2 * shares * (sums.T @ totals)
        variance = np.maximum(plain, robust + shares**2 * (totals @ totals))
        z_scores = np.abs(present.T @ residuals) / np.sqrt(np.maximum(variance, 1e-9))
        strength = np.maximum(strength, z_scores)
    needed = norm.isf(_FALSE_ALARM / (2 * len(candidates) * scores.shape[1]))
    strongest = np.argsort(-strength, kind="stable")[:_MAX_KEYWORDS]
    return candidates[strongest[strength[strongest] > needed]]

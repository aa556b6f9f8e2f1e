import numpy as np
import pytest
from sksurv.metrics import concordance_index_censored

from sksets._tasks import concordance


@pytest.mark.parametrize("seed", range(5))
def test_the_concordance_is_scikit_survivals_with_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    y = np.column_stack([rng.random(200) < 0.6, rng.integers(3 + 20 * seed, size=200)])
    risks, weights = rng.integers(9, size=200) - y[:, 1] / 10, rng.integers(3, size=200)
    own = np.arange(200).repeat(weights)
    expected = concordance_index_censored(y[own, 0] > 0, y[own, 1], risks[own])[0]
    assert concordance(y, risks, weights) == pytest.approx(expected)

"""Sets that are larger or smaller than those of training."""

import pickle

import numpy as np
import pytest

from sksets import DataWarning
from tests.small import regressor, sets_of_sizes

SIZES = np.random.default_rng(0).integers(2, 7, 600)


def fitted(target, sizes=SIZES, **params):
    X = sets_of_sizes(sizes)
    return regressor(max_epochs=8, **params).fit(X, [target(s[:, 0]) for s in X])


@pytest.mark.parametrize(("sizes", "size"), [(SIZES, 40), (SIZES + 30, 4)])
@pytest.mark.slow
def test_a_mean_holds_at_other_sizes_with_a_warning(sizes, size):
    model, X = pickle.loads(pickle.dumps(fitted(np.mean, sizes))), sets_of_sizes([size] * 100, 1)
    message = f"100 of the 100 sets is far outside the {sizes.min()} to {sizes.max()}.* has {size}"
    of_the_batch = pytest.warns(DataWarning, match=r"The size of X is \w+ \d+ in 100% of the sets")
    with of_the_batch, pytest.warns(DataWarning, match=message):
        assert model.score(X, [s[:, 0].mean() for s in X]) > 0.9


@pytest.mark.slow
def test_a_sum_still_grows_beyond_the_sizes_seen():
    X = sets_of_sizes([12] * 100, 1)
    with pytest.warns(DataWarning, match="The size of X is over 6 in 100%"):
        assert fitted(np.sum).score(X, [s[:, 0].sum() for s in X]) > 0.98


@pytest.mark.slow
def test_a_sum_is_told_from_a_mean_on_a_narrow_range_of_sizes():
    assert fitted(np.sum, SIZES + 20)._model.encoding.size_range is None
    assert fitted(np.mean, SIZES + 20)._model.encoding.size_range.tolist() == [[22], [26]]


@pytest.mark.slow
def test_later_training_widens_the_sizes_seen():
    model, X = fitted(np.mean), sets_of_sizes([40] * 5, 1)
    model.partial_fit(X, np.zeros(5))
    assert model._model.size_range == [2, 40] and model._model.encoding.size_range is None
    assert np.isfinite(model.predict(X + sets_of_sizes([0, 1]))).all()  # and no warning

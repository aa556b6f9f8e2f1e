import numpy as np
import pytest

from sksets._data import fingerprints, mixed
from sksets.inspection import _by_column, _by_element, _walk


@pytest.fixture(autouse=True)
def _every_walk_ends_at_the_set(monkeypatch):
    """The effects add up because a walk's last step is taken to reach the set. So it must."""

    def checked(gap, pool, walks, plan, n_parts):
        ends = mixed(pool.sets, [list(plan(walk))[-1].mix for walk in walks[:4]])
        np.testing.assert_array_equal(fingerprints(ends), fingerprints(pool.sets)[-1])
        return _walk.take_walks(gap, pool, walks, plan, n_parts)

    monkeypatch.setattr(_by_column, "take_walks", checked)
    monkeypatch.setattr(_by_element, "take_walks", checked)

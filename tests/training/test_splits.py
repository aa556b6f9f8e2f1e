"""Which sets are held out, where they share rows under other keys."""

import numpy as np
import pytest
from skorch.callbacks import Callback

from sksets import group_sets
from sksets._paths import blending
from sksets._training import calibration
from tests.alone import only_paths
from tests.histories.payments import linked, payments
from tests.small import regressor

TABLES, SETS, _ = payments()


class HeldOut(Callback):
    def on_train_begin(self, net, X, **kwargs):
        self.labels = X.validation.y[X.validation.weights[0] > 0, 0]


def held_out(X):
    """A mask of the sets that the first member holds out."""
    model = regressor(max_epochs=1, num_blocks=0, callbacks=[("spy", HeldOut())])
    model.fit(X, np.arange(len(X)) / 2)
    return np.isin(np.arange(len(X)) / 2, dict(model.net_.callbacks_)["spy"].labels)


@pytest.fixture(autouse=True)
def _no_paths(monkeypatch):
    only_paths(monkeypatch)


def test_sets_that_share_rows_across_keys_are_held_out_by_time():
    is_held = held_out(linked(TABLES, SETS))
    assert SETS["cutoff"][is_held].min() > SETS["cutoff"][~is_held].max()


def by_time():
    return linked(TABLES, SETS)


def few_cutoffs():
    sets = SETS.assign(cutoff=SETS["cutoff"] // 20 * 20).drop_duplicates()
    return linked(TABLES, sets)


def one_key():
    sets = SETS[["card", "cutoff"]].drop_duplicates()
    return group_sets(TABLES["cards"], "card", sets=sets, time="at", cutoff="cutoff")


def chosen_groups():
    return linked(TABLES, SETS, groups="shop")


@pytest.mark.parametrize("make", [few_cutoffs, one_key, chosen_groups])
def test_otherwise_whole_groups_are_held_out(make):
    X = make()
    is_held = held_out(X)
    assert is_held.any() and not set(X.groups[is_held]) & set(X.groups[~is_held])


@pytest.mark.parametrize(("make", "is_grouped"), [(one_key, True), (by_time, False)])
def test_evidence_is_counted_in_the_units_that_are_held_out(make, is_grouped, monkeypatch):
    counted = []

    def fit_blend(*given, groups=None, **options):
        counted.append(groups)
        return blending.fit_blend(*given, groups=groups, **options)

    monkeypatch.setattr(calibration, "fit_blend", fit_blend)
    held_out(make())
    assert [groups is not None for groups in counted] == [is_grouped]

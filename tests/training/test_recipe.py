import numpy as np
import pytest
import torch

from sksets import SetTransformerClassifier
from sksets._targets import ClassTarget
from sksets._training.budget import Hardware
from sksets._training.recipe import Facts, resolve_recipe
from sksets._training.splits import hold_out
from tests.small import regressor, sets_of_sizes, two_classes

CPU = Hardware(torch.device("cpu"))


def recipe(sizes, **params):
    params = SetTransformerClassifier(**params).get_params()
    return resolve_recipe(params, Facts(np.array([sizes]), 3), CPU)


def test_the_block_follows_the_largest_set():
    assert [recipe([2] * 99 + [size]).block for size in (48, 49)] == ["sab", "isab"]


def test_small_data_gets_more_members():
    members = [recipe([10] * n).n_estimators for n in (50, 500, 5000, 500_000)]
    assert members == sorted(members, reverse=True) and (members[0], members[-1]) == (8, 1)


def test_sets_are_sampled_only_when_an_epoch_would_be_long():
    assert recipe([100] * 200).max_set_size is None
    assert recipe([5000] * 50_000).max_set_size == 64
    assert 10_000 < recipe([20] * 500 + [1_000_000]).max_set_size < 100_000
    assert recipe([5000] * 5000, architecture="paper").max_set_size is None


def test_given_values_are_kept():
    given = {"lr": 0.5, "max_epochs": 7, "n_estimators": 3, "max_set_size": None, "ln": False}
    assert given.items() <= vars(recipe([500] * 5000, **given)).items()


def test_members_hold_out_separate_stratified_folds_and_no_lonely_class():
    y = np.r_[np.zeros(64, int), np.ones(16, int), 2]
    held_out = hold_out(ClassTarget(y, y.max() + 1), 8, 0.125, np.random.default_rng(0))
    assert held_out.sum(0).tolist() == [1] * 80 + [0]
    assert all(np.bincount(y[mask]).tolist() == [8, 2] for mask in held_out)


@pytest.mark.filterwarnings("ignore:The size of")
def test_full_attention_refuses_a_huge_set_with_the_way_out():
    X, y = two_classes(10)
    huge = [*sets_of_sizes([100_000]), *X[1:]]
    for call in (
        lambda: regressor(block="sab").fit(huge, y),
        lambda: regressor().fit(X, y).predict(huge),
    ):
        with pytest.raises(ValueError, match="Set 0 has 100,000 elements.*block='isab'"):
            call()


def test_few_large_sets_still_get_enough_members_to_calibrate():
    assert recipe([5000] * 100).n_estimators == 3


@pytest.mark.parametrize(("n_tables", "rows"), [(1, 32), (3, 10), (8, 6)])
def test_a_history_shares_its_latest_rows_between_its_tables(n_tables, rows):
    facts = Facts(np.full((n_tables, 2000), 500), 3, is_history=True, sets_per_row=3)
    params = SetTransformerClassifier().get_params()
    found = resolve_recipe(params, facts, CPU)
    assert (found.max_set_size, found.block, found.precision) == (rows, "sab", "float32")


def test_a_history_whose_sets_share_no_row_trains_like_any_set():
    params, sizes = SetTransformerClassifier().get_params(), np.full((1, 2000), 500)
    timed, plain = (resolve_recipe(params, Facts(sizes, 3, flag), CPU) for flag in (True, False))
    assert timed == plain

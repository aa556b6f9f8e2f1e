from itertools import product

import numpy as np
import pytest
import torch
from sklearn.utils import Bunch

from sksets import SetTransformerClassifier
from sksets._data import read_sets
from sksets._tasks.targets import ClassTarget
from sksets._training import Examples
from sksets._training.recipe import Facts, resolve_recipe
from sksets._training.splits import choose_held_out
from tests.small import regressor, sets_of_sizes, two_classes

CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def recipe(sizes, **params):
    params = SetTransformerClassifier(**params).get_params()
    return Bunch(**resolve_recipe(params, Facts(np.array([sizes]), 3), CPU))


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
    assert given.items() <= recipe([500] * 5000, **given).items()


def test_members_hold_out_separate_stratified_folds_and_no_lonely_class():
    y = np.r_[np.zeros(64, int), np.ones(16, int), 2]
    examples = Examples.of_sets(read_sets(sets_of_sizes([1] * 81)), ClassTarget(y, 3), np.ones(81))
    held_out = choose_held_out(examples, 8, 0.125, seed=0)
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
    found = Bunch(**resolve_recipe(params, facts, CPU))
    assert (found.max_set_size, found.block, found.precision) == (rows, "sab", "float32")


def test_a_history_whose_sets_share_no_row_trains_like_any_set():
    params, sizes = SetTransformerClassifier().get_params(), np.full((1, 2000), 500)
    timed, plain = (resolve_recipe(params, Facts(sizes, 3, flag), CPU) for flag in (True, False))
    assert timed == plain


KINDS_OF_DATA = {
    "sets": {},
    "histories": {"is_history": True},
    "shared rows": {"is_history": True, "sets_per_row": 5},
    "elements": {"per_element": True},
    "points": {"per_element": True, "has_coordinates": True},
}


@pytest.mark.parametrize("kind", KINDS_OF_DATA.values(), ids=KINDS_OF_DATA)
@pytest.mark.parametrize("n_sets", [10, 500, 20_000, 200_000])
def test_cuda_changes_only_the_precision_and_on_large_data_the_batches(kind, n_sets, monkeypatch):
    monkeypatch.setattr("sksets._training.recipe.has_fast_bfloat16", lambda _: True)
    per_element = kind.get("per_element", False)
    architectures = ["auto"] if per_element else ["auto", "paper"]
    for architecture, largest, n_columns in product(architectures, [1, 20, 2000], [3, 1000]):
        params = SetTransformerClassifier(architecture=architecture).get_params()
        facts = Facts(1 + np.arange(n_sets)[None] * 37 % largest, n_columns, **kind)
        on_cpu, on_cuda = (Bunch(**resolve_recipe(params, facts, own)) for own in (CPU, CUDA))
        assert on_cuda | {"batch_size": on_cpu.batch_size, "precision": on_cpu.precision} == on_cpu
        # With equal epochs and members, a batch that is no smaller takes no more steps.
        if (facts.sizes.sum() if per_element else n_sets) > 50_000:
            assert on_cuda.batch_size > on_cpu.batch_size
        else:
            assert on_cuda.batch_size == on_cpu.batch_size

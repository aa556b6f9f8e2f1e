from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksets import SetArray, group_sets
from tests.small import MAKERS, classifier, output, regressor, sets_of_sizes, two_classes
from tests.strategies import SPELLINGS, Tables, seeded, tables

SIZES = [1, 3, 7, 9, 33, 43, 50]


@cache
def fitted(name, architecture, block):
    model = MAKERS[name](architecture=architecture, block=block, num_seeds=2, dropout=0.1)
    return model.fit(*two_classes())


@pytest.mark.filterwarnings("ignore:The size of")
@seeded(30)
@given(
    name=st.sampled_from(list(MAKERS)),
    architecture=st.sampled_from(["auto", "paper"]),
    block=st.sampled_from(["sab", "isab"]),
    sizes=st.permutations(SIZES),
    padding=st.sampled_from([0.0, 1e30, np.nan]),
    seed=st.integers(0, 1000),
)
@pytest.mark.slow
def test_output_ignores_order_batch_mates_and_padding(
    name, architecture, block, sizes, padding, seed
):
    model, X, rng = (
        fitted(name, architecture, block),
        sets_of_sizes(sizes, seed),
        np.random.default_rng(seed),
    )
    expected = output(model, X)
    padded = np.full((len(X), 64, 3), padding, np.float32)
    for row, elements in enumerate(X):
        padded[row, : len(elements)] = rng.permutation(elements)
    for found in (
        output(model, SetArray.from_padded(padded, lengths=sizes)),
        np.concatenate([output(model, [elements]) for elements in X]),
        output(model, X * 30)[: len(X)],
    ):
        np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)


def test_eight_threads_predict_like_one():
    model = classifier().fit(*two_classes())
    inputs = [two_classes(seed=s, dtype=[np.float32, np.float64][s % 2])[0] for s in range(16)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(model.predict_proba, inputs))
    np.testing.assert_array_equal(together, [model.predict_proba(X) for X in inputs])


@pytest.mark.filterwarnings("ignore:Column .* (unique|different)")
@seeded(25)
@given(tables(max_sets=30), st.sampled_from(["auto", "paper"]))
@pytest.mark.slow
def test_any_table_fits_and_every_spelling_predicts_alike(drawn, architecture):
    X, y = drawn.group()
    model = classifier(architecture=architecture).fit(X, y)
    expected = model.predict_proba(X)
    assert np.isfinite(expected).all()
    for spelling in SPELLINGS:
        found = model.predict_proba(drawn.group(spelling)[0])
        np.testing.assert_allclose(found, expected, atol=1e-5, err_msg=spelling)

    # The first set takes over the second's elements, and no other set notices.
    first, second = drawn.sets["key"][:2]
    changed = Tables(drawn.elements.replace({"key": {second: first}}), drawn.sets)
    np.testing.assert_allclose(model.predict_proba(changed.group()[0])[2:], expected[2:], atol=1e-5)


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_and_missing_values_give_finite_predictions(architecture, dtype):
    X, y = two_classes(dtype=dtype)
    info = np.finfo(dtype)
    odd = [np.full((2, 3), v, dtype) for v in (info.max, info.min, info.smallest_subnormal, np.nan)]
    odd.append(np.empty((0, 3), dtype))
    for training in (X, odd + X[len(odd) :]):
        model = regressor(architecture=architecture).fit(training, y)
        assert np.isfinite(model.predict(odd + X)).all()


def test_a_gap_in_a_complete_column_differs_from_its_mean():
    X, y = two_classes()
    model = classifier(early_stopping=False).fit(X, y)
    typical = np.vstack(X).mean(0, keepdims=True)
    gap = np.where([False, True, False], np.float32("nan"), typical)
    assert abs(np.diff(model.decision_function([typical, gap]))[0]) > 1e-4


@pytest.mark.networks_learn
def test_categories_match_by_value_and_unseen_ones_are_alike():
    X, y = [["a", "c"], ["b", "c"], ["a"], ["b"]], [0, 1, 0, 1]
    model = classifier(max_epochs=40).fit(X, y)
    items = pd.Categorical(["b", "a", "y", "z"], categories=["z", "y", "b", "a"])
    found = model.predict_proba(group_sets(pd.DataFrame({"key": range(4), "x0": items}), "key"))
    assert found[:2].argmax(1).tolist() == [1, 0]
    np.testing.assert_allclose(found[2], found[3])


@pytest.mark.slow
def test_a_hundred_thousand_levels_fit_in_a_small_table():
    levels = np.tile(np.random.default_rng(0).permutation(100_000), 2)
    levels[100_000:] = np.roll(levels[100_000:], 250)  # so that each level is in two unlike sets
    X = SetArray(levels.reshape(400, 500, 1))
    model = classifier(categorical_features=[0], max_epochs=1, dim_hidden=64)
    model.fit(X, np.arange(400) % 2)
    assert model.net_.module_.spec.tables[0].n_levels == [100_002]
    assert sum(p.numel() for p in model.net_.module_.parameters()) < 2_500_000


@pytest.mark.networks_learn
def test_sets_with_only_set_level_features_fit():
    sets = pd.DataFrame({"key": range(40), "flag": [3.0, 5.0] * 20})
    X = group_sets(pd.DataFrame({"key": [0, 0, 1]}), "key", sets=sets)
    assert classifier(max_epochs=20).fit(X, [0, 1] * 20).score(X, [0, 1] * 20) == 1

"""A pandas target that holds the sets' ids in another order is refused."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import KFold, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle

from sksets import DataError, SetArray, group_sets
from sksets.preprocessing import ElementWise, SetStatistics
from tests.data.contents import check_target_alignment
from tests.refusals import refused_unless_allowed
from tests.small import classifier, encoder, regressor

KEYS = {
    "from zero": np.random.default_rng(0).permutation(20),
    "from one": np.random.default_rng(0).permutation(20) + 1,
    "large": np.random.default_rng(0).permutation(20) + 500,
    "text": np.random.default_rng(0).permutation(list("abcdefghijklmnopqrst")),
}


def splits(X, y):
    yield X, y
    yield shuffle(X, y, random_state=0)
    yield shuffle(*shuffle(X, y, random_state=1), random_state=2)
    X, _, y, _ = train_test_split(X, y, random_state=0)
    X = pickle.loads(pickle.dumps(X))
    for train, _ in KFold(3, shuffle=True, random_state=0).split(X):
        yield X[train], y.iloc[train]


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_a_target_in_another_order_is_refused(keys):
    table = pd.DataFrame({"k": keys, "v": 1.0})
    X, y = group_sets(table, "k"), table.groupby("k")["v"].size()
    with pytest.raises(ValueError, match=r"weights holds the sets' ids in another order.*\.loc"):
        check_target_alignment(X, y, name="weights")
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X[5:], y.iloc[5:].to_frame())
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, y.rename_axis(None)[::-1])


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_an_aligned_or_positional_target_survives_splits_and_shuffles(keys):
    table = pd.DataFrame({"k": keys, "v": 1.0})
    reordered = table[["k"]].sample(frac=1, random_state=3)
    X, positional = group_sets(table, "k"), pd.Series(np.arange(20))
    cases = [
        (X, positional),
        (X, positional.set_axis(X.ids)),
        (X[::-1], positional),
        (group_sets(table, "k", sets=reordered), positional.set_axis(reordered.index)),
    ]
    for case in cases:
        for sets, y in splits(*case):
            check_target_alignment(sets, y)


def test_a_fold_of_a_pandas_series_of_sets_is_checked():
    X = pd.Series([np.ones((2, 1))] * 20, index=KEYS["text"])
    y = pd.Series(0, index=X.index.sort_values())
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(SetArray(X.iloc[4:]), y.iloc[4:])


def test_several_keys_are_checked_together():
    table = pd.DataFrame({"a": [2, 1], "b": ["x", "y"], "v": 1.0})
    X, y = group_sets(table, ["a", "b"]), table.groupby(["a", "b"]).size()
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, y)
    check_target_alignment(X, y.loc[X.ids])


PAIRS = pd.DataFrame({"pump": list("cab") * 4, "day": np.arange(12) // 3, "v": 1.0})
BY_PAIR = pd.MultiIndex.from_frame(PAIRS[["pump", "day"]])
SPELLINGS = {
    "levels": BY_PAIR,
    "unnamed levels": BY_PAIR.set_names([None, None]),
    "swapped levels": BY_PAIR.swaplevel(),
    "swapped unnamed levels": BY_PAIR.swaplevel().set_names([None, None]),
    "tuples": BY_PAIR.to_flat_index(),
    "floats": pd.MultiIndex.from_arrays([PAIRS["pump"], PAIRS["day"] * 1.0]),
    "text": pd.MultiIndex.from_frame(PAIRS[["pump", "day"]].astype(str)),
    "categories": pd.MultiIndex.from_frame(PAIRS[["pump", "day"]].astype("category")),
}


@pytest.mark.parametrize("index", SPELLINGS.values(), ids=SPELLINGS)
@pytest.mark.parametrize("by", [["pump", "day"], "pair"])
def test_the_order_is_checked_however_the_keys_are_written(by, index):
    table = PAIRS.assign(pair=BY_PAIR.tolist()) if by == "pair" else PAIRS
    X, y = group_sets(table, by), pd.Series(0, index)
    check_target_alignment(X, y)
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, y[::-1])


def test_a_square_grid_of_keys_is_checked_in_the_order_of_its_other_part():
    grid = pd.MultiIndex.from_product([range(3), range(3)], names=["a", "b"])
    X = group_sets(grid.to_frame(index=False).assign(v=1.0), ["a", "b"])
    y = pd.Series(0, grid)
    check_target_alignment(X, y.swaplevel())
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, y.sort_index(level="b"))


def test_dates_as_keys_are_checked_in_any_type():
    days = pd.date_range("2024-01-01", periods=6)[::-1]
    X = group_sets(pd.DataFrame({"day": days, "v": 1.0}), "day")
    for index in (days, days.date, days.strftime("%Y-%m-%d"), days.to_period("D")):
        check_target_alignment(X, pd.Series(0, index))
        with pytest.raises(ValueError, match="another order"):
            check_target_alignment(X, pd.Series(0, index[::-1]))


@pytest.mark.parametrize("make", [SetStatistics, partial(encoder, max_epochs=0)])
def test_pandas_output_is_indexed_by_the_ids_and_no_other_output_changes(make):
    X = group_sets(PAIRS.assign(v=np.arange(12.0) ** 2), "pump")
    step = make().fit(X)
    values = step.transform(X)
    with sklearn.config_context(transform_output="pandas"):
        assert step.transform(X[::-1]).index.tolist() == list("bac")
    frame = step.set_output(transform="pandas").transform(X)
    assert isinstance(values, np.ndarray) and frame.index.equals(X.ids)
    assert list(frame) == list(step.get_feature_names_out())
    np.testing.assert_array_equal(frame, values)


def test_keys_that_lost_their_leading_zeros_are_still_compared():
    keys = KEYS["large"]
    X = group_sets(pd.DataFrame({"k": [f"{key:05}" for key in keys], "v": 1.0}), "k")
    check_target_alignment(X, pd.Series(range(20), keys))
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, pd.Series(range(20), np.sort(keys)))


def test_an_index_that_could_be_positional_is_refused_if_it_has_a_name():
    X = group_sets(pd.DataFrame({"k": KEYS["from zero"], "v": 1.0}), "k")
    check_target_alignment(X, pd.Series(range(20)))
    with pytest.raises(DataError, match="another order"):
        check_target_alignment(X, pd.Series(range(20)).rename_axis("customer"))


def test_a_flat_table_that_was_shuffled_without_its_target_is_refused():
    table = pd.DataFrame({"v": np.arange(20.0)})
    shuffled = table.sample(frac=1, random_state=0)
    with pytest.raises(DataError, match=r"X's row labels in another order.*X\.index"):
        check_target_alignment(shuffled, table["v"])
    check_target_alignment(shuffled[:15], pd.Series(range(15)))


def test_groups_in_another_order_name_no_allow():
    X = group_sets(PAIRS, "pump")
    with pytest.raises(ValueError, match="another order.*order of X.$"):
        SetArray(X, groups=pd.Series(range(3), list("abc")))


@pytest.mark.parametrize("make", [classifier, regressor])
def test_scoring_refuses_another_order(make):
    X = group_sets(pd.DataFrame({"k": KEYS["text"], "v": np.linspace(0, 1, 20)}), "k")
    y = pd.Series(np.arange(20) // 10, X.ids)
    model = make(max_epochs=1).fit(X, y)
    with pytest.raises(DataError, match="index of sample_weight .* another order"):
        model.score(X, y, y.sort_index() + 1)
    found = refused_unless_allowed(
        "order", "index of y", lambda allow: model.set_params(allow=allow).score(X, y.sort_index())
    )
    assert found == model.score(X, y.sort_index().to_numpy())


@pytest.mark.parametrize(
    "make",
    [
        SetStatistics,
        partial(ElementWise, StandardScaler()),
        partial(encoder, target_type="none", max_epochs=0),
    ],
)
def test_a_step_that_hides_the_ids_refuses_another_order(make):
    X = group_sets(pd.DataFrame({"k": KEYS["text"], "v": np.linspace(0, 1, 20)}), "k")
    y = pd.Series(np.arange(20) // 10, X.ids).sort_index()
    refused_unless_allowed("order", "another order", lambda allow: make(allow=allow).fit(X, y))


def test_keys_with_their_parts_swapped_are_other_keys():
    table = pd.DataFrame({"a": [1, 2, 1, 3], "b": [2, 1, 3, 4], "v": 1.0})
    X = group_sets(table, ["a", "b"])
    y = pd.Series(0, pd.MultiIndex.from_tuples([(2, 1), (1, 2), (1, 3), (3, 4)]))
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, y)

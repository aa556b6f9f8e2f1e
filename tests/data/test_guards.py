import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, train_test_split
from sklearn.utils import shuffle

from sksets import SetArray, group_sets
from tests.data.contents import check_target_alignment, fit


def sets_of(values, name="c"):
    return group_sets(pd.DataFrame({"k": np.arange(len(values)) // 4, name: values}), "k")


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        (["1,5", "2,25"], "numbers as text"),
        ([" 3.2", "4"], "numbers as text"),
        (["1", "2", "N/A"], "numbers as text"),
        ([1.5, 2.5, "?"], "numbers as text"),
        (["$1,200.50", "$3"], "numbers as text"),
        (pd.Categorical(["0.5", "1e-3"]), "numbers as text"),
        ([*map(str, range(50)), "error"] * 2, "numbers as text"),
        (["2024-01-31", "2024-02-01T10:00:00Z", ""], "dates as text"),
        (["31/01/2024", "Feb 1, 2024", "3 March 2024"], "dates as text"),
        ([f"order-{n}" for n in range(40)], "unique per element"),
        (np.random.default_rng(0).permutation(40) + 1000, "unique per element"),
    ],
)
def test_a_suspect_column_is_named_unless_declared(values, problem):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{problem}"):
        fit(sets_of(values))
    fit(sets_of(values), categorical_features=["c"])


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, range(2, 11)), "J"] * 3,
        ["1", "2", "3"],
        ["02134", "10001"],
        ["1.2.3", "1.10.0"],
        ["May", "June"],
        pd.Categorical(np.arange(100) % 50),
        np.arange(100.0),
        np.random.default_rng(0).integers(10**9, size=100),
        np.arange(8),
    ],
)
def test_valid_columns_raise_no_warning(values):
    assert fit(sets_of(values))[0].sizes.sum() == len(values)


def test_a_flat_table_may_have_unique_integers():
    assert fit(pd.DataFrame({"id": np.arange(100)}))[1].flat


def test_a_long_table_is_recognised():
    rng = np.random.default_rng(0)
    keys = np.arange(30).repeat(3)
    with pytest.warns(UserWarning, match="'set_id' looks like the key.*group_sets"):
        fit(pd.DataFrame({"set_id": keys, "v": 1.0}))

    keys = rng.permutation(keys)
    sets, _ = fit(pd.DataFrame({"customer": keys, "v": 1.0}))
    labels = rng.integers(2, size=30)
    with pytest.raises(ValueError, match="inconsistent numbers of samples.*group_sets"):
        check_target_alignment(sets, labels)
    with pytest.warns(UserWarning, match="'customer' looks like the key.*group_sets"):
        check_target_alignment(sets, labels[keys])
    check_target_alignment(sets, keys > 15)
    check_target_alignment(sets, rng.integers(2, size=90))


def test_a_target_left_among_the_columns_is_named():
    groups = pd.DataFrame({"k": [1, 1, 2, 2], "v": [1, 2, 3, 4], "y": [0, 0, 1, 1]}).groupby("k")
    with pytest.warns(UserWarning, match="'y' of X is the target"):
        check_target_alignment(SetArray(groups), groups["y"].first())
    check_target_alignment(SetArray(groups), groups["v"].max())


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

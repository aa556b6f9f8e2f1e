"""The reference sets are like the training sets, and hold nothing that is one key's own."""

import numpy as np
import pandas as pd
import pytest

from sksets import group_sets
from sksets._data import Reference, as_moments, read_for_fit, split_words, to_pandas
from sksets._data.shared_values import shared_grid, typical_value
from sksets.inspection import explain
from tests.small import classifier, regressor, sets_of_sizes

START = pd.Timestamp("2024-01-01")
WORDS = ["late", "box", "broken", "fine", "thanks", "wrong"]


def reference_of(X):
    """Made up as in a fit, without the fit."""
    sets = read_for_fit(X, owner="Model", text_features="auto", guard=False)[0]
    ones, rows = np.ones(len(sets)), np.arange(len(sets))
    return sets, Reference.make_up(sets, ones, rows, ones, rows[:, None] / len(rows), None)


def patients(n_keys, has_cutoffs):
    """Each key has two sets, and in every type of column, values that no other key has."""
    rng = np.random.default_rng(0)
    names = np.array(["".join(own) for own in rng.choice(list("qxzjkv"), (n_keys, 12))])

    def columns(key):
        n = len(key)
        return {
            "key": key,
            "cents": rng.integers(10**4, size=n),
            "dose": rng.normal(size=n).astype(np.float32),
            "stay": pd.to_timedelta(rng.integers(10**6, size=n), "s"),
            "due": START - pd.Timedelta("100D") - pd.to_timedelta(rng.integers(10**4, size=n), "D"),
            "scan": list(rng.integers(2, size=(n, 40)).astype(float)),
            "ward": np.where(rng.random(n) < 0.5, names[key], "general"),
            "note": [" ".join([*rng.choice(WORDS, 3), *names[[k] * (k % 2)]]) for k in key],
        }

    key = np.arange(n_keys).repeat(3 * rng.permutation(n_keys) + 4)
    visits = pd.DataFrame(columns(key))
    visits["at"] = START - pd.to_timedelta(rng.integers(1, 10**5, len(key)), "min")
    tables = {"visits": visits, "fines": pd.DataFrame({"key": 0, "fine": [70.0, 70.0]})}
    sets = pd.DataFrame(columns(np.arange(n_keys).repeat(1 + has_cutoffs)))
    options = {"time": {"visits": "at", "fines": None}}
    if has_cutoffs:
        sets["cutoff"] = START + pd.to_timedelta(rng.permutation(len(sets)), "D")
        options["cutoff"] = "cutoff"
    return group_sets(tables, "key", sets=sets, **options)


def own_values(values, keys):
    n_keys = pd.Series(keys).groupby(pd.Series(list(values), dtype=object)).nunique()
    return set(n_keys.index[n_keys == 1])


def cells(table, field):
    values = to_pandas(field, table.positions())
    return [own if own is None else tuple(own) for own in values] if field.width > 1 else values


@pytest.mark.parametrize(
    ("n_keys", "has_cutoffs"), [(2, True), (5, False), (31, True), (31, False)]
)
def test_no_value_of_any_type_is_one_keys_own(n_keys, has_cutoffs):
    sets, reference = reference_of(patients(n_keys, has_cutoffs))
    keys, kept = sets.ids.get_level_values(0).to_numpy(), reference.sets
    for (table, field), column in zip(sets.columns, kept.columns, strict=True):
        own = own_values(cells(table, field), keys.repeat(table.sizes))
        assert own and not own & set(cells(*column)), field.name
        assert not own & {*column[1].levels}, field.name
        typical = reference.typical.get(field.name, {})
        if field.kind == "number" and field.name != "fines.fine":
            assert not own & {typical.get("value"), typical.get("highest")}, field.name
            assert not column[1].is_missing().any()
    stored = repr([reference.typical, [list(field.levels) for _, field in kept.columns]])
    assert not [word for word in split_words(stored) if len(word) == 12 and "q" in word]
    assert not own_values(sets.tables[0].sizes, keys) & {*reference.sizes[0]}
    assert reference.typical_sizes[0] not in sets.tables[0].sizes
    assert not reference.sizes[1].any() and np.isnan(reference.typical["fines.fine"]["mean"])
    assert kept.groups is None and all(table.labels is None for table in kept.all_tables)
    if has_cutoffs:
        assert not np.isin(as_moments(kept.cutoffs), as_moments(sets.cutoffs)).any()


@pytest.mark.parametrize("size", [1, 4])
def test_no_row_of_common_values_is_one_keys_own(size):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"age": rng.integers(30, 36, 240), "price": rng.choice([5, 9.99, 20], 240)})
    rows = rows.assign(town=rng.choice(list("abcdefghij"), 240), key=np.arange(240) // size)
    kept = reference_of(group_sets(rows, "key"))[1].sets
    own = own_values(rows[["age", "price", "town"]].itertuples(index=False, name=None), rows["key"])
    made_up = set(zip(*(cells(*column) for column in kept.columns), strict=True))
    assert len(own) > 50 and len(made_up) > 10 and not own & made_up


def test_a_set_has_rows_of_several_keys():
    """Two keys share each level, so the levels tell whose rows a set has."""
    rows = pd.DataFrame({"key": np.arange(360) // 6, "club": [f"c{j // 12}" for j in range(360)]})
    kept = reference_of(group_sets(rows, "key"))[1].sets
    clubs = pd.Series(cells(*kept.columns[0])).groupby(kept.tables[0].owners())
    assert (clubs.size() == 6).all() and (clubs.nunique() > 1).all()


def test_a_history_keeps_its_events_its_hours_and_the_distances_of_its_dates():
    rng = np.random.default_rng(0)
    at = START - pd.to_timedelta(rng.permutation(400)[:160] + 3, "D") + pd.Timedelta("14h")
    rows = pd.DataFrame({"key": np.arange(480) // 12, "at": at.repeat(3)})
    rows["sent"] = rows["at"] + pd.Timedelta("2D")
    kept = reference_of(group_sets(rows, "key", time="at", cutoff=START))[1].sets
    at, sent = (pd.Series(cells(*column)) for column in kept.columns)
    assert (at.groupby(kept.tables[0].owners()).nunique() == 4).all()
    assert at.dt.hour.between(13, 14).all() and (at < START).all()
    assert ((sent - at).dt.round("s") == pd.Timedelta("2D")).all()


def test_the_reference_does_not_depend_on_the_order_of_the_rows():
    X = sets_of_sizes([5] * 30)
    first, second = (reference_of(own)[1].sets for own in (X, [one[::-1] for one in X]))
    np.testing.assert_array_equal(first.tables[0].read().numbers, second.tables[0].read().numbers)


def test_the_grid_has_a_value_that_is_rare_within_keys_but_not_the_outermost_keys():
    rng = np.random.default_rng(0)
    values, keys = rng.normal(size=5000), np.arange(5000) // 100
    values[[100, 200, 300, 400]] = [8, 8, 8, 1e6]
    assert shared_grid(values, keys, rng).max() == 8


@pytest.mark.parametrize(
    ("values", "keys", "expected"),
    [
        ([1, 5, 5, 9, np.nan], [0, 1, 2, 3, 4], 5),
        ([1, 5, 5, 5, 7], [0, 1, 1, 1, 2], 6),
        ([1, 2, 6, 9], [0, 1, 2, 3], 4),
        ([1, 2, np.nan], [0, 0, 1], np.nan),
    ],
)
def test_a_median_is_exact_unless_it_is_one_keys_own(values, keys, expected):
    found = typical_value(np.array(values, float), np.ones(len(keys)), np.array(keys))
    np.testing.assert_equal(found, expected)


def test_the_base_is_the_mean_prediction_where_one_element_decides():
    """A set from a third of each of three may lose that element, or get it twice."""
    X, y = sets_of_sizes([8] * 150), np.arange(150) % 3 == 0
    for row in np.flatnonzero(y):
        X[row][0, 2] = 6
    model = classifier(n_estimators=1).fit(X, y)
    (why,) = explain(model, X[:1])
    assert why.base == pytest.approx(model.predict_proba(X)[:, 1].mean(), abs=0.02)


def test_a_model_of_one_key_keeps_no_reference_and_says_so():
    X = group_sets(
        pd.DataFrame({"key": range(9), "a": np.arange(9.0), "shop": 1}), "key", groups="shop"
    )
    model = regressor(max_epochs=1, early_stopping=False).fit(X, np.arange(9.0))
    assert model._model.reference is None
    with pytest.warns(UserWarning, match="a single key"):
        (why, _) = explain(model, X[[0, 8]])
    assert why.base == pytest.approx(model.predict(X[[0, 8]]).mean(), abs=1e-4)

"""Identifiers among the columns, and rows that are no data."""

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning, SetArray, group_sets
from tests.data.contents import contents, elements, fit, read_for_predict, sets_of
from tests.refusals import refused_unless_allowed

AMOUNTS = np.random.default_rng(0).lognormal(4, 1, 200)
SPARSE = np.random.default_rng(0).integers(10**9, size=60)


@pytest.mark.parametrize(
    "values",
    [
        [f"order-{n}" for n in range(40)],
        [f"order-{n}" for n in (*range(99), 0)],
        [f"order-{n}" for n in range(60)] + ["unknown"] * 40,
        [f"visit-{n // 4}" for n in range(200)],
    ],
)
def test_a_category_that_never_recurs_is_named_unless_declared(values):
    with pytest.warns(DataWarning, match="Column 'c' has values that hardly ever repeat"):
        fit(sets_of(values))
    fit(sets_of(values), categorical_features=["c"])


@pytest.mark.parametrize("values", [np.arange(100.0), SPARSE, np.sort(SPARSE), np.arange(8)])
def test_measurements_are_read_though_all_differ(values):
    assert elements(fit(sets_of(values))[0]) == elements(sets_of(values))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(60) % 30),
        ("", np.arange(60)[::-1]),
        ("index", np.arange(60.0)),
        ("place", np.arange(1, 61)),
        ("order_id", SPARSE),
        ("order_id", np.arange(60) // 2),
        ("CustomerNo", SPARSE),
    ],
)
@pytest.mark.parametrize("named", [lambda table: table, lambda table: {"t": table}])
def test_a_row_number_is_not_read_and_need_not_come_again(name, values, named):
    table = pd.DataFrame({"k": np.arange(60) // 2, name: values, "v": AMOUNTS[:60]})
    X, blank = (group_sets(named(own), "k") for own in (table, table.assign(**{name: np.nan})))
    with pytest.warns(DataWarning, match="identifier or a row number.*not read"):
        sets, schema = fit(X)
    without = group_sets(named(table.drop(columns=name)), "k")
    for own in (sets, read_for_predict(X, schema), read_for_predict(without, schema)):
        assert elements(own) == elements(blank)
    assert elements(fit(X, allow="row_numbers")[0]) == elements(X)


def test_distinct_integers_that_may_be_ranks_or_ids_are_refused():
    X = sets_of(np.random.default_rng(0).permutation(40) + 1000)
    sets, _ = refused_unless_allowed("row_numbers", "'c' has another", lambda a: fit(X, allow=a))
    assert elements(sets) == elements(X)


def test_a_flat_table_loses_its_index_but_keeps_its_years():
    with pytest.warns(DataWarning, match="'Unnamed: 0'"):
        sets, _ = fit(pd.DataFrame({"Unnamed: 0": range(40), "year": range(1980, 2020)}))
    assert elements(sets)[0] == [[None, 1980]]


def test_sentences_need_no_warning():
    rng, words = np.random.default_rng(0), ["late", "parcel", "refund", "broken", "lamp", "chair"]
    sentences = [f"{' '.join(rng.choice(words, 5))} since {n} days" for n in range(200)]
    assert fit(sets_of(sentences), text_features="auto")[0].sizes.sum() == 200


@pytest.mark.parametrize("name", ["SK_ID_CURR", "id_customer", "account_number"])
def test_an_identifier_among_the_set_level_features_is_not_read(name):
    rows = pd.DataFrame({"k": np.arange(120) % 60, "at": 1.0, "v": 0.5})
    sets = pd.DataFrame({"k": np.arange(60), name: SPARSE})
    twice = pd.concat([sets.assign(now=2), sets.assign(now=3)])
    cut = group_sets(rows, "k", sets=twice, time="at", cutoff="now")
    for X in (group_sets(rows, "k", sets=sets), cut):
        with pytest.warns(DataWarning, match=f"{name!r} looks like an identifier"):
            assert contents(fit(X)[0])[0][1] == [None]


@pytest.mark.parametrize("filler", [0, -1, np.nan, 9999])
@pytest.mark.parametrize("end", [1, -1])
def test_padding_is_refused(filler, end):
    rng = np.random.default_rng(0)
    values, lengths = rng.normal(size=(30, 8, 2)), rng.integers(2, 9, 30)
    padded = np.where((np.arange(8) < lengths[:, None])[..., None], values, filler)
    refused_unless_allowed("padding", "from_padded", lambda allow: fit(padded[:, ::end], allow))
    fit(SetArray.from_padded(padded, lengths=lengths))


def test_sorted_prices_are_no_padding():
    prices = np.sort(np.random.default_rng(0).integers(50, 150, (50, 8, 1)), axis=1)
    assert len(fit(prices)[0]) == 50


def test_zeros_all_over_a_set_are_no_padding():
    assert len(fit(np.random.default_rng(0).poisson(0.5, (50, 8, 2)))[0]) == 50


@pytest.mark.parametrize("dtype", [np.float32, np.float64, int])
@pytest.mark.parametrize("as_sets", [False, True])
def test_a_row_of_totals_is_refused_in_either_table(dtype, as_sets):
    table = pd.DataFrame({"k": [f"c{n}" for n in range(200)], "v": (AMOUNTS // 10).astype(dtype)})
    table.loc[200] = "Total", table["v"].sum()
    X = (
        group_sets(table.assign(w=1)[["k", "w"]], "k", sets=table)
        if as_sets
        else group_sets(table, "k")
    )
    refused_unless_allowed("totals", "Set 'Total' .* its 'v'", lambda allow: fit(X, allow))


@pytest.mark.parametrize("values", [2.0 ** np.arange(40), [*AMOUNTS, 1.01 * AMOUNTS.sum()]])
def test_a_large_value_is_no_total(values):
    assert len(fit(group_sets(pd.DataFrame({"k": range(len(values)), "v": values}), "k"))[0])


def test_sets_in_groups_do_not_become_an_array_as_bagging_would_make_them():
    with pytest.raises(ValueError, match="lose the groups.*bagging"):
        np.asarray(SetArray([[1.0], [2.0, 3.0]], groups=[1, 1]))
    assert np.asarray(SetArray([[1.0], [2.0, 3.0]], groups=[1, 2])).shape == (2, 1)

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning, SetArray, SetTransformerRegressor, group_sets
from sksets._data.checks.misread_text import misread_text
from tests.data.contents import check_target_alignment, fit

AMOUNTS = np.random.default_rng(0).lognormal(4, 1, 200)
MOMENTS = pd.to_datetime(np.random.default_rng(0).integers(10**9, 2 * 10**9, 200), unit="s")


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
        ([f"order-{n}" for n in (*range(99), 0)], "unique per element"),
        ([*range(1000, 1099), 1000], "unique per element"),
        ([f"order-{n}" for n in range(60)] + ["unknown"] * 40, "unique per.*apart from 'unknown'"),
        ([f"visit-{n // 4}" for n in range(200)], "hardly ever repeat from one key"),
        (["1", "2", "3", "#DIV/0!"] * 50, "numbers as text.*'#DIV/0!'"),
        (["0.5", "1.5"] * 99 + ["<0.1", "see note"], "numbers as text.*'see note'"),
        ([*AMOUNTS, *["#REF!"] * 300], "numbers as text.*'#REF!'"),
    ],
)
def test_a_suspect_column_is_named_unless_declared(values, problem):
    with pytest.warns(DataWarning, match=f"Column 'c' .*{problem}"):
        fit(sets_of(values))
    fit(sets_of(values), categorical_features=["c"])


@pytest.mark.parametrize(
    "values",
    [
        [*map(str, range(2, 11)), "J"] * 3,
        ["1", "2", "3"],
        ["02134", "10001"],
        [f"{85000 + n}{'B' * (n % 20 == 0)}" for n in range(100)] * 2,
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


@pytest.mark.parametrize(
    "form",
    ["{:.1f} kg", "EUR {:,.2f}", "({:.2f})", "\u2212{:.1f}", "{:.2f} euros per night", "z{:f}"],
)
def test_amounts_in_any_spelling_are_named_despite_a_repeat(form):
    with pytest.warns(DataWarning, match="Column 'c'"):
        fit(sets_of([form.format(amount) for amount in (*AMOUNTS, AMOUNTS[0])]))


@pytest.mark.parametrize(
    "form",
    ["%A, %d %B %Y", "%Y年%m月%d日", "%d%b%Y:%H:%M:%S", "%Y%m%dT%H%M", "le %d %B %Y à %Hh%M"],
)
def test_dates_in_any_spelling_are_named(form):
    with pytest.warns(DataWarning, match="Column 'c'"):
        fit(sets_of(MOMENTS.strftime(form)))


def test_sentences_need_no_warning():
    rng, words = np.random.default_rng(0), ["late", "parcel", "refund", "broken", "lamp", "chair"]
    sentences = [f"{' '.join(rng.choice(words, 5))} since {n} days" for n in range(200)]
    assert fit(sets_of(sentences), text_features="auto")[0].sizes.sum() == 200


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(60)),
        ("index", np.arange(60.0)),
        ("n", np.arange(60)[::-1] * 10),
        ("account_id", np.random.default_rng(0).integers(10**9, size=60)),
        ("email", [f"{n}@example.org" for n in range(60)]),
    ],
)
def test_an_identifier_among_the_set_level_features_is_named(name, values):
    rows = pd.DataFrame({"k": np.arange(120) % 60, "at": 1.0, "v": 0.5})
    sets = pd.DataFrame({"k": np.arange(60), name: values})
    with pytest.warns(DataWarning, match=f"{name!r} is unique per set"):
        fit(group_sets(rows, "k", sets=sets))
    twice = pd.concat([sets.assign(now=2), sets.assign(now=3)])
    with pytest.warns(DataWarning, match=f"{name!r} .*identifier"):
        fit(group_sets(rows, "k", sets=twice, time="at", cutoff="now"))


@pytest.mark.parametrize("other", ["café ", "Café", "cafe\u0301", "\u00a0café", "\uff43afé"])
def test_spellings_that_differ_only_in_form_are_named_and_kept_apart(other):
    table = pd.DataFrame({"k": ["café", other, "tea"], "v": 1.0})
    with pytest.warns(DataWarning, match="'c' has categories that differ only in"):
        fit(sets_of(table["k"]))
    with pytest.warns(DataWarning, match="'k' has keys that differ only in"):
        assert len(group_sets(table, "k")) == 3
    with pytest.warns(DataWarning, match="'k' has keys that differ only in"):
        assert len(SetArray(table.groupby("k"))) == 3


@pytest.mark.parametrize("filler", [0, -1, np.nan, 9999])
@pytest.mark.parametrize("end", [1, -1])
def test_padding_is_named(filler, end):
    rng = np.random.default_rng(0)
    values, lengths = rng.normal(size=(30, 8, 2)), rng.integers(2, 9, 30)
    padded = np.where((np.arange(8) < lengths[:, None])[..., None], values, filler)
    with pytest.warns(DataWarning, match="look like padding.*from_padded"):
        fit(padded[:, ::end])
    fit(SetArray.from_padded(padded, lengths=lengths))


def test_zeros_all_over_a_set_are_no_padding():
    assert len(fit(np.random.default_rng(0).poisson(0.5, (50, 8, 2)))[0]) == 50


@pytest.mark.parametrize("dtype", [np.float32, np.float64, int])
def test_a_row_of_totals_is_named_in_either_table(dtype):
    table = pd.DataFrame({"k": [f"c{n}" for n in range(200)], "v": (AMOUNTS // 10).astype(dtype)})
    table.loc[200] = "Total", table["v"].sum()
    for X in (group_sets(table, "k"), group_sets(table.assign(w=1)[["k", "w"]], "k", sets=table)):
        with pytest.warns(DataWarning, match="Set 'Total' looks like a row of totals: its 'v'"):
            fit(X)


@pytest.mark.parametrize("values", [2.0 ** np.arange(40), [*AMOUNTS, 1.01 * AMOUNTS.sum()]])
def test_a_large_value_is_no_total(values):
    assert len(fit(group_sets(pd.DataFrame({"k": range(len(values)), "v": values}), "k"))[0])


def test_a_flat_table_may_have_unique_integers():
    assert fit(pd.DataFrame({"id": np.arange(100)}))[1].flat


def test_a_long_table_is_recognised():
    rng = np.random.default_rng(0)
    keys = np.arange(30).repeat(3)
    with pytest.warns(DataWarning, match="'set_id' looks like the key.*group_sets"):
        fit(pd.DataFrame({"set_id": keys, "v": 1.0}))

    keys = rng.permutation(keys)
    sets, _ = fit(pd.DataFrame({"customer": keys, "v": 1.0}))
    labels = rng.integers(2, size=30)
    with pytest.raises(ValueError, match="inconsistent numbers of samples.*group_sets"):
        check_target_alignment(sets, labels)
    with pytest.warns(DataWarning, match="'customer' looks like the key.*group_sets"):
        check_target_alignment(sets, labels[keys])
    check_target_alignment(sets, keys > 15)
    check_target_alignment(sets, rng.integers(2, size=90))


def test_a_target_left_among_the_columns_is_named():
    groups = pd.DataFrame({"k": [1, 1, 2, 2], "v": [1, 2, 3, 4], "y": [0, 0, 1, 1]}).groupby("k")
    with pytest.warns(DataWarning, match="'y' of X is the target"):
        SetTransformerRegressor(max_epochs=1).fit(groups, groups["y"].first())
    SetTransformerRegressor(max_epochs=1).fit(groups, groups["v"].max())


@pytest.mark.parametrize(
    ("name", "arrange"),
    [
        ("SK_ID_CURR", np.array),
        ("id_customer", np.array),
        ("CustomerNo", np.array),
        ("account_number", np.array),
        ("customer", np.sort),
    ],
)
def test_sparse_ids_of_sets_are_known_by_their_name_or_their_order(name, arrange):
    def grouped(**column):
        rows = pd.DataFrame({"k": np.arange(200) // 2, "amount": AMOUNTS})
        return group_sets(rows, "k", sets=pd.DataFrame({"k": range(100), **column}))

    values = np.random.default_rng(0).integers(10**9, size=100)
    fit(grouped(income=values))
    with pytest.warns(DataWarning, match=f"'{name}' is unique per set"):
        fit(grouped(**{name: arrange(values)}))


def test_a_few_numbers_among_as_many_words_are_a_category():
    levels = np.array(["1", "2", "3", "studio", "loft", "5+", "house"], object)
    assert misread_text(levels, np.array([31, 31, 31, 2, 2, 2, 2]), False) is None
    assert "numbers as text" in misread_text(levels, np.array([99, 99, 99, 2, 2, 2, 2]), False)

"""A column that arrives as text gives the values of the clean one, or an error."""

import datetime as dt
import io
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from sksets import DataWarning, SetTransformerRegressor, group_sets
from tests.data.contents import elements, fit, read_for_predict, sets_of
from tests.refusals import refused_unless_allowed

RNG = np.random.default_rng(0)
AMOUNTS = (RNG.lognormal(6, 1.5, 400) * RNG.choice([1, 1, -1], 400)).round(2)
MOMENTS = pd.to_datetime(RNG.integers(1.6e9, 1.7e9, 400) // 60 * 60, unit="s")
DAYS = MOMENTS.normalize()
FLAGS = RNG.random(400) < 0.4
GERMAN = str.maketrans(",.", ".,")


def written(form, values=AMOUNTS):
    return [form.format(value) for value in values]


def assert_read_as(typed, clean):
    """In fit, and at predict after a fit on either, also for one set alone."""
    X, X_clean = sets_of(typed), sets_of(clean)
    expected = elements(X_clean)
    assert elements(fit(X)[0]) == expected
    for schema in (fit(X)[1], fit(X_clean)[1]):
        assert elements(read_for_predict(X_clean, schema)) == expected
        assert elements(read_for_predict(X, schema)) == expected
    assert elements(read_for_predict(X[[3]], fit(X)[1])) == expected[3:4]


@pytest.mark.parametrize(
    "typed",
    [
        written(" {} "),
        written("{:,.2f}"),
        written("{:+.8e}"),
        written("{:.2f} kg"),
        np.where(FLAGS, written("{:.2f} kg"), written("'{:.2f} KG")),
        written("{:.2f}m\u00b2"),
        written("{:.2f} euros per night"),
        written("EUR {:,.2f}"),
        [text.replace("-", "\u2212") for text in written("{:,.2f} \u20ac")],
        [text.translate(GERMAN) for text in written("{:,.2f}")],
        [text.replace(",", "\u202f").replace(".", ",") for text in written("{:,.2f}")],
        [text.replace(",", "\u2019") for text in written("{:,.2f}")],
        [f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})" for v in AMOUNTS],
        [f"{v:.2f}" if v > 0 else f"{-v:.2f}-" for v in AMOUNTS],
        [f"${v:.2f}" if v > 100 else v for v in AMOUNTS],
    ],
    ids=lambda typed: ascii(typed[0]),
)
def test_numbers_are_read_however_they_are_dressed(typed):
    assert_read_as(typed, AMOUNTS)


@pytest.mark.parametrize("gap", ["#DIV/0!", "#N/A", "#WERT!", "NA", "n/a", "-", " ", "NULL", "?"])
@pytest.mark.parametrize("clean", [AMOUNTS, AMOUNTS % 3 // 1, DAYS], ids=["many", "few", "dates"])
def test_a_placeholder_is_a_missing_value(gap, clean):
    cells = pd.Series(clean[:200]).astype(object)
    assert_read_as(cells.mask(FLAGS[:200], gap), pd.Series(clean[:200]).mask(FLAGS[:200]))


@pytest.mark.parametrize(
    ("form", "clean"),
    [
        ("%Y-%m-%d", DAYS),
        ("%Y/%m/%d %H:%M", MOMENTS),
        ("%Y%m%d", DAYS),
        ("%Y%m%dT%H%M", MOMENTS),
        ("%d.%m.%Y %H:%M:%S", MOMENTS),
        ("%m/%d/%Y %I:%M %p", MOMENTS),
        ("%d/%m/%y", DAYS),
        ("%d-%b-%y", DAYS),
        ("%d%b%Y", DAYS),
        ("%Y-%m-%d %I:%M%p", MOMENTS),
        ("%A, %B %d, %Y", DAYS),
        ("%Y-%m-%dT%H:%M:%SZ", MOMENTS.tz_localize("UTC")),
        ("%Y-%m-%d %H:%M%z", MOMENTS.tz_localize("UTC").tz_convert("+05:30")),
    ],
)
def test_dates_are_read_in_any_order_that_the_column_tells(form, clean):
    assert_read_as(clean.strftime(form), clean)


def test_offsets_that_change_with_the_season_give_the_instants():
    moments = MOMENTS.tz_localize("UTC")
    assert_read_as(moments.tz_convert("Europe/Oslo").astype(str), moments)


@pytest.mark.parametrize("none", [0, 99991231])
def test_calendar_codes_are_dates_and_their_sentinels_missing(none):
    codes = np.where(FLAGS, none, DAYS.strftime("%Y%m%d").astype(int))
    expected = elements(sets_of(DAYS.where(~FLAGS)))
    sets, schema = fit(sets_of(codes))
    assert elements(sets) == elements(read_for_predict(sets_of(codes), schema)) == expected
    with pytest.raises(ValueError, match="'c' holds numbers, but it held datetimes"):
        read_for_predict(sets_of(MOMENTS.year), schema)


@pytest.mark.parametrize("words", [("yes", "no"), ("Y", "N"), ("TRUE", "false"), ("t", "f")])
def test_yes_and_no_are_booleans(words):
    assert_read_as(np.where(FLAGS, *words), FLAGS)


def test_durations_are_read_as_pandas_and_clocks_write_them():
    spans = MOMENTS - MOMENTS[0]
    assert_read_as(spans.astype(str), spans)
    assert_read_as(MOMENTS.strftime("%H:%M"), MOMENTS - DAYS)


def test_a_percentage_is_a_share():
    sets, schema = fit(sets_of(["7.3%", "100%"]))
    assert elements(sets) == [[[0.073], [1.0]]]
    assert elements(read_for_predict(sets_of([0.5]), schema)) == [[[0.5]]]


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table])
def test_the_text_of_other_libraries_is_parsed_but_not_a_categorical(library):
    X = group_sets(library({"k": [1, 1, 2], "c": ["10", "NA", "12"]}), "k")
    assert elements(fit(X)[0]) == [[[10], [None]], [[12]]]
    declared = pl.DataFrame({"k": [1], "c": ["10"]}).cast({"c": pl.Categorical})
    assert elements(fit(group_sets(library(declared.to_arrow()), "k"))[0]) == [[["10"]]]


def test_a_request_is_read_in_the_format_that_fit_found():
    for form, expected in (("%d/%m/%Y", "2021-04-03"), ("%m/%d/%Y", "2021-03-04")):
        sets = read_for_predict(sets_of(["03/04/2021"]), fit(sets_of(DAYS.strftime(form)))[1])
        assert elements(sets) == elements(sets_of(pd.to_datetime([expected])))
    _, german = fit(sets_of([text.translate(GERMAN) for text in written("{:,.2f}")]))
    assert elements(read_for_predict(sets_of(["1.234"]), german)) == [[[1234]]]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["03/04/2024", "05/04/2024"], "2024-04-03 with the day first and 2024-03-04 with the mon"),
        (["24/03/15", "24/04/28"], "day first and 2024-03-15 with the year first"),
        (["1.200", "950"], "1.2 with a decimal point and 1200.0 with a decimal comma"),
        (["0", "1,200", "3,400"], "1200.0 with a decimal point and 1.2 with a decimal comma"),
        (np.where(FLAGS, written("{} g"), written("{} kg")), "one format, unit"),
        (np.where(FLAGS, "<5", written("{}")), "read in the same way: '<5'"),
        ([*written("{}"), *["free", "to do"] * 9], "'free', 'to do'"),
        ([*written("{}"), "1.1", "1.10"], "'1.1' and '1.10' would be one"),
        (written("approx. {:.2f}", abs(AMOUNTS)), "numbers as text"),
        (np.where(FLAGS, DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%m/%d/%Y")), "one format"),
        (np.where(FLAGS, MOMENTS.astype(str), MOMENTS.astype(str) + "Z"), "time zone"),
        (DAYS.strftime("%d. Okt %Y"), "dates as text"),
        (DAYS.strftime("%d/%m/55"), "dates as text"),
    ],
)
def test_text_with_no_sure_reading_is_refused(typed, message):
    X = sets_of(np.repeat(typed, 2), size=1)  # so that no level is one set's own
    sets, _ = refused_unless_allowed("unclear_text", message, lambda allow: fit(X, allow=allow))
    assert elements(sets) == elements(fit(X, categorical_features=["c"])[0])
    assert isinstance(elements(sets)[0][0][0], str)


@pytest.mark.parametrize(
    ("fitted", "typed", "message"),
    [
        (written("{} kg"), ["500 g"], "unit 'g'.*'kg' in fit"),
        (written("{} kg"), ["5 kg", "3-4 kg"], "do not read as those of fit.*'3-4 kg'"),
        ([4.0, 6.0], ["1.2k"], "unit 'k'"),
        ([4.0, 6.0], ["5%"], "unit '%'"),
        (["4%", "6%"], ["5"], "'%' in fit"),
        (DAYS, ["03/04/2021"], "day first"),
        (AMOUNTS, ["1,200"], "decimal comma"),
    ],
)
def test_a_request_with_no_sure_reading_is_refused(fitted, typed, message):
    _, schema = fit(sets_of(fitted))
    X = sets_of(typed)
    refused_unless_allowed(
        "unclear_text", message, lambda allow: read_for_predict(X, schema, allow=allow)
    )


def test_a_few_strays_are_missing_and_so_is_one_word_however_common():
    clean = elements(sets_of([np.nan, np.nan, *AMOUNTS[2:]]))
    with pytest.warns(DataWarning, match="'12,5o', 'ask Al' in 2 of its rows"):
        assert elements(fit(sets_of(["12,5o", "ask Al", *AMOUNTS[2:]]))[0]) == clean
    sets, _ = fit(sets_of(np.where(FLAGS, "k.A.", written("{}"))))
    assert elements(sets) == elements(sets_of(np.where(FLAGS, np.nan, AMOUNTS)))


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("c", ["1.1", "1.10", "1.2"]),
        ("c", [f"{major}.{minor}" for major in range(3) for minor in range(1, 13)]),
        ("c", ["1", "2", "5+"]),
        ("c", [*map(str, range(18, 60)), "60+"]),
        ("c", ["1", "2", "studio", "loft"]),
        ("c", ["yes", "no", "maybe"]),
        ("c", ["1.2.10", "1.3.11"]),
        ("c", ["12A", "13A"]),
        ("c", ["F"]),
        ("c", ["F", "N"]),
        ("diagnosis_code", ["250.1", "401.9"]),
        ("c", [f"{85000 + n}{'B' * (n % 20 == 0)}" for n in range(300)]),
        ("c", [f"{'V' * (n % 20 == 0)}{n}.1" for n in range(300)]),
        ("c", [str(10**17 + n) for n in range(3)]),
        ("zip", ["94110", "10001"]),
        ("StoreNo", ["12", "13"]),
    ],
)
def test_codes_stay_codes(name, levels):
    X = sets_of(levels * 12, name, size=1)
    assert elements(fit(X)[0]) == elements(X)


def test_a_zero_or_a_dash_does_not_change_a_number():
    assert elements(fit(sets_of(["0", "n/a", "1.250"]))[0]) == [[[0], [None], [1.25]]]
    assert elements(fit(sets_of(["94.-", "35.50"]))[0]) == [[[94], [35.5]]]


def test_a_word_for_an_id_in_the_name_keeps_only_whole_numbers_as_codes():
    assert elements(fit(sets_of(written("{}"), "sku_price"))[0]) == elements(sets_of(AMOUNTS))
    assert elements(fit(sets_of(DAYS.strftime("%Y%m%d").astype(int), "date_key"))[0]) == elements(
        sets_of(DAYS)
    )


def test_dates_after_the_cutoff_are_refused_once_they_are_parsed():
    rows = pd.DataFrame(
        {"k": range(400), "at": DAYS.min(), "closed": DAYS.astype(str), "until": "9999-12-31"}
    )
    X = group_sets(rows, "k", time="at", cutoff=DAYS.mean().normalize())
    refused_unless_allowed("late_dates", "'closed'", lambda allow: fit(X, allow))
    assert len(fit(X[:, ["until", "at"]])[0]) == 400


def test_padded_numbers_tokens_and_candidates_stay_categories():
    assert elements(fit(sets_of(["02134", "10001"]))[0]) == [[["2134"], ["10001"]]]
    assert elements(fit([["1", "2"], ["3"]])[0]) == [[["1"], ["2"]], [["3"]]]
    rows = pd.DataFrame({"k": [1, 2], "item": ["7", "8"]})
    _, schema = fit(group_sets({"t": rows}, "k", sets=rows))
    assert [column.kind for column in schema.columns] == ["category"] * 2


@pytest.mark.parametrize("dtype", ["Int64", object])
def test_long_integers_keep_their_digits_beside_a_gap(dtype):
    ids = pd.Series([10**18 + 1, 10**18 + 2, None], dtype=dtype)
    assert elements(fit(sets_of(ids))[0]) == [[[str(10**18 + 1)], [str(10**18 + 2)], [None]]]
    apart = pd.Series([10**18, 2 * 10**18, None], dtype=dtype)
    assert elements(fit(sets_of(apart))[0]) == [[[1e18], [2e18], [None]]]


def test_intervals_and_whole_decimals_of_a_database_are_durations_and_integers():
    query = "select 1 k, c from (values (interval '1 month 2 days 3 hours'), (null)) t(c)"
    X = group_sets(duckdb.connect(config={"threads": 1}).sql(query), "k")
    assert elements(X) == [[[dt.timedelta(32, hours=3).total_seconds()], [None]]]
    _, schema = fit(sets_of([Decimal(n % 5) for n in range(40)], "item_id"))
    assert schema.columns[0].kind == "category"


def test_a_spreadsheets_export_gives_the_model_of_the_clean_table():
    clean = pd.DataFrame({"k": np.arange(400) // 4, "amount": AMOUNTS, "on": DAYS, "gift": FLAGS})
    typed = clean.assign(
        amount=written("${:,.2f}"), on=DAYS.strftime("%m/%d/%Y"), gift=np.where(FLAGS, "Y", "N")
    )
    saved = pl.read_csv(io.StringIO(typed.to_csv(index=False)))
    y = np.tanh(clean["amount"] / 500).groupby(clean["k"]).mean().to_numpy()
    model = SetTransformerRegressor(n_estimators=1, max_epochs=1, random_state=0)
    found, expected = (model.fit(X := group_sets(t, "k"), y).predict(X) for t in (saved, clean))
    assert np.ptp(expected) > 0.5
    np.testing.assert_allclose(found, expected, atol=1e-6)

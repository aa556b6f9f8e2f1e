import json

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray
from sksets._data import Schema, pack, unpack
from tests.data.contents import (
    contents,
    elements,
    every_type,
    fit,
    predict,
    read_for_predict,
    table_of,
)
from tests.refusals import refused_unless_allowed


def one(**columns):
    return [pd.DataFrame(columns)]


def test_a_schema_survives_json():
    _, schema = fit(every_type().group()[0], categorical_features=["int64", "set_date"])
    arrays = {}
    text = json.dumps(pack(schema.state(), arrays))
    assert Schema.from_state(unpack(json.loads(text), arrays)) == schema


def test_columns_in_another_order_are_aligned_by_name():
    assert elements(predict(one(b=[2], a=[1]), one(a=[0], b=[0]))) == [[[1, 2]]]
    assert elements(predict([pd.DataFrame({1: [2], 0: [1]})], [np.ones((1, 2))])) == [[[1, 2]]]


def test_unnamed_columns_after_named_ones_give_a_warning():
    with pytest.warns(UserWarning, match="read by position"):
        assert predict([np.ones((1, 2))], one(a=[0], b=[0])).columns == ["a", "b"]


NAIVE = pd.to_datetime(["2024-07-01 12:00"])


@pytest.mark.parametrize(
    ("X", "fitted_on", "message"),
    [
        (one(a=[1]), one(a=[1], b=[1]), "now missing:\n- b"),
        (one(c=[1]), one(a=[1]), "unseen at fit time:\n- c"),
        (one(a=["x"]), one(a=[1]), "'a' holds text or categories, but it held numbers"),
        (one(a=[0.5]), one(a=["x"]), "'a' holds numbers, but it held text"),
        (one(a=NAIVE), one(a=["x"]), "'a' holds datetimes"),
        (one(a=NAIVE), one(a=NAIVE.tz_localize("UTC")), "without a time zone, but it held.* with "),
        (pd.DataFrame({"a": [[1]], "b": 1}), one(a=[1], b=[1]), "'b' is a set-level feature"),
        ([np.ones((1, 3))], [np.ones((1, 2))], "X has 3 features, but Model is expecting 2"),
        (np.ones((4, 2)), [np.ones((1, 2))], r"fitted on sets.*\[X\].*group_sets"),
        (one(a=[1])[0], one(a=[1]), r"fitted on sets.*\[X\].*group_sets"),
        ([[1, 2], [3, 4]], [np.ones((1, 2))], r"one set, put it in a list"),
        ([[1, 2], [3]], np.ones((2, 2)), "fit read its input as a flat table"),
        (one(b=[1], a=[1])[0], one(a=[1], b=[1])[0], "same order"),
    ],
)
def test_input_unlike_fit_is_refused(X, fitted_on, message):
    with pytest.raises(ValueError, match=message):
        predict(X, fitted_on)


def test_lists_are_read_as_fit_read_its_input():
    for X in ([[1, 2], [3, 4]], [np.array([1, 2]), np.array([3, 4])]):
        assert elements(predict(X, np.ones((2, 2)))) == [[[1, 2]], [[3, 4]]]
        assert elements(predict(X, [[1], [2, 3]])) == [[[1], [2]], [[3], [4]]]


@pytest.mark.parametrize("values", [[1.5], ["x"], NAIVE.tz_localize("UTC"), NAIVE - NAIVE])
def test_missing_columns_and_empty_sets_fit_any_kind(values):
    (row,) = elements(fit(one(a=values))[0])[0]
    for gap in ([None], [np.nan], [pd.NaT], pd.array([None], dtype="string")):
        assert elements(predict(one(a=gap), one(a=values))) == [[[None] * len(row)]]
    for empty in ([[]], [np.empty((0, 1))], [pd.DataFrame()], one(a=[])):
        assert elements(predict(empty, one(a=values))) == [[]]


@pytest.mark.parametrize("lists", [[[]], [None]])
def test_a_lone_empty_list_needs_no_fields(lists):
    fitted_on = pd.DataFrame({"age": [1], "items": [[{"price": 1.5, "name": "tea"}]]})
    sets = predict(pd.DataFrame({"items": lists, "age": [7]}), fitted_on)
    assert (sets.columns, contents(sets)) == (["age", "price", "name"], [([], [7])])
    assert elements(predict(pd.Series(lists), [np.ones((1, 2))])) == [[]]
    with pytest.raises(ValueError, match=r"age|flat"):
        predict(pd.DataFrame({"items": lists}), fitted_on)


def test_a_column_that_fit_saw_no_value_of_accepts_any_kind():
    assert elements(predict(one(a=["x"]), one(a=[None]))) == [[[None]]]


@pytest.mark.parametrize(
    ("fitted", "arriving", "expected"),
    [
        (["2", "J"], [2, 3], ["2", "3"]),
        (["2", "J"], [2.0, np.nan], ["2", None]),
        (["02134", "10001"], [2134, 10001], ["2134", "10001"]),
        (pd.Categorical(["True", "False"]), [False], ["false"]),
        (pd.Categorical(["1.50", "2.25"]), [1.5], ["1.50"]),
        (pd.Categorical(np.float32([0.1])), [0.1], ["0.1"]),
        (pd.Categorical([2**62 + 1]), [2**62 + 1], [str(2**62 + 1)]),
    ],
)
def test_categories_match_by_value(fitted, arriving, expected):
    assert elements(predict(one(a=arriving), one(a=fitted) * 2)) == [
        [[value] for value in expected]
    ]


@pytest.mark.parametrize("chosen", [["b"], [1], [-1], [False, True], np.array([False, True])])
def test_categorical_features_turns_numbers_into_categories(chosen):
    sets, schema = fit(one(a=[1, 2, 3], b=[7.0, np.nan, -0.0]), categorical_features=chosen)
    assert [column.kind for column in schema.columns] == ["number", "category"]
    assert elements(sets) == [[[1, "7"], [2, None], [3, "0"]]]
    later = read_for_predict(one(a=[1], b=["7"]), schema, owner="Model")
    assert elements(later) == [[[1, "7"]]]


def test_categorical_features_works_on_a_view_and_for_dates():
    X = SetArray([pd.DataFrame({"d": NAIVE + pd.Timedelta(days=n)}) for n in range(3)])
    sets, schema = fit(X[[2, 0]], categorical_features=["d"])
    assert contents(read_for_predict(X, schema, owner="Model")[[2, 0]]) == contents(sets)
    assert len(table_of(sets).read().levels[0]) == 2


@pytest.mark.parametrize("chosen", [["c"], [2], [True], [0.5], "a"])
def test_bad_categorical_features_are_refused(chosen):
    with pytest.raises((TypeError, ValueError), match="categorical_features"):
        fit(one(a=[1], b=[1]), categorical_features=chosen)


def test_the_clock_is_read_in_the_time_zone_of_fit():
    noon = NAIVE.tz_localize("Europe/Paris")
    cells = table_of(predict(one(t=noon.tz_convert("Asia/Tokyo")), one(t=noon))).read()
    assert cells.times[0, 0] == noon[0].timestamp()
    assert cells.clock[0, 0] % 86400 == 12 * 3600


def test_an_empty_set_that_lost_its_features_is_refused():
    X = SetArray(pd.DataFrame({"price": [[1.5], []], "age": [30, 40]}))
    sets = refused_unless_allowed(
        "lost_features",
        r"'age' was a set-level.*X\[\[i\]\]",
        lambda allow: read_for_predict([X[1]], fit(X)[1], allow=allow),
    )
    assert contents(sets) == [([], [None])]

import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from sklearn.utils.multiclass import type_of_target

from sksets import SetArray, group_sets
from tests.data.contents import (
    contents,
    elements,
    every_type,
    fingerprints,
    fit,
    read_for_predict,
)
from tests.refusals import refused_unless_allowed
from tests.strategies import SPELLINGS, seeded, tables


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "pyarrow"])
def table(request):
    return request.param


def check_spellings_agree(drawn):
    X, y = drawn.group()
    expected, schema = fit(X)
    for spelling in SPELLINGS:
        other, other_y = drawn.group(spelling)
        sets = read_for_predict(other, schema, owner="Model")
        assert contents(sets, ordered=False) == contents(expected, ordered=False), spelling
        np.testing.assert_array_equal(fingerprints(sets), fingerprints(expected))
        np.testing.assert_array_equal(other_y, y)
        assert list(other.ids) == list(drawn.sets["key"])


@pytest.mark.slow
@seeded(25)
@given(tables())
def test_any_table_reads_the_same_in_every_spelling(drawn):
    check_spellings_agree(drawn)


def test_every_type_reads_the_same_in_every_spelling():
    check_spellings_agree(every_type())


@pytest.mark.parametrize("by", [["a"], ["b"], ["a", "b"]])
@pytest.mark.parametrize("layout", ["shuffled", "sorted", "runs"])
@pytest.mark.parametrize("with_sets", [False, True])
def test_grouping_matches_a_plain_loop(table, by, layout, with_sets):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.integers(-3, 4, 90), "b": rng.choice(list("xyz"), 90)})
    if layout == "sorted":
        frame = frame.sort_values(by)
    if layout == "runs":
        frame = frame.iloc[np.arange(30).repeat(3)]
    frame = frame[by].assign(row=np.arange(90.0))
    expected = {}
    for *key, row in frame.itertuples(index=False):
        expected.setdefault(tuple(key) if len(by) > 1 else key[0], []).append([row])
    sets = None
    if with_sets:
        sets = table(frame[by].drop_duplicates()[::-1].to_dict("list"))
        expected = dict(reversed(expected.items()))

    X = group_sets(table(frame.to_dict("list")), by, sets=sets)
    assert list(X.ids) == list(expected)
    assert elements(X) == list(expected.values())
    for long in (X.to_frame(), X[[2, 0]].to_frame()):
        assert long.index.tolist() == long["row"].tolist()


def test_to_frame_joins_back_on_pandas_row_labels():
    frame = pd.DataFrame({"k": [2, 1, 2], "v": [1.0, 2.0, 3.0]}, index=["p", "q", "r"])
    pd.testing.assert_frame_equal(group_sets(frame, "k").to_frame(), frame.loc[["p", "r", "q"]])


def test_sets_fixes_order_keeps_empty_sets_and_adds_features(table):
    X, y = group_sets(
        table({"k": [1, 3, 1], "v": [1.0, 2.0, 3.0], "fold": [0, 0, 0], "y": [0, 1, 0]}),
        "k",
        sets=table({"k": [3.0, 2.0, 1.0], "age": [7, 8, 9], "y": [1, 1, 0], "fold": [0, 1, 2]}),
        target="y",
        drop="fold",
    )
    assert X.columns == ["v", "age"]
    assert contents(X) == [([[2]], [7]), ([], [8]), ([[1], [3]], [9])]
    assert y.tolist() == [1, 1, 0]


def test_keys_may_be_an_index_a_category_or_a_date():
    days = [dt.date(2024, 1, 2), dt.date(2024, 1, 1)]
    sets = pd.Series([5, 6], pd.DatetimeIndex(days[::-1], name="k"), name="y")
    for keys in (pd.Categorical(days), days):
        X, y = group_sets(pd.DataFrame({"k": keys, "v": [1, 2]}), "k", sets=sets, target="y")
        assert (elements(X), y.tolist()) == ([[[2]], [[1]]], [5, 6])


def test_a_table_with_no_elements_gives_empty_sets():
    X = group_sets(pd.DataFrame({"k": [], "v": []}), "k", sets=pd.DataFrame({"k": ["a", "b"]}))
    assert X.sizes.tolist() == [0, 0]


def test_later_changes_to_the_table_do_not_reach_the_sets():
    frame = pd.DataFrame({"k": [1, 2], "v": [1.0, 2.0], "y": [0, 1]})
    X, y = group_sets(frame, "k", target="y")
    frame.iloc[0] = 9
    assert (elements(X), list(X.ids), y.tolist()) == ([[[1]], [[2]]], [1, 2], [0, 1])


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (pd.array(["no", "yes", "no"], dtype="string"), "O"),
        (pd.Categorical([7, 9, 7]), "i"),
        (pd.array([7, 9, 7], dtype="Int64"), "i"),
        (pd.array([True, False, True], dtype="boolean"), "b"),
    ],
)
def test_labels_keep_their_type(labels, kind):
    _, y = group_sets(pd.DataFrame({"k": [2, 1, 2], "v": 1.0, "y": labels}), "k", target="y")
    assert (y.tolist(), y.dtype.kind, type_of_target(y)) == (list(labels[:2]), kind, "binary")


def test_several_targets_may_come_from_both_tables(table):
    X, y = group_sets(
        table({"k": [1, 2, 1], "v": [1, 2, 3], "a": [0, 1, 0]}),
        "k",
        sets=table({"k": [2, 1], "b": [0, 1]}),
        target=["a", "b"],
    )
    assert (X.columns, y.tolist()) == (["v"], [[1, 0], [0, 1]])


@pytest.mark.parametrize(
    ("elements", "sets", "options", "message"),
    [
        ({"k": [1, 2, 2], "y": [0, 0, 1]}, None, {"target": "y"}, "'y' varies inside set 2"),
        ({"k": [1, 1], "y": ["a", None]}, None, {"target": "y"}, "'y' varies inside set 1"),
        ({"k": [1], "y": [0]}, {"k": [1, 2]}, {"target": "y"}, "Set 2 has no elements"),
        ({"k": [1, None], "v": [1, 2]}, None, {}, "'k' of `elements` is missing in row 1"),
        ({"k": ["a"]}, {"k": ["a", " "], "v": [1, 2]}, {}, "'k' of `sets` is missing in row 1"),
        ({"k": [1]}, {"k": [1, 2, 2]}, {}, "duplicate keys in 'k', such as 2"),
        ({"k": [1]}, {"k": [1, 1]}, {}, "duplicate keys in 'k', such as 1"),
        ({"k": [1]}, {"k": ["a"]}, {}, "different types.*1 in `elements`.*'a' in `sets`"),
        ({"k": [1, 5]}, {"k": [1]}, {}, "not in `sets`, such as 5"),
        ({"k": [1], "v": [1]}, {"k": [1], "v": [1]}, {}, r"Both .* \['v'\]"),
        ({"key": [1]}, None, {}, "'k' is not a column of `elements`"),
        ({"k": [1]}, None, {"drop": "flod"}, r"`drop` names \['flod'\]"),
        ({"k": [1]}, None, {"target": "y"}, r"`target` names \['y'\]"),
        ({"k": ["a", "b"], "v": [1.0, np.inf]}, None, {}, "'b' contains infinity in column 'v'"),
        ({"k": [1], "v": [["a", "b"]]}, None, {}, "'v' is nested too deeply"),
    ],
)
def test_mistakes_are_named(table, elements, sets, options, message):
    with pytest.raises(ValueError, match=message):
        group_sets(table(elements), "k", sets=sets and table(sets), **options)


def test_a_key_that_mixes_text_and_dates_is_refused():
    with pytest.raises(ValueError, match="mixes text with values that are neither"):
        group_sets(pd.DataFrame({"k": [dt.date(2024, 1, 1), "2024-01-01"], "v": 0}), "k")


@pytest.mark.parametrize("by", [["k"], ["n", "k"]])
def test_empty_rows_are_no_rows(table, by):
    rows = {"k": ["a", None, "b", " ", "a"], "n": [1, None, 1, None, 1], "v": [1, None, 2, None, 3]}
    sets = {"k": ["b", "", "a", None], "n": [1, None, 1, None], "y": ["no", " ", "yes", None]}
    X, y = group_sets(table(rows), by, sets=table(sets), target="y", drop="n")
    assert (elements(X), y.tolist()) == ([[[2]], [[1], [3]]], ["no", "yes"])
    assert X.to_frame().index.tolist() == [2, 0, 4]


def test_empty_rows_of_a_groupby_are_no_rows():
    frame = pd.DataFrame({"k": [2, None, 1, 2], "v": [1, None, 2, 3]})
    assert elements(SetArray(frame.groupby("k"))) == [[[2]], [[1], [3]]]


def test_rows_without_a_key_are_left_out_only_if_allowed():
    frame = pd.DataFrame({"k": [1, 1, 1, 1, None], "v": range(5)})
    X = refused_unless_allowed(
        "missing_keys", "row 4", lambda allow: group_sets(frame, "k", allow=allow)
    )
    assert elements(X) == [[[0], [1], [2], [3]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Key ,v\n1,2", "only in spaces or case"),
        ("key;v\n1;2", "wrong separator"),
        ("Report,\nkey,v\n1,2", "title above its header"),
    ],
)
def test_a_misread_header_is_named_as_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        group_sets(pd.read_csv(io.StringIO(text)), "key")

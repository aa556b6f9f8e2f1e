"""All the ways to type a category give one level."""

import numpy as np
import pandas as pd
import pytest

from sksets import SetArray, group_sets
from sksets._data import as_set_array, read_sets
from tests.data.contents import contents, elements, fit, predict, read_for_predict, sets_of


def levels_of(sets):
    return [level for rows in elements(sets) for (level,) in rows]


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("caf\u00e9", "CAF\u00c9 "),
        ("caf\u00e9", "cafe\u0301"),
        ("garden tools", "\u00a0Garden  Tools\u200b"),
        ("stra\u00dfe", "STRASSE"),
        ("7", 7.0),
        ("7", "7.0"),
        ("A7", " A7"),
    ],
)
def test_spellings_of_one_category_are_one_level_in_fit_and_at_predict(usual, other):
    first, second, *_ = levels_of(fit(sets_of([usual, other, "x", "y"]))[0])
    assert first == second
    assert levels_of(predict(sets_of([other, "x"]), sets_of([usual, "x", "y"]))) == [first, "x"]


@pytest.mark.parametrize(
    "levels", [["c", "C"], ["Co", "CO"], ["AaBb", "aabb"], ["aB3x", "Ab3X"], ["017", "17", "x"]]
)
def test_case_and_zeros_count_outside_words(levels):
    assert levels_of(fit(sets_of(levels))[0]) == levels


def test_a_blank_level_is_missing():
    assert levels_of(fit(sets_of(["a", " ", ""]))[0]) == ["a", None, None]


def test_a_candidate_matches_rows_whose_zeros_were_dropped():
    rows = pd.DataFrame({"k": [1, 2], "item": ["00017", "00018"]})
    _, schema = fit(group_sets({"t": rows}, "k", sets=rows))
    offer = pd.DataFrame({"k": [3], "item": ["00099"]})
    X = group_sets({"t": offer.assign(item=99)}, "k", sets=offer)
    assert contents(read_for_predict(X, schema)) == [([["99"]], ["99"])]


def test_a_view_and_a_folder_are_folded_like_the_whole(tmp_path):
    X = sets_of(["Tea", "tea ", *(f"Blend {n % 9}" for n in range(38))], size=2)
    sets, schema = fit(X)
    X.save(tmp_path)
    assert levels_of(sets)[:3] == ["tea", "tea", "blend 0"]
    assert elements(read_for_predict(X[[0]], schema)) == elements(sets)[:1]
    assert elements(read_for_predict(SetArray.load(tmp_path), schema)) == elements(sets)


def test_a_level_is_shown_as_most_rows_spell_it_unless_only_one_set_has_it():
    X = sets_of(["BOOKS", "BOOKS", *["Books"] * 3, "Ann Lee"], size=1)
    sets, schema = fit(X)
    assert schema.shown == {"c": {"books": "Books"}}
    assert levels_of(as_set_array(schema.as_shown(read_sets(sets))))[:5] == ["Books"] * 5


def test_a_model_that_folded_nothing_keeps_its_spellings():
    _, schema = fit(sets_of(["Books", "books "]), guard=False)
    assert levels_of(read_for_predict(sets_of(np.array(["Books", "books "])), schema)) == [
        "Books",
        "books ",
    ]

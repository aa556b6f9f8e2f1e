"""A stored model holds nobody's data: values are planted, and all that is stored is searched."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import sksets
from sksets import ElementClassifier, ElementRegressor, SetArray, group_sets
from sksets._data import read_for_predict, read_sets
from sksets._encoding import keys_of, known_levels
from sksets._encoding.sharing import between_keys
from sksets._paths.anchors import choose_anchors
from sksets._persistence import model_state
from tests.small import SMALL, classifier, encoder, regressor, survival

pytestmark = pytest.mark.filterwarnings("ignore::sksets.DataWarning")

N_KEYS, N_ROWS = 48, 6
QUICK = {"max_epochs": 1, "text_features": ["note"]}
# Each key has a letter that no other has, so whatever holds one is that key's own.
OWN_LETTERS = np.array([chr(0x10D0 + j) if j < 32 else chr(0x5B0 + j) for j in range(N_KEYS)])


def planted():
    """Rows and features in which every float is one key's own, and the target by key."""
    rng = np.random.default_rng(0)
    key, level = np.arange(N_KEYS).repeat(N_ROWS), rng.normal(size=N_KEYS)
    own = pd.Series(OWN_LETTERS[key]) * 5
    rows = pd.DataFrame(
        {
            "key": key,
            "t": np.tile(np.arange(N_ROWS), N_KEYS),
            "amount": np.exp(5 + level[key] + rng.normal(size=len(key))),
            "only_one_has": np.where(key == 7, 4321.987, np.nan),
            "kind": np.where(key % 4, rng.choice(["books", "toys"], len(key)), own),
            "note": "call " + own + rng.choice([" today", " later"], len(key)),
        }
    )
    people = pd.DataFrame(
        {
            "key": range(N_KEYS),
            "salary": 5e4 * np.exp(level + rng.normal(size=N_KEYS)),
            "address": pd.Series(OWN_LETTERS) + "@example.org",
        }
    )
    return rows, people, level


def fit(name):
    rows, people, level = planted()
    sets, flat = (
        group_sets(rows, "key", sets=people, drop="t"),
        rows.merge(people).drop(columns="t"),
    )
    thrice = people.merge(pd.DataFrame({"cutoff": [2, 4, 6]}), how="cross")
    of_rows, both = level.repeat(N_ROWS), SMALL | QUICK
    match name:
        case "classifier":
            return classifier(**QUICK).fit(sets, level > 0, sample_weight=np.full(N_KEYS, 3))
        case "regressor of histories":
            X = group_sets(rows, "key", sets=thrice, time="t", cutoff="cutoff")
            return regressor(**QUICK).fit(X, level.repeat(3))
        case "regressor of a flat table":
            X = flat.drop_duplicates("key").drop(columns="key")
            return regressor(loss="quantile", **QUICK).fit(X, level)
        case "regressor of shapes":
            return regressor(coordinates=["amount"], **QUICK).fit(sets, level)
        case "survival":
            return survival(**QUICK).fit(sets, np.c_[np.ones(N_KEYS), np.ceil(9 * np.exp(level))])
        case "encoder":
            return encoder(**QUICK).fit(sets)
        case "element classifier":
            return ElementClassifier("key", **both).fit(flat, of_rows > 0)
    return ElementRegressor("key", **both).fit(flat, of_rows)


@pytest.fixture(
    scope="module",
    params=[
        *("classifier", "regressor of histories", "regressor of a flat table", "survival"),
        *("encoder", "element classifier", "element regressor", "regressor of shapes"),
    ],
)
def model(request):
    return fit(request.param)


def leaves(state):
    """Every string and number, as flat arrays."""
    if isinstance(state, dict):
        state = [*state, *state.values()]
    if isinstance(state, list | tuple):
        return [leaf for part in state for leaf in leaves(part)]
    return [np.ravel(state)]


def found_in(state):
    """The planted letters, and the planted numbers to single precision."""
    rows, people, level = planted()
    found = leaves(state)
    text = "".join(str(item) for leaf in found if leaf.dtype.kind in "UO" for item in leaf)
    numbers = np.concatenate([np.zeros(0), *(leaf for leaf in found if leaf.dtype.kind == "f")])
    own = np.r_[rows["amount"], rows["only_one_has"].dropna(), people["salary"], level]
    with np.errstate(over="ignore"):
        is_stored = np.isin(own.astype(np.float32), numbers.astype(np.float32))
    return [letter for letter in OWN_LETTERS if letter in text] + own[is_stored].tolist()


def test_what_predicts_holds_no_value_of_one_key(model):
    state = model_state(model._model)
    assert found_in([state[part] for part in ("encoding", "paths", "spec", "objective")]) == []
    assert found_in(planted()[1].to_dict("list"))  # so the search can find them


def test_nothing_that_is_stored_holds_a_value_of_one_key(model, tmp_path):
    assert found_in(model_state(model._model)) == []
    sksets.save(model, tmp_path / "model")
    for stored in (pickle.dumps(model), (tmp_path / "model").read_bytes()):
        spellings = (own.encode(how) for own in OWN_LETTERS for how in ("utf-8", "unicode_escape"))
        assert not any(3 * spelling in stored for spelling in spellings)
        assert not any(value.tobytes() in stored for value in planted()[0]["amount"].to_numpy())


def test_levels_and_letters_that_keys_share_are_kept(model):
    encoding = model._model.encoding
    assert sorted(known_levels(model._model.schema, encoding)["kind"]) == ["books", "toys"]
    assert "call" in encoding.tables[0].kinds["text"].columns[0].grams
    hashes = np.concatenate([keys_of([]), *(column.keys for column in encoding.items)])
    assert not np.isin(keys_of(planted()[1]["address"]), hashes).any()


@pytest.mark.parametrize("groups", [None, np.arange(120) // 2], ids=["alone", "in pairs"])
def test_no_anchor_has_a_statistic_of_a_training_set(groups):
    rows = np.random.default_rng(0).normal(size=(120, 3, 2))
    X = SetArray(list(rows), groups=groups)
    model = regressor(max_epochs=0).fit(X, np.sin(3 * rows[..., 0].mean(1)))._model
    anchors = model.module.paths["kernel"].anchors.numpy()
    statistics = model.encoding.encode(read_sets(X), np.float32).statistics
    assert len(anchors) and not np.isin(anchors, statistics).any()
    for column in anchors.T:
        assert np.unique(column, return_counts=True)[1].min() >= 3


def test_an_anchor_goes_no_farther_than_several_keys_reach():
    keys = np.arange(300) // 10
    statistics = torch.linspace(-1, 1, 10).repeat(30)[:, None]
    statistics[keys < 2] = 5  # in twenty sets, but of two keys
    assert choose_anchors(statistics, keys).max() == 1
    statistics[keys < 3] = 5
    assert choose_anchors(statistics, keys).max() == 5


def test_a_quantile_is_a_value_of_several_keys_or_of_none():
    keys = np.arange(400) // 4
    values = np.where(keys < 30, 0, 1.1**keys)
    values[-1] = np.nan
    kept = between_keys(values, keys)
    assert set(kept) & set(values) == {0} and kept.max() < values[keys == 98][0]
    assert len(set(kept)) <= 100 / 4


def test_a_level_has_no_scale_from_one_key_alone():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": np.arange(300) // 10, "test": np.tile([*"aabbc"], 60)})
    rows["value"] = rng.normal(rows["test"].map({"a": 10, "b": 50, "c": 90}))
    rows.loc[(rows["test"] == "c") & (rows["key"] > 0), "value"] = np.nan
    model = encoder(max_epochs=0).fit(group_sets(rows, "key"))._model
    (scale,) = model.encoding.tables[0].level_scales
    assert scale.center.round(-1).tolist() == [0, 0, 10, 50, 0]


def test_equal_rows_of_a_flat_table_are_several_keys_but_copies_of_one_set_are_not():
    def levels(X):
        model = classifier(max_epochs=0).fit(X, [0, 0, 1, 1])._model
        return known_levels(model.schema, model.encoding)["x0"]

    assert levels(np.array([["a"], ["a"], ["b"], ["c"]], object)) == ["a"]
    assert levels(SetArray([["a"], ["b"], ["c", "b"]])[[0, 0, 1, 2]]) == ["b"]


def test_a_model_of_one_group_keeps_the_levels_that_its_sets_share():
    X = SetArray([["a"], ["a", "b"], ["b"], ["c"]], groups=[1, 1, 1, 1])
    model = encoder(max_epochs=0).fit(X)._model
    assert known_levels(model.schema, model.encoding)["x0"] == ["a", "b"]


def test_no_matched_key_is_stored_nor_a_value_of_another_keys_rows():
    """Each payer sees the rows of three payees, so several groups see each payee's own values."""
    rows, _, level = planted()
    names = pd.Series(OWN_LETTERS) * 5
    received = rows[["t", "amount", "only_one_has", "kind"]].assign(
        payee=names[rows["key"]].to_numpy()
    )
    # A payer's own history names its first payee, as does no other payer's.
    paid = received.assign(payer=rows["key"], amount=1.0)
    payer, payee = np.arange(3 * N_KEYS) // 3, (np.arange(N_KEYS)[:, None] + [0, 1, 2]) % N_KEYS
    sets = pd.DataFrame({"payer": payer, "payee": names[payee.ravel()].to_numpy(), "cutoff": 6})
    by = {"paid": "payer", "received": "payee"}
    X = group_sets({"paid": paid, "received": received}, by, sets=sets, time="t", cutoff="cutoff")
    model = regressor(max_epochs=0).fit(X, level[payee.ravel()] + (sets.index % 3 == 0))._model
    assert model.encoding.tables[0].matches and model.reference.sets.tables[1].sizes.any()
    state = model_state(model)
    assert found_in(state) == []
    hashes = [leaf for leaf in leaves(state) if leaf.dtype == np.int64]
    assert not np.isin(keys_of(names), np.concatenate(hashes)).any()


@pytest.mark.parametrize("layout", ["twice", "twice without the key", "under the shop alone"])
def test_nobody_is_named_who_went_to_two_shops(layout):
    rows, _, level = planted()
    names = pd.Series(OWN_LETTERS[rows["key"]])
    visits = rows[["t", "amount"]].assign(who=names * 5, mail=names + "@example.org")
    visits = visits.assign(shop=rows["t"] % 3, amount=rows["t"] % 2, paid=["cash", "card"] * 144)
    sets = visits[["who", "shop"]].drop_duplicates().assign(cutoff=6)
    own = visits[["who", "t"]] if layout == "under the shop alone" else visits
    drop = "sold.who" if layout == "twice without the key" else None
    by = {"bought": "who", "sold": "shop"}
    tables = {"bought": own, "sold": visits}
    X = group_sets(tables, by, sets=sets, time="t", cutoff="cutoff", drop=drop)
    model = regressor(max_epochs=0).fit(X, level.repeat(3))._model
    assert not set(found_in(model_state(model))) & set(OWN_LETTERS)
    assert known_levels(model.schema, model.encoding)["sold.paid"] == ["card", "cash"]
    if drop is None:  # and the key still meets its own rows
        sets = read_for_predict(X, model.schema, owner="")
        (key,) = (key for key in sets.features.keys if key.name == "who")
        ((_, column),) = sets.matched_with("who")
        assert set(key.levels) == set(column.levels)

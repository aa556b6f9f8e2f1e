"""Older states of schemas, reference sets and transformers become today's."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer

import sksets
from sksets import DataError, DataWarning, SetArray, group_sets
from sksets._data import Reference, Schema, read_for_fit, read_for_predict
from sksets._migrations import upgrade_reference, upgrade_schema, upgrade_transformer
from sksets.preprocessing import ElementWise

FIXTURES = Path(__file__).parents[1] / "fixtures"

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")

ROWS = pd.DataFrame(
    {
        "key": [1, 1],
        "amount": np.float32([1.5, 2]),
        "item": ["tea", "jam"],
        "note": [None, "late"],
        "at": pd.date_range("2024-03-30", periods=2, tz="Europe/Paris"),
        "wait": pd.to_timedelta([90, 5], unit="min"),
        "vector": [[1.0, 2.0], [3.0, 4.0]],
        "other": [None, [5.0]],
    }
)


def test_a_schema_of_format_1_becomes_todays_and_stays_so():
    X = pd.DataFrame({"price": [[1.5]], "age": [30]})
    today = read_for_fit(X, owner="Model", guard=False)[1].state()
    old = {
        key: today[key]
        for key in ["named", "flat", "zones", "blank", "words", "spellings", "declared"]
    }
    old["columns"] = [
        {"name": "price", "kind": "number", "set_level": False},
        {"name": "age", "kind": "number", "set_level": True},
    ]
    before = copy.deepcopy(old)
    assert upgrade_schema(old) == today == upgrade_schema(today)
    assert old == before


def test_a_summary_of_format_4_still_warns_of_another_unit():
    model = sksets.load(FIXTURES / "models_v4" / "classes.sksets")
    X = SetArray.load(FIXTURES / "models_v4" / "sets")
    cents = FunctionTransformer(lambda rows: rows.assign(amount=1000 * rows["amount"]))
    with pytest.warns(DataWarning, match="'amount' of X has .* far outside"):
        model.predict(ElementWise(cents).fit_transform(X)[:, X.columns])


def test_a_summary_of_format_6_refuses_another_unit_by_its_edges():
    sets = np.random.default_rng(0).lognormal(size=(100, 5, 1))
    state = read_for_fit(sets, owner="Model")[1].state()
    for name in ("population", "magnitudes", "uniform_shares"):
        del state["summaries"]["elements"][name]
    schema = Schema.from_state(upgrade_schema(state))
    assert len(read_for_predict(sets, schema, owner="Model")) == 100
    with pytest.raises(DataError, match="times those in fit"):
        read_for_predict(sets / 100, schema, owner="Model")


def test_reference_sets_without_weights_stand_for_equal_shares():
    sets = SetArray([np.ones((size, 1)) for size in (1, 2, 9, 4)])
    state = upgrade_reference({"sets": sets.__getstate__(), "sizes": sets.sizes[None]})
    reference = Reference.from_state(state)
    assert (reference.weights.tolist(), reference.typical_sizes.tolist()) == ([0.25] * 4, [3])
    assert upgrade_reference(state | {"weights": "kept"})["weights"] == "kept"


@pytest.mark.parametrize("folder", ["pickles_v1", "pickles_v2"])
def test_the_oldest_element_wise_transforms_sets_that_are_all_empty(folder):
    step = pickle.loads((FIXTURES / folder / "pipeline.pickle").read_bytes())[0]
    X = SetArray.load(FIXTURES / folder / "sets")[:, ["amount", "delivery_days", "plan"]]
    rows = X.to_frame()
    sets = rows[["customer", "plan"]][:1]
    empty = step.transform(group_sets(rows.drop(columns="plan")[:0], "customer", sets=sets))
    assert (empty.columns, empty.sizes.tolist()) == (step.transform(X).columns, [0])
    assert step.get_params()["table"] is None


def test_an_unfitted_transformer_gets_only_its_later_parameters():
    assert upgrade_transformer({"transformer": None})["table"] is None
    assert upgrade_transformer({"max_categories": 3}) == {"max_categories": 3, "allow": ()}

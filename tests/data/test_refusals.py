"""DataError and `allow`, whatever the check."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

import sksets
from sksets import DataError, SetTransformerRegressor
from sksets._data import CHECKS, allowing, refuse

ROOT = Path(__file__).parents[2]


def names_in(folder, call):
    text = "".join(path.read_text("utf-8") for path in (ROOT / folder).rglob("*.py"))
    return set(re.findall(rf'\b{call}\(\s*"(\w+)"', text))


def test_every_check_is_raised_tested_and_in_the_manual():
    assert names_in("sksets", "refuse") <= set(CHECKS)
    assert names_in("tests", "refused_unless_allowed") == set(CHECKS)
    page = (ROOT / "docs" / "errors.md").read_text("utf-8")
    assert re.findall(r"^\| `(\w+)` \|", page, re.M) == list(CHECKS)


def test_an_error_ends_with_its_allow_and_survives_a_worker():
    error = pickle.loads(pickle.dumps(DataError("Cause. Fix.", "padding")))
    assert isinstance(error, ValueError) and error.check == "padding"
    assert str(error).startswith("Cause. Fix.") and str(error).endswith("allow='padding'.")


def test_an_inner_call_has_only_its_own_allow():
    with allowing(["padding", "totals"]):
        with pytest.raises(DataError), allowing("totals"):
            refuse("padding", "")
        refuse("padding", "")
    with pytest.raises(DataError):
        refuse("padding", "")


@pytest.mark.parametrize("allow", ["paddin", ["padding", "x"], True, None])
def test_an_unknown_check_is_an_error(allow):
    with pytest.raises(ValueError, match="allow names .* no check"):
        SetTransformerRegressor(allow=allow).fit([[1.0], [2.0, 3.0]], [0, 1])


def test_a_fitted_or_loaded_model_takes_another_allow_with_no_refit(tmp_path):
    rng = np.random.default_rng(0)
    X = [rng.normal(size=(size, 1)) for size in rng.integers(2, 7, 30)]
    padded = np.array([np.pad(own, ((0, 6 - len(own)), (0, 0))) for own in X])
    model = SetTransformerRegressor(n_estimators=1, max_epochs=1).fit(X, [own.sum() for own in X])
    sksets.save(model, tmp_path / "model")
    for own in (model, sksets.load(tmp_path / "model")):
        with pytest.raises(DataError, match="padding"):
            own.predict(padded)
        assert own.set_params(allow=list(CHECKS)).predict(padded).shape == (30,)
    sksets.save(model, tmp_path / "model")
    assert sksets.load(tmp_path / "model").allow == clone(model).allow == list(CHECKS)

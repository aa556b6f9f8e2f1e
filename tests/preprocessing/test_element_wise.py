import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import estimator_checks

from sksets import SetArray, group_sets
from sksets.datasets import make_key_element, make_orders
from sksets.preprocessing import ElementWise, SetStatistics

OUTPUT_CHECKS = [
    "check_dataframe_column_names_consistency",
    "check_get_feature_names_out_error",
    "check_transformer_get_feature_names_out",
    "check_transformer_get_feature_names_out_pandas",
    "check_set_output_transform",
    "check_set_output_transform_pandas",
    "check_global_output_transform_pandas",
    "check_set_output_transform_polars",
    "check_global_set_output_transform_polars",
]


@pytest.mark.filterwarnings("ignore:X is a list of equally long lists")
@pytest.mark.parametrize("transformer", [StandardScaler(), PCA(1)], ids=repr)
def test_passes_check_estimator(transformer):
    estimator_checks.check_estimator(ElementWise(transformer), on_skip=None)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("check", OUTPUT_CHECKS)
def test_passes_the_name_and_output_checks(check):
    getattr(estimator_checks, check)("ElementWise", ElementWise(StandardScaler()))


def test_equals_the_transformer_on_the_stacked_elements_and_leaves_the_input():
    values = np.random.default_rng(0).normal(size=(4, 3, 2))
    expected = StandardScaler().fit_transform(values.reshape(-1, 2))
    before = values.copy()
    found = ElementWise(StandardScaler(copy=False)).fit_transform(values)
    np.testing.assert_allclose(np.concatenate(list(found)), expected)
    np.testing.assert_array_equal(values, before)


def test_selects_by_name_and_keeps_ids_rows_and_set_level_features():
    X = make_orders(40, random_state=0)[0][::-2]
    steps = [("hot", OneHotEncoder(), ["category"]), ("keep", "passthrough", ["amount"])]
    step = ElementWise(ColumnTransformer(steps, sparse_threshold=1)).fit(X)
    found = step.transform(X)
    assert step.transformer_.sparse_output_
    assert found.columns == list(step.get_feature_names_out())
    before, after = X.to_frame(), found.to_frame()
    kept = ["customer", "plan", "age", "joined"]
    pd.testing.assert_frame_equal(after[kept], before[kept])
    assert after["keep__amount"].equals(before["amount"])
    assert (after["hot__category_books"] == (before["category"] == "books")).all()


def test_sets_that_are_all_empty_get_the_same_columns():
    step = ElementWise(OneHotEncoder()).fit([[], ["a", "b"], ["c"]])
    found = step.transform([[], []])
    assert (found.shape, found.sizes.tolist()) == ((2, 3), [0, 0])


def test_text_that_needs_repair_raises_no_warning():
    step = ElementWise(FunctionTransformer(lambda table: table.astype(float)))
    assert step.fit_transform([["1.5", " 2"]])[0].tolist() == [[1.5], [2.0]]


def test_pandas_output_in_a_pipeline_leaves_sets_as_sets():
    X = [pd.DataFrame({"text": ["red tea", "tea"]}), pd.DataFrame({"text": ["red"]})]
    words = ColumnTransformer([("words", CountVectorizer(), "text")])
    pipeline = make_pipeline(ElementWise(words), SetStatistics()).set_output(transform="pandas")
    assert pipeline.fit_transform(X)["words__tea_sum"].tolist() == [2, 0]
    assert isinstance(pipeline[0].transform(X), SetArray)


def test_a_supervised_transformer_is_tuned_in_a_grid():
    X, y = make_key_element(120, n_classes=3, max_size=8, random_state=0)
    pipeline = make_pipeline(ElementWise(SelectKBest()), SetStatistics(), LogisticRegression(C=0.1))
    search = GridSearchCV(pipeline, {"elementwise__transformer__k": [1, 3]}, cv=2).fit(X, y)
    assert search.best_estimator_[0].transformer_.get_support().tolist() == [True] * 3 + [False]


def test_a_transformer_that_drops_rows_is_refused():
    with pytest.raises(ValueError, match="1 rows for 2 elements"):
        ElementWise(FunctionTransformer(lambda table: table[1:])).fit_transform([np.ones((2, 1))])


def test_a_pickle_holds_no_row_and_still_knows_its_columns():
    rows = pd.DataFrame({"k": [1, 1, 2], "v": [0.123, 4.5, 6.7], "note": ["secret", "b", "c"]})
    step = ElementWise(FunctionTransformer(len_of_notes)).fit(group_sets(rows, "k"))
    stored = pickle.dumps(step)
    assert b"secret" not in stored and np.float64(0.123).tobytes() not in stored
    empty = group_sets(rows[:0], "k", sets=rows[["k"]][:1])
    assert pickle.loads(stored).transform(empty).columns == ["length"]


def len_of_notes(table):
    return pd.DataFrame({"length": table["note"].str.len()})


class Means(BaseEstimator):
    """A user's encoder, which has no tags and no folds of its own."""

    def fit(self, X, y):
        self.means_ = pd.Series(y).groupby(X["shop"].to_numpy()).mean()
        return self

    def transform(self, X):
        return X["shop"].map(self.means_).fillna(self.means_.mean()).to_frame()


def own_shops():
    """Each group of two sets has a shop of its own, and so nothing else tells its target."""
    rows = pd.DataFrame({"k": np.arange(120) // 3, "shop": [f"s{j // 6}" for j in range(120)]})
    X = SetArray(group_sets(rows, "k"), groups=np.arange(40) // 2)
    return X, np.arange(40) // 2 % 2


ENCODERS = {
    "alone": TargetEncoder(),
    "a user's": Means(),
    "in a pipeline": make_pipeline(TargetEncoder(), FunctionTransformer()),
    "nested": make_pipeline(
        ColumnTransformer([("shop", make_pipeline(TargetEncoder()), ["shop"])])
    ).set_output(transform="pandas"),
}


@pytest.mark.parametrize("encoder", ENCODERS.values(), ids=ENCODERS)
def test_no_target_of_a_sets_own_group_is_in_its_features(encoder):
    X, y = own_shops()
    step = ElementWise(encoder)
    before = np.concatenate(list(step.fit_transform(X, y)))
    assert b"sksets" not in pickle.dumps(step.transformer_)
    learned = np.concatenate(list(step.transform(X)))[:, 0]
    assert np.corrcoef(learned, y.repeat(3))[0, 1] > 0.99

    after = np.concatenate(list(step.fit_transform(X, np.r_[1, 1, y[2:]])))
    np.testing.assert_array_equal(after[:6], before[:6])
    assert (after[6:] != before[6:]).any()


def test_the_steps_beside_an_encoder_are_fitted_once_and_fit_gives_them_the_same(monkeypatch):
    fits, fit = [], StandardScaler.fit
    monkeypatch.setattr(StandardScaler, "fit", lambda *given: fits.append(given[1]) or fit(*given))
    step = ElementWise(make_pipeline(TargetEncoder(), StandardScaler()))
    step.fit(*own_shops()).fit_transform(*own_shops())
    assert len(fits) == 2
    np.testing.assert_array_equal(*fits)


def test_a_class_that_one_fold_has_keeps_its_column():
    X, y = own_shops()
    assert ElementWise(TargetEncoder()).fit_transform(X, np.r_[2, y[1:]]).shape == (40, 3)


def test_an_older_pickle_trades_its_row_for_the_names_of_its_columns():
    rows = pd.DataFrame({"k": [1, 2], "note": ["secret", "b"]})
    state = ElementWise(FunctionTransformer(len_of_notes)).fit(group_sets(rows, "k")).__getstate__()
    del state["_names_out"]
    for row in (rows[["note"]][:1], group_sets(rows[:1], "k").__getstate__()):
        old = ElementWise(None)
        old.__setstate__(state | {"_example": row})
        assert old.transform(group_sets(rows[:0], "k", sets=rows[["k"]])).columns == ["length"]
        assert b"secret" not in pickle.dumps(old)


def test_a_declared_category_is_still_one_afterwards():
    rows = pd.DataFrame({"k": [1, 1, 2, 2], "c": pd.Categorical(["1", "30"] * 2)})
    X = ElementWise(FunctionTransformer()).fit_transform(group_sets(rows, "k"))
    assert SetStatistics().fit(X).categories_["c"].tolist() == ["1", "30"]

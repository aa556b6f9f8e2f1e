import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils import estimator_checks

from sksets import SetArray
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

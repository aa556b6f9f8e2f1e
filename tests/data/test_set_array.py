import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier
from sklearn.preprocessing import StandardScaler

from sksets import SetArray, group_sets
from sksets.preprocessing import SetStatistics
from tests.data.contents import (
    contents,
    elements,
    every_type,
    fit,
    permute_column,
    read_for_predict,
    table_of,
)


@pytest.fixture(scope="module")
def X():
    return every_type().group()[0]


@pytest.mark.parametrize(
    "rows", [slice(1, 5), slice(None, None, -2), [4, 4, -1], [], np.arange(6) % 2 == 0]
)
def test_rows_are_selected_as_numpy_does(X, rows):
    expected = np.arange(len(X))[rows]
    for view in (X[rows], X[rows, ...], X[rows, :], X[::-1][::-1][rows]):
        assert contents(view) == [contents(X)[i] for i in expected]
        assert view.ids.equals(X.ids[expected])


def test_the_constructor_and_save_take_only_known_checks(X, tmp_path):
    for call in (
        lambda allow: SetArray(X, allow=allow),
        lambda allow: X.save(tmp_path, allow=allow),
    ):
        call("similar_keys")
        with pytest.raises(ValueError, match="'similar', which is no check"):
            call("similar")


def test_a_view_copies_no_elements():
    values = np.ones((5, 2, 3))
    view = SetArray(values)[[3, 1]][:, 1:]
    assert np.shares_memory(table_of(view).read(slice(6, 8)).numbers, values)
    assert table_of(view).starts.tolist() == [6, 2]


def test_writing_to_one_set_leaves_the_others_and_the_input():
    values = np.ones((3, 2, 2))
    SetArray(values)[1][:] = 0
    assert values.all()


def test_views_share_their_levels(X):
    assert table_of(X[[2]]).read().levels[0] is table_of(X).read().levels[0]


@pytest.mark.parametrize("key", [6, [-7], [0.5], [True], "a", (0, 0, 0), (slice(None), 99), [[0]]])
def test_a_bad_index_is_refused(X, key):
    with pytest.raises(IndexError):
        X[key]


def test_columns_are_selected_by_position_name_or_mask():
    X = SetArray(pd.DataFrame({"a": [[1, 2]], "b": [[3, 4]], "c": [5]}))
    assert contents(X[:, [2, 1, 0]]) == [([[3, 1], [4, 2]], [5])]
    for key in (["a", "c"], [0, -1], [True, False, True], slice(None, None, 2)):
        assert X[:, key].columns == ["a", "c"]
        assert contents(X[:, key]) == [([[1], [2]], [5])]


def test_iteration_gives_the_sets_back():
    arrays = [np.ones((2, 3)), np.empty((0, 3))]
    for found, given in zip(SetArray(arrays), arrays, strict=True):
        np.testing.assert_array_equal(found, given)


def test_the_object_array_reads_back_after_resampling(X):
    rows, columns = [3, 3, 1, 0], np.random.default_rng(0).permutation(X.shape[1])[:30]
    cells = np.asarray(X)
    assert cells.shape == X.shape
    assert contents(SetArray(cells[rows][:, columns])) == contents(X[rows, columns])


def test_a_flat_table_stays_flat_as_an_array():
    flat = np.arange(6.0).reshape(3, 2)
    np.testing.assert_array_equal(np.asarray(SetArray(flat), dtype=float), flat)
    with pytest.raises(ValueError, match="ElementWise"):
        StandardScaler().fit(SetArray([flat]))


class Reader(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.schema_, self.classes_ = fit(X)[1], np.unique(y)
        return self

    def predict(self, X):
        return read_for_predict(X, self.schema_, owner="Reader").sizes % 2


def test_bagging_and_column_transformer_pass_sets_on(X):
    bagging = BaggingClassifier(Reader(), n_estimators=3, max_features=0.5, random_state=0)
    np.testing.assert_array_equal(bagging.fit(X, np.arange(6) % 2).predict(X), X.sizes % 2)
    steps = [("sets", SetStatistics(), [0]), ("level", StandardScaler(), [X.shape[1] - 14])]
    np.testing.assert_array_equal(ColumnTransformer(steps).fit_transform(X)[:, 0], X.sizes)


def test_to_frame_groups_back_into_the_same_sets(X):
    view = X[[4, 0, 3]]
    frame = view.to_frame()
    features = [name for name in X.columns if name.startswith("set_")]
    sets = frame[["key", *features]].drop_duplicates("key")
    assert contents(group_sets(frame.drop(columns=features), "key", sets=sets)) == contents(view)


def test_a_pickled_view_holds_only_its_sets_as_plain_arrays(X):
    view = X[[3, 0, 3]]
    data = pickle.dumps(view, protocol=2)
    copy = pickle.loads(data)
    assert contents(copy) == contents(view)
    pd.testing.assert_frame_equal(copy.to_frame(), view.to_frame())
    imported = {arg for op, arg, _ in pickletools.genops(data) if op.name == "GLOBAL"}
    assert {name for name in imported if "sksets" in name or "pandas" in name} == {
        "sksets blank_instance"
    }
    assert len(pickle.dumps(SetArray(np.ones((1000, 10, 10)))[:1])) < 5000


def test_a_pickle_from_a_newer_release_is_refused(X):
    with pytest.raises(ValueError, match="Upgrade sksets"):
        SetArray.__new__(SetArray).__setstate__(X.__getstate__() | {"version": 99})


def test_repr_names_sizes_and_columns():
    X = SetArray(pd.DataFrame({"a": [[1, 2], []], "age": [3, 4]}))
    assert repr(X) == "SetArray(2 sets of 0 to 2 elements; columns: a; set-level features: age)"


def test_permuting_moves_one_column_among_the_sets_in_view():
    values = np.arange(120.0).reshape(20, 3, 2)
    view = SetArray(values)[5:15]
    permuted = np.array(elements(permute_column(view, 1, np.random.default_rng(0))))
    np.testing.assert_array_equal(permuted[..., 0], values[5:15, :, 0])
    np.testing.assert_array_equal(np.sort(permuted[..., 1], None), values[5:15, :, 1].ravel())
    assert (np.ptp(permuted[..., 1], axis=1) > 4).any()
    assert elements(view) == values[5:15].tolist()


def test_permuting_a_set_level_feature_moves_it_between_sets():
    X = SetArray(pd.DataFrame({"a": [[1, 2]] * 8, "c": list("abcdefgh")}))
    permuted = permute_column(X, 1, np.random.default_rng(0))
    letters = [feature[0] for _, feature in contents(permuted)]
    assert letters != sorted(letters) == list("abcdefgh")
    assert elements(permuted) == elements(X)

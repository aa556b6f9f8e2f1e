import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksets import SetArray, datasets, group_sets
from sksets._estimators.probe import Probe
from sksets.inspection import attention_weights, element_importance, feature_importance
from sksets.preprocessing import ElementWise, SetStatistics
from tests.small import classifier, encoder, regressor, sets_of_sizes, two_classes


@pytest.fixture(scope="module")
def summing():
    X = sets_of_sizes(np.arange(300) % 20 + 1)
    return regressor(max_epochs=10, block="isab").fit(X, [s[:, 0].sum() for s in X])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:The size of")
def test_the_planted_element_ranks_first_even_in_a_huge_set(n_classes):
    settings = {"n_classes": n_classes, "return_positions": True}
    X, y, _ = datasets.make_key_element(600, random_state=0, **settings)
    model = classifier(max_epochs=8, n_estimators=1).fit(X, y)
    for n_sets, sizes in ((60, {}), (8, {"min_size": 300, "max_size": 400})):
        X, y, positions = datasets.make_key_element(n_sets, random_state=1, **settings, **sizes)
        found = [
            (effects if n_classes == 2 else effects[:, label]).argmax() == position
            for effects, label, position in zip(
                element_importance(model, X), y, positions, strict=True
            )
            if position >= 0
        ]
        assert np.mean(found) >= 0.95


def test_an_effect_is_what_removing_the_element_changes(summing):
    (elements,) = sets_of_sizes([12], seed=1)
    (effects,) = element_importance(summing, [elements])
    without = summing.predict([np.delete(elements, row, 0) for row in range(12)])
    np.testing.assert_allclose(effects, summing.predict([elements]) - without, atol=1e-4)
    assert np.corrcoef(effects, elements[:, 0])[0, 1] > 0.95


@pytest.mark.filterwarnings("ignore:The size of")
def test_the_number_of_passes_is_bounded(summing, monkeypatch):
    explained, passes = Probe.raw_predict, []

    def counted(probe, sets):
        passes.append(len(sets))
        return explained(probe, sets)

    monkeypatch.setattr(Probe, "raw_predict", counted)
    (effects,) = element_importance(summing, sets_of_sizes([3000]))
    assert effects.shape == (3000,) and 0 < sum(passes) <= 65


def test_values_join_back_to_the_table_through_a_pipeline():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"key": rng.integers(200, size=1000), "amount": rng.normal(size=1000)})
    table.index = rng.permutation(1000) + 5000
    X = group_sets(table, "key")
    model = make_pipeline(ElementWise(StandardScaler()), regressor(max_epochs=10))
    model.fit(X, table.groupby("key")["amount"].sum().loc[X.ids])
    effects = pd.Series(np.concatenate(element_importance(model, X)), index=X.to_frame().index)
    assert table["amount"].corr(effects) > 0.95


@pytest.mark.parametrize("architecture", ["auto", "paper"])
@pytest.mark.filterwarnings("ignore:The networks play no part")
@pytest.mark.filterwarnings("ignore:The size of")
def test_shapes_follow_the_sets_and_the_outputs(architecture):
    (X, y), sizes = two_classes(30), [5, 0, 70, 1]
    new = [*sets_of_sizes(sizes[:-1]), np.ones((1, 3), np.float32)]
    for make, target, tail in (
        (classifier, y, ()),
        (regressor, np.c_[y, y], (2,)),
        (encoder, y, (4,)),
    ):
        model = make(architecture=architecture).fit(X, target)
        assert [e.shape for e in element_importance(model, new)] == [(n, *tail) for n in sizes]
        weights = attention_weights(model, new)
        assert [len(w) for w in weights] == sizes
        np.testing.assert_allclose([w.sum() for w in weights], [1, 0, 1, 1], atol=1e-5)
        np.testing.assert_allclose(
            attention_weights(model, [new[0][::-1]])[0], weights[0][::-1], atol=1e-5
        )


@pytest.mark.filterwarnings("ignore:The size of")
def test_equal_elements_share_their_effect(summing):
    (effects,) = element_importance(summing, [np.ones((100, 3))])
    assert np.ptp(effects) == 0 and effects[0] > 0


def test_feature_importance_names_the_columns_that_matter():
    rng = np.random.default_rng(0)
    elements = pd.DataFrame(rng.normal(size=(600, 2)), columns=["noise", "amount"])
    sets = pd.DataFrame(rng.normal(size=(200, 2)), columns=["bonus", "idle"]).assign(key=range(200))
    y = elements["amount"].to_numpy().reshape(200, 3).sum(1) + sets["bonus"].to_numpy()
    X = group_sets(elements.assign(key=np.arange(200).repeat(3)), "key", sets=sets)
    found = feature_importance(regressor().fit(X, y), X, y, n_repeats=2, random_state=0)
    assert found.index[:2].tolist() == ["amount", "bonus"]
    assert found["importance"].iloc[1] > 0.2 > 10 * found["importance"].iloc[2:].abs().max()


def test_other_models_are_refused():
    X, y = two_classes(10)
    with pytest.raises(TypeError, match="Pass a fitted sksets estimator"):
        element_importance(SetStatistics().fit(X), X)
    with pytest.raises(ValueError, match="adds or removes elements"):
        element_importance(make_pipeline(SetStatistics(), regressor()).fit(SetArray(X), y), X)

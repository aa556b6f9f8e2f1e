import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import roc_auc_score

import sksets
from sksets import DataWarning, group_sets
from sksets._data import read_for_fit, split_words
from sksets._encoding import Encoding
from sksets._encoding.kinds.keywords import choose_keywords
from sksets._migrations.predictors import predictors_from_6
from sksets._tasks.targets import ClassTarget
from tests.alone import path_alone
from tests.refusals import refused_unless_allowed
from tests.small import classifier, encoder, regressor

LATIN, CHINESE = list("abcdefghiklmnoprstuvw"), [chr(0x4E00 + 7 * j) for j in range(300)]


def memos(n_sets, seed, n_words=300, unspaced=False):
    """Five memos per set. In half the sets, one memo has the first word of the vocabulary."""
    letters, length, gap = (CHINESE, 2, "") if unspaced else (LATIN, 7, " ")
    words = np.array(
        ["".join(w) for w in np.random.default_rng(0).choice(letters, (n_words, length))]
    )
    rng, y = np.random.default_rng(seed), np.arange(n_sets) % 2
    drawn = rng.integers(1, n_words, (n_sets, 5, 3))
    drawn[y == 1, 0, 1] = 0
    texts = [
        f"{gap.join(row).upper()} {rng.integers(10**8)}" for row in words[drawn.reshape(-1, 3)]
    ]
    return pd.DataFrame({"key": np.arange(n_sets).repeat(5), "memo": texts}), y


def auc(model, table, y):
    return roc_auc_score(y, model.predict_proba(group_sets(table, "key"))[:, 1])


@pytest.mark.parametrize(
    "options", [{"n_words": 20}, {"n_words": 3000}, {"unspaced": True}], ids=str
)
@pytest.mark.slow
def test_one_word_decides(options):
    (train, y), test = memos(300, 1, **options), memos(200, 2, **options)
    X = group_sets(train, "key")
    assert auc(classifier().fit(X, y), *test) > 0.97
    with pytest.warns(DataWarning, match="like an identifier"):
        assert auc(classifier(text_features=None).fit(X, y), *test) < 0.65


def test_case_punctuation_and_misspellings_do_not_matter(tmp_path):
    (train, y), (test, y_test) = memos(300, 1), memos(200, 2)
    model = classifier().fit(group_sets(train, "key"), y)
    sksets.save(model, tmp_path / "model")
    restyled = test.assign(memo=test["memo"].str.lower().str.replace(" ", "*/"))
    np.testing.assert_allclose(
        sksets.load(tmp_path / "model").predict_proba(group_sets(restyled, "key")),
        model.predict_proba(group_sets(test, "key")),
    )
    misspelt = test.assign(
        memo=test["memo"].str.replace(r"([A-Z]{3})[A-Z]([A-Z]{3})", r"\1\2", regex=True)
    )
    with pytest.warns(sksets.DataWarning, match="100% new words"):
        assert auc(model, misspelt, y_test) > 0.9


@pytest.mark.slow
def test_text_is_read_among_the_features_and_in_histories():
    table, y = memos(400, 1)
    sets = table.groupby("key")["memo"].agg(" ".join).reset_index()
    as_feature = group_sets(table[["key"]], "key", sets=sets)
    as_history = group_sets(table.assign(t=table.index % 2), "key", time="t", cutoff=2)
    for X in (as_feature, as_history):
        model = classifier(max_set_size=2).fit(X[:300], y[:300])
        assert model.score(X[300:], y[300:]) > 0.95
    shuffled = table.assign(t=table.index % 2).sample(frac=1, random_state=0)
    X = group_sets(shuffled, "key", sets=sets[["key"]], time="t", cutoff=2)
    np.testing.assert_allclose(model.predict_proba(X), model.predict_proba(as_history), atol=1e-6)


@pytest.mark.networks_learn
def test_text_that_repeats_is_a_category_too():
    rng = np.random.default_rng(0)
    # The same words in another order, so only the category can tell them apart.
    names = [f"{a} {b}" for a in LATIN[:9] for b in LATIN[:9] if a != b]
    names = np.array([f"item{name.replace(' ', ' item')}" for name in names])
    drawn = rng.choice(names, 1000)
    X, y = [[name] for name in drawn], np.array([name[4] < name[-1] for name in drawn])
    model = classifier(max_epochs=25).fit(X[:800], y[:800])
    assert "text" in model._model.encoding.tables[0].kinds
    assert model.score(X[800:], y[800:]) > 0.95


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([f"CARD CASINO REF {j}" for j in range(50)], {}, True),
        ([f"CARD CASINO REF {j}" for j in range(49)], {}, False),
        ([f"{a}{b}{a}" for a in CHINESE[:9] for b in CHINESE[:9]], {}, True),
        ([f"{j:x}af3-b2{j:x}-4e1f" for j in range(99)], {}, False),
        ([f"{j} kg" for j in range(99)], {}, False),
        ([f"red wine {j}" for j in range(99)], {"categorical_features": ["c"]}, False),
        (["red", "blue"], {"text_features": ["c"]}, True),
    ],
)
def test_the_rule_for_text(values, options, expected):
    options = {"text_features": "auto"} | options
    store, _ = read_for_fit(pd.DataFrame({"c": values}), owner="Model", **options)
    assert store.tables[0].fields[0].is_text == expected


def test_only_strings_can_be_text():
    with pytest.raises(ValueError, match="text_features names 'x0', which holds numbers"):
        regressor(text_features=[0]).fit(np.ones((3, 1)), [1, 2, 3])


def test_words_are_split_in_any_script():
    assert split_words("Straße_Nr.12, CAFÉ 東京都 हिन्दी") == [
        *("strasse", "nr", "12", "café", "東京", "京都", "हिन्दी")
    ]
    assert split_words("京 a東京b") == ["京", "a", "東京", "b"]


def letters(n_sets=48):
    """Long texts that are alike but for their last word."""
    endings = np.array([" cancel", " renew"])[np.arange(n_sets) % 2]
    return pd.DataFrame(
        {"letter": [f"{'dear all ' * (400 + j)}{end}" for j, end in enumerate(endings)]}
    )


def test_the_last_word_of_a_long_text_decides_and_an_older_model_does_not_read_it(monkeypatch):
    path_alone(monkeypatch, "kernel")
    monkeypatch.setattr("sksets._encoding.kinds.text._BATCH_CHARACTERS", 10_000)
    X, y = letters(), np.arange(48) % 2
    model = classifier(text_features=["letter"]).fit(X[:40], y[:40])
    assert model.score(X[40:], y[40:]) == 1
    older = predictors_from_6({"encoding": model._model.encoding.state()})["encoding"]
    model._model.encoding = Encoding.from_state(older)
    assert np.ptp(model.decision_function(X[40:])) < 1e-6


def test_too_long_a_text_is_refused_only_where_it_is_read_as_words():
    X, y = letters(4), [0, 1, 0, 1]
    at_limit, beyond = (X.assign(letter=X["letter"].str.ljust(n)) for n in (100_000, 100_001))
    make = partial(classifier, text_features=["letter"], max_epochs=0)
    message = "'letter' has a text of 100,001 characters"
    refused_unless_allowed("long_text", message, lambda allow: make(allow=allow).fit(beyond, y))
    model = make().fit(at_limit, y)
    refused_unless_allowed(
        "long_text", message, lambda allow: model.set_params(allow=allow).predict(beyond[:1])
    )
    assert len(make(text_features=None).fit(beyond, y).predict(beyond[:1])) == 1


@pytest.mark.parametrize("cells", [["", "!", None], ["a", "b", "c"], [None] * 3])
def test_text_with_nothing_to_learn_still_fits(cells):
    X = [pd.DataFrame({"note": cells[:size], "x": 1.0 * size}) for size in (1, 2, 3)]
    for model in (
        regressor(text_features=["note"]).fit(X, [1, 2, 3]),
        encoder(text_features=[0]).fit(X),
    ):
        method = getattr(pickle.loads(pickle.dumps(model)), "predict", None) or model.transform
        assert np.isfinite(method([pd.DataFrame({"note": ["new words", "?"], "x": 1.0})])).all()


def test_noise_gets_no_keyword_even_with_rare_classes_or_groups():
    rng = np.random.default_rng(0)
    counts, alone = csr_matrix(rng.random((600, 2000)) < 0.02), np.arange(600)
    of_a_rare_class = ClassTarget((alone < 12).astype(int), 2).scores()
    assert not len(choose_keywords(counts, of_a_rare_class, alone))
    groups = alone // 10
    by_group = ClassTarget(groups % 2, 2).scores()
    assert not len(choose_keywords(counts[groups], by_group, groups))
    assert len(choose_keywords(counts[groups], by_group, alone)) > 0

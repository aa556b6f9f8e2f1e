import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksets import SetArray, datasets, group_sets
from sksets.inspection import column_report
from sksets.preprocessing import ElementWise
from tests.histories.tables import group, shop
from tests.small import classifier, regressor

RNG, WORDS = np.random.default_rng(0), ["late", "parcel", "refund", "broken", "lamp", "chair"]
ROWS = pd.DataFrame(
    {
        "key": np.arange(200) // 5,
        "amount": np.linspace(0, 1, 200),
        "<b>item": RNG.choice(["tea", "jam"], 200),
        "memo": [" ".join(RNG.choice(WORDS, 4)) for _ in range(200)],
        "at": pd.date_range("2024", periods=200),
        "vector": list(RNG.normal(size=(200, 3))),
        "fixed": 1.0,
    }
)
SETS = pd.DataFrame({"key": range(40), "age": RNG.normal(size=40), "land": "NL"})
X = group_sets(ROWS, "key", sets=SETS)
READINGS = ["number", "category", "text", "datetime", "vector", "number", "number", "category"]


@pytest.fixture(scope="module")
def model():
    return classifier(max_epochs=1).fit(X, np.arange(40) // 20)


def test_the_report_says_how_each_column_was_read(model):
    report = column_report(model)
    assert report.index.tolist() == list(X.columns)
    assert report["read_as"].tolist() == READINGS
    assert report.index[~report["used"]].tolist() == ["fixed", "land"]
    assert report.index[report["table"].isna()].tolist() == ["age", "land"]


def test_the_report_gives_the_shares_of_what_is_new(model):
    rows = ROWS.copy()
    rows.loc[:49, "amount"], rows.loc[50:79, "amount"] = np.nan, 7
    rows.loc[:19, "<b>item"] = "egg"
    shares = ["missing", "unseen", "out_of_range"]
    report = column_report(model, group_sets(rows, "key", sets=SETS))[shares]
    np.testing.assert_allclose(report.iloc[:2], [[0.25, np.nan, 0.2], [0, 0.1, np.nan]])
    assert (report.iloc[2:].fillna(0) == 0).all(axis=None)


def test_no_training_value_is_out_of_range_however_many_there_are():
    sets = SetArray(np.random.default_rng(0).normal(size=(40, 100, 200)))
    model = regressor(max_epochs=0, early_stopping=False).fit(sets, np.arange(40))
    assert column_report(model, sets)["out_of_range"].max() == 0


def test_the_report_follows_a_history_through_a_pipeline():
    sets, y = group(*shop())
    step = ElementWise(FunctionTransformer(lambda rows: rows * 0), table="cards")
    report = column_report(make_pipeline(step, classifier(max_epochs=1)).fit(sets, y), sets)
    assert report.loc["orders.at", ["table", "read_as", "used"]].tolist() == [
        "orders",
        "time",
        True,
    ]
    assert report.index[~report["used"]].tolist() == ["cards.limit"]


def test_notebooks_show_the_same_table_with_text_as_text(model):
    for page in (X._repr_html_(), model._repr_html_(), model._repr_mimebundle_()["text/html"]):
        table = page[page.rindex("<table") :]
        assert "&lt;b&gt;item" in table and "<b>" not in table
        assert [
            cell for cell in table.replace("<td>", "</td>").split("</td>") if cell in READINGS
        ] == READINGS
        assert table.count("<td>False</td>") == 2


def test_a_table_with_no_rows_has_no_shares():
    orders, customers = datasets.make_orders(40, as_tables=True, random_state=0)
    y = customers.pop("churned")
    model = classifier(max_epochs=1).fit(group_sets(orders, "customer", sets=customers), y)
    report = column_report(model, group_sets(orders[:0], "customer", sets=customers))
    assert "datetime" in report["read_as"].tolist()
    assert report["missing"].isna().equals(report["table"].notna())


def test_an_unfitted_model_has_a_view_but_no_report():
    assert "read_as" not in classifier()._repr_html_()
    with pytest.raises(NotFittedError):
        column_report(classifier())

"""Tables as they come from files and databases."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from sksets import group_sets
from tests.data.contents import contents, fit, read_for_predict
from tests.histories.sales import cut, labels, sales

SALES = sales()[::3].reset_index(drop=True)
OPENERS = {
    "polars": pl.scan_parquet,
    "duckdb": lambda path: duckdb.read_parquet(str(path)),
    "pyarrow": pyarrow.dataset.dataset,
}


@pytest.mark.parametrize("library", OPENERS)
def test_a_lazy_table_gives_what_the_loaded_one_does(library, tmp_path):
    SALES.to_parquet(tmp_path / "sales")
    labels(SALES).to_parquet(tmp_path / "labels")
    lazy, sets = (OPENERS[library](tmp_path / name) for name in ("sales", "labels"))
    assert (
        labels(lazy, among=lazy)["target"].to_numpy().tolist() == labels(SALES)["target"].tolist()
    )
    options = {"drop": ["sales.channel", "sales.at", "target"]}
    X, expected = (
        cut({"sales": lazy}, sets, **options),
        cut({"sales": SALES}, labels(SALES), **options),
    )
    assert X.columns == ["sales.paid"]
    assert contents(X[::20]) == contents(expected[::20])


def test_columns_that_are_not_in_use_are_never_computed():
    lazy = pl.from_pandas(SALES).lazy().with_columns(broken=pl.col("channel").cast(pl.Int64))
    assert len(labels(lazy, column="paid", agg="sum")) == len(labels(SALES))
    assert group_sets(lazy, "buyer", drop="broken").columns == ["at", "paid", "channel"]
    with pytest.raises(Exception, match="conversion from `str`"):
        group_sets(lazy, "buyer")


def test_a_path_is_refused_with_how_to_read_it(tmp_path):
    for call in (lambda: group_sets("a.csv", "k"), lambda: labels(tmp_path), lambda: fit("a.csv")):
        with pytest.raises(TypeError, match=r"pandas\.read_csv"):
            call()


@pytest.mark.parametrize("read", [pq.read_table, pl.read_parquet, *OPENERS.values()])
def test_pandas_stored_index_is_no_feature(read, tmp_path):
    SALES.sample(frac=1, random_state=0).to_parquet(tmp_path / "sales")
    assert group_sets(read(tmp_path / "sales"), "buyer").columns == ["at", "paid", "channel"]


def test_a_named_index_is_no_feature_but_may_be_the_key(tmp_path):
    SALES.set_index(["buyer", "channel"]).to_parquet(tmp_path / "sales")
    assert group_sets(pq.read_table(tmp_path / "sales"), "buyer").columns == ["at", "paid"]


def test_a_model_that_took_the_stored_index_for_a_feature_still_reads_its_tables():
    table = pd.DataFrame({"k": [1, 1, 2], "__index_level_0__": [5, 3, 1], "x": [1.0, 2.0, 3.0]})
    schema = fit(group_sets(table, "k"))[1]
    X = read_for_predict(group_sets(pl.from_pandas(table), "k"), schema)
    assert X.columns == ["__index_level_0__", "x"]


@pytest.mark.parametrize("library", OPENERS)
def test_a_lazy_table_with_every_name_misspelt_lists_its_columns(library, tmp_path):
    SALES.rename(columns=str.upper).to_parquet(tmp_path / "sales")
    with pytest.raises(ValueError, match="'buyer' is not a column.*'BUYER', 'AT', 'PAID'"):
        labels(OPENERS[library](tmp_path / "sales"))

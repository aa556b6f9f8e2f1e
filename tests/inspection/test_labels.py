"""Each kind of label names its table, and has the figures that plain pandas gives."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from sksets import DataWarning, group_sets
from sksets._estimators import Probe
from sksets.inspection import explain
from sksets.inspection._column_labels import _percent, describe_column
from sksets.inspection._summaries import ColumnSummary
from tests.small import regressor

CUTOFF, DAY = pd.Timestamp("2024-07-01"), pd.Timedelta("1D")
WORDS = [first + second for first in "abcdefghiklmnopr" for second in "abcdefghiklmnopr"]


@pytest.fixture(scope="module")
def shop():
    rng, n = np.random.default_rng(0), 300
    rows = pd.DataFrame({"key": np.arange(n) % 60, "at": CUTOFF - rng.uniform(1, 99, n) * DAY})
    rows = rows.assign(
        amount=np.where(rng.random(n) < 0.2, np.nan, rng.uniform(10, 99, n)),
        paid=rng.random(n) < 0.3,
        wait=rng.uniform(3, 9, n) * DAY,
        sent=rows["at"] - rng.uniform(3, 9, n) * DAY,
        kind=pd.Categorical(rng.integers(1, 3, n)),
        note=[*map(" ".join, rng.choice(WORDS, (n, 5)))],
        code=[f"r{j % 120}x" for j in range(n)],
    ).sort_values("at")
    sets = pd.DataFrame({"key": range(60), "plan": rng.choice(["a", "b"], 60, p=[0.3, 0.7])})
    sets["mail"] = [f"m{j}x" for j in range(60)]
    sets["joined"] = CUTOFF - rng.uniform(100, 200, 60) * DAY
    X = group_sets({"orders": rows}, "key", sets=sets, time="at", cutoff=CUTOFF)
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # of the identifiers
        model = regressor(n_estimators=1, max_epochs=1).fit(X, rng.normal(size=60))
    return rows, sets, X, model


def described(shop, column, *summary):
    probe = Probe(shop[3])
    sets = probe.read(shop[2])
    table, field = sets.columns[sets.names.index(column)]
    return describe_column(sets, table, field, ColumnSummary(*summary), probe.reference, {})


FIGURES = {
    ("amount", "mean"): ("mean orders.amount {:.3g} (typically {:.3g})", "mean"),
    ("amount", "last"): ("last orders.amount {:.3g} (typically {:.3g})", "last"),
    ("amount", "highest"): ("highest orders.amount {:.3g} (typically {:.3g})", "max"),
    ("amount", "spread"): ("spread of orders.amount {:.3g} (typically {:.3g})", "std"),
    ("wait", "lowest"): ("lowest orders.wait {:.2g} days (typically {:.2g})", "min"),
    ("sent", "mean"): ("mean orders.sent {:.2g} days after its row (typically {:.2g})", "mean"),
    ("at", "latest"): ("last order {:.2g} days ago (typically {:.2g})", "min"),
    ("at", "earliest"): ("first order {:.2g} days ago (typically {:.2g})", "max"),
}


@pytest.mark.parametrize(("column", "figure"), FIGURES)
def test_a_figure_is_the_sets_own_beside_the_median(shop, column, figure):
    rows, (label, reduction) = shop[0], FIGURES[column, figure]
    in_days = {"at": CUTOFF - rows["at"], "sent": rows["sent"] - rows["at"], "wait": rows["wait"]}
    values = in_days[column] / DAY if column in in_days else rows[column]
    expected = values.groupby(rows["key"]).agg(reduction)
    found = described(shop, f"orders.{column}", figure)
    np.testing.assert_allclose(found.values, expected)
    assert found.typical == pytest.approx(expected.median(), rel=0.01)
    far = (expected - found.typical).abs().argmax()  # close figures get more digits
    assert found.labels[far] == label.format(expected[far], found.typical)


@pytest.mark.parametrize(
    ("column", "summary", "what", "has_it"),
    [
        ("amount", ["missing"], "missing", pd.isna),
        ("paid", ["mean"], "true", bool),
        ("kind", ["level", "2"], "equal to 2", lambda kind: kind == 2),
    ],
)
def test_a_share_is_the_sets_own_beside_the_mean(shop, column, summary, what, has_it):
    expected = shop[0][column].astype(object).map(has_it).groupby(shop[0]["key"]).mean()
    found = described(shop, f"orders.{column}", *summary)
    assert found.labels == [
        f"orders.{column}: {own:.0%} {what} (typically {expected.mean():.0%})" for own in expected
    ]


def test_every_word_that_a_label_can_name_has_its_true_share(shop):
    reference = Probe(shop[3]).reference
    texts = reference.sets.columns[reference.sets.names.index("orders.note")][1].levels
    words = set("|".join(texts).split("|")) - {""}
    has_word = shop[0]["note"].str.get_dummies(" ").groupby(shop[0]["key"]).mean().mean()
    stored = pd.Series(reference.typical["orders.note"])
    assert len(words) > 100 and words <= set(stored.index)
    np.testing.assert_allclose(stored, has_word[stored.index])


def test_features_sizes_and_levels_that_no_keys_share(shop):
    _, sets, X, model = shop
    (why,) = explain(model, X[:1], by="column")
    labels, days = why.contributions["label"].tolist(), (CUTOFF - sets["joined"]) / DAY
    assert labels[-5:] == [
        "orders.code: 0% missing (typically about 0%)",
        f"plan: {sets['plan'][0]} (typically b)",
        "mail: m0x",
        f"joined {days[0]:.0f} days ago (typically {days.median():.0f})",
        "number of orders 5 (typically 5)",
    ]


def test_repeated_sets_count_towards_what_is_typical():
    X = (
        [["tea"]] * 8
        + [["jam"]] * 8
        + [["tea", "jam", "egg"][: 2 + j % 2] + ["egg"] * j for j in range(7)]
    )
    model = regressor(n_estimators=1, max_epochs=1).fit(X, [len(one) for one in X])
    assert explain(model, X[:1], by="column")[0].contributions["typical"].iloc[-1] == 1


def test_a_share_is_never_rounded_to_none_or_to_all():
    shares = [0, 0.0004, 0.004, 0.5, 0.996, 1]
    assert [*map(_percent, shares)] == ["0%", "0.04%", "0.4%", "50%", "99.6%", "100%"]


def test_an_element_is_named_by_its_table_its_age_and_its_own_values(shop):
    rows, _, X, model = shop
    (why,) = explain(model, X[:1])
    for label, row in why.contributions.dropna(subset="row")[["label", "row"]].to_numpy():
        assert re.match(
            f"orders, (latest, )?{(CUTOFF - rows['at'][row]) / DAY:.0f} days? ago", label
        )
        for name, shown in re.findall(r"(paid|kind|code|note) = ([^,)]*)", label):
            assert shown == str(rows[name][row])

"""What both kinds of explanation share: the pool, its mixes, and the walks."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from sksets import group_sets
from sksets._data import Pick, Reference, as_set_array, mixed, pool_with, read_sets
from sksets._estimators import Probe
from sksets.inspection import _by_column, _by_element, _pool, element_importance, explain
from sksets.inspection._pool import OWN, Pool, predict_mixes
from sksets.inspection._walk import Gap, Step, Walk, choose_walks, take_walks
from tests.histories.tables import group, shop
from tests.inspection.test_explain import totals
from tests.small import regressor, sets_of_sizes

MARCH, JUNE = pd.Timestamp("2024-03-01"), pd.Timestamp("2024-06-01")


def deliveries(cutoff, ages, waits, items):
    """One set, whose orders each arrived after so many days."""
    at = cutoff - pd.to_timedelta(ages, "D")
    arrived = at + pd.to_timedelta(waits, "D")
    rows = pd.DataFrame({"key": 0, "at": at, "arrived": arrived, "item": items})
    return read_sets(group_sets(rows, "key", time="at", cutoff=cutoff))


@pytest.fixture
def pool():
    theirs = deliveries(MARCH, [40, 20], [1, 2], ["tea", "jam"])
    return Pool(pool_with(theirs, deliveries(JUNE, [30, 10], [3, 4], ["egg", "tea"])))


def rows_of(pool, mix):
    """The age, the wait and the item of each row."""
    rows = as_set_array(mixed(pool.sets, [mix]))[0]
    ages, waits = JUNE - rows["at"], rows["arrived"] - rows["at"]
    return list(zip(ages.dt.days, waits.dt.days, rows["item"], strict=True))


def test_rows_of_two_sets_keep_their_ages_and_come_in_the_order_of_time(pool):
    found = rows_of(pool, [Pick(np.array([3, 0, 2, 1])), Pick(np.array([0]))])
    assert found == [(40, 1, "tea"), (30, 3, "egg"), (20, 2, "jam"), (10, 4, "tea")]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["item"], [(40, 1, "egg"), (20, 2, "tea")]),
        (["arrived"], [(40, 3, "tea"), (20, 4, "jam")]),
        (["at"], [(30, 1, "tea"), (10, 2, "jam")]),
        (["item", "at", "arrived"], [(30, 3, "egg"), (10, 4, "tea")]),
    ],
)
def test_a_column_changes_alone_and_a_date_moves_with_its_row(pool, columns, expected):
    mix, (own, _) = pool.mix(0, [2]), pool.mix(OWN, [2])
    names = [field.name for field in pool.tables[0].columns]
    for name in columns:
        mix = pool.with_column(mix, 0, names.index(name), own)
    assert rows_of(pool, mix) == expected


def test_more_rows_make_more_events_over_the_same_span(pool):
    ages, _, items = zip(*rows_of(pool, pool.mix(0, [6])), strict=True)
    assert ages == (40, 36, 32, 28, 24, 20) and items == ("tea",) * 3 + ("jam",) * 3
    lone = pool.resized(0, pool.rows(0, 0)[1:], 3)
    assert [age for age, *_ in rows_of(pool, [lone, Pick(np.array([0]))])] == [40, 30, 20]


def test_mixes_are_predicted_in_batches_of_bounded_size(monkeypatch):
    monkeypatch.setattr(_pool, "BATCH_CELLS", 100)
    pool, batches = Pool(read_sets(sets_of_sizes([5]))), []
    mixes = (pool.mix(0, [size]) for size in range(20))
    found = predict_mixes(pool.sets, mixes, lambda sets: batches.append(sets) or sets.sizes)
    assert found.tolist() == list(range(20))
    assert max(batch.sizes.sum() for batch in batches) < 100 / 3 + 19


def test_walks_in_every_order_give_the_shapley_values():
    """Of the highest of 1, 2 and 6: all share the first unit, two the second, and one the rest."""
    pool = Pool(read_sets([np.array([[0.0], [1], [2], [6]])]))

    def highest(sets):
        return np.array([rows.max() for rows in as_set_array(sets)])

    def plan(walk):
        for count, part in enumerate(walk.order, 1):
            yield Step([Pick(walk.order[:count] + 1), Pick(np.array([0]))], np.array([part]))

    walks = [Walk(0, 1 / 6, np.array(order), 1) for order in permutations(range(3))]
    effects, _ = take_walks(Gap(None, np.zeros(1), 6.0, highest), pool, walks, plan, 3)
    np.testing.assert_allclose(effects, [1 / 3, 1 / 3 + 1 / 2, 1 / 3 + 1 / 2 + 4])


@pytest.mark.parametrize(("affordable", "count"), [(0, 4), (11, 10), (20, 16), (500, 32)])
@pytest.mark.parametrize("starts", [np.arange(16.0), np.eye(16)[15], -np.eye(16)[0], np.ones(16)])
def test_any_number_of_walks_starts_from_the_base(starts, affordable, count):
    weights = np.array([1, *[9] * 14, 1]) / 128
    gap = Gap(Reference(None, None, weights, None, {}), starts, 0.0, None)
    walks = choose_walks(gap, affordable, 5)
    assert len(walks) == count and min(walk.weight for walk in walks) >= 0
    assert sum(walk.weight for walk in walks) == pytest.approx(1)
    assert sum(walk.weight * starts[walk.start] for walk in walks) == pytest.approx(gap.base)
    assert walks[3].order.tolist() == walks[2].order[::-1].tolist()


@pytest.mark.parametrize("clock", ["naive", "zoned", "integers", "floats"])
def test_the_model_predicts_for_the_end_of_every_walk_as_for_the_set(clock, monkeypatch):
    X, _ = group(*shop(30, clock))
    model = regressor(early_stopping=False).fit(X, X.table("tickets").sizes)
    found = []

    def at_the_ends(gap, pool, walks, plan, n_parts):
        ends = [list(plan(walk))[-1].mix for walk in walks]
        found.append(predict_mixes(pool.sets, ends, gap.respond) - gap.prediction)
        return take_walks(gap, pool, walks[:1], plan, n_parts)

    for planner, by in ((_by_column, "column"), (_by_element, "element")):
        monkeypatch.setattr(planner, "take_walks", at_the_ends)
        explain(model, X[X.sizes.argsort()[[0, 30, -1]]], by=by)
    assert len(found) == 6 and np.ptp(Probe(model).respond(Probe(model).read(X))) > 0.5
    np.testing.assert_allclose(np.concatenate(found), 0, atol=1e-4)


@pytest.mark.filterwarnings("ignore::sksets.DataWarning")
@pytest.mark.parametrize("empty_in", ["fit", "predict", "both"])
def test_a_table_with_dates_may_have_no_rows(empty_in):
    tables, sets = shop(20)
    tables["tickets"]["closed"] = tables["tickets"]["opened"] + pd.Timedelta("1D")
    none = tables["tickets"][:0]
    full, empty = group(tables, sets)[0], group(tables | {"tickets": none}, sets)[0]
    model = regressor(max_epochs=1).fit(full if empty_in == "predict" else empty, full.sizes)
    X = (full if empty_in == "fit" else empty)[[full.table("tickets").sizes.argmax()]]
    for by in ("element", "column"):
        np.testing.assert_allclose(totals(explain(model, X, by=by)), model.predict(X), atol=1e-9)
    assert element_importance(model, X)[0].shape == (X.sizes[0],)

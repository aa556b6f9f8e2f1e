import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold

from sksets import SetArray, group_sets
from sksets._data import read_sets
from sksets._data.checks.histories import check_late_dates
from tests.data.contents import check_target_alignment, fit, predict
from tests.histories.tables import CLOCKS, LIBRARIES, TIME, group, length, shop, visible
from tests.refusals import refused_unless_allowed
from tests.strategies import seeded


@seeded(40)
@given(
    seed=st.integers(0, 1000),
    clock=st.sampled_from(list(CLOCKS)),
    library=st.sampled_from(list(LIBRARIES)),
    window=st.none() | st.integers(1, 30),
    cutoffs=st.lists(st.integers(0, 55), min_size=1, max_size=4, unique=True),
)
def test_every_set_equals_a_plain_filter(seed, clock, library, window, cutoffs):
    tables, sets = shop(5, clock, seed, cutoffs)
    window, convert = window and length(window, clock), LIBRARIES[library]
    X, y = group({k: convert(v) for k, v in tables.items()}, convert(sets), window=window)
    assert list(X.ids) == list(zip(sets["key"], sets["cutoff"], strict=True))
    assert (list(X.cutoffs), list(X.groups), list(y)) == tuple(
        list(sets[name]) for name in ("cutoff", "key", "target")
    )
    frame, expected = X.to_frame(), []
    for key, cutoff in X.ids:
        for name, table in tables.items():
            rows = visible(table, TIME[name], key, cutoff, window)
            expected += [(key, cutoff, name, row) for row in rows.index]
    assert (
        list(zip(frame["key"], frame["cutoff"], frame["table"], frame.index, strict=True))
        == expected
    )
    for name, table in tables.items():
        own = frame[frame["table"] == name]
        assert X.table(name).sizes.sum() == len(own)
        for column in table.columns[1:]:
            found, wanted = own[f"{name}.{column}"], table.loc[own.index, column]
            assert found.isna().tolist() == wanted.isna().tolist()
            assert found.dropna().tolist() == wanted.dropna().tolist()


def test_columns_are_named_after_their_tables():
    X, _ = group(*shop(), drop="tickets.topic")
    assert X.tables == ["orders", "tickets", "cards"]
    assert X.columns == ["orders.at", "orders.amount", "tickets.opened", "cards.limit", "plan"]
    assert X.table("orders").columns == ["orders.at", "orders.amount"]
    assert "orders: at, amount; tickets: opened" in repr(X)
    assert fit(X, categorical_features=["cards.limit"])[1].columns[3].kind == "category"
    with pytest.raises(ValueError, match="'orders.at', which is the time"):
        fit(X, categorical_features=["orders.at"])


def test_one_cutoff_without_sets_gives_the_keys_seen_before_it():
    orders = pd.DataFrame({"key": list("cabad"), "at": CLOCKS["naive"]([9, 1, 2, 3, 5])})
    X = group_sets(orders, "key", time="at", cutoff="2022-01-13", window="2D")
    assert (list(X.ids.get_level_values("key")), X.sizes.tolist()) == (["a", "b"], [1, 0])
    assert (X.tables, list(X.ids.names)) == (["elements"], ["key", "cutoff"])


def test_tables_without_cutoffs_join_by_key():
    tables = {
        "a": pd.DataFrame({"key": [2, 1, 2], "t": [3, 2, 1]}),
        "b": pd.DataFrame({"key": [5]}),
    }
    X = group_sets(tables, "key", time={"a": "t", "b": None})
    assert (list(X.ids), X.sizes.tolist(), X.cutoffs, X.groups) == (
        [2, 1, 5],
        [2, 1, 1],
        None,
        None,
    )
    assert X[0]["a.t"].tolist() == [1, 3]
    with pytest.raises(ValueError, match="of the table 'b' are not in `sets`"):
        group_sets(tables, "key", sets=pd.DataFrame({"key": [1, 2]}))


def test_several_keys_and_a_target_from_a_table_without_time():
    rows = pd.DataFrame({"shop": list("aab"), "till": [1, 2, 1], "t": [1, 2, 3]})
    tills = rows[["shop", "till"]].assign(broken=[0, 1, 0])
    X, y = group_sets(
        {"rows": rows, "tills": tills},
        ["shop", "till"],
        time={"rows": "t", "tills": None},
        cutoff=3,
        target="tills.broken",
    )
    assert (list(X.ids), list(X.groups)) == ([("a", 1, 3), ("a", 2, 3)], [("a", 1), ("a", 2)])
    assert y.tolist() == [0, 1]


@pytest.mark.parametrize("where", ["elements", "sets", "key", "argument"])
def test_groups_come_from_any_table_and_follow_slices(where):
    slides = pd.DataFrame({"slide": [1, 2, 3], "patient": list("aba")})
    patches = slides.loc[[0, 1, 1, 2]].assign(size=[0.5, 1, 2, 3])
    bare = patches.drop(columns="patient")
    X = {
        "elements": lambda: group_sets(patches, "slide", groups="patient"),
        "sets": lambda: group_sets(bare, "slide", sets=slides, groups="patient"),
        "key": lambda: group_sets(patches, ["patient", "slide"], groups="patient"),
        "argument": lambda: SetArray(group_sets(bare, "slide"), groups=list("aba")),
    }[where]()
    assert (X.columns, list(X[::-1][:2].groups)) == (["size"], ["a", "b"])
    assert sorted(len(test) for _, test in GroupKFold(2).split(X, groups=X.groups)) == [1, 2]


def changed(name, **columns):
    tables, sets = shop()
    if name == "sets":
        return tables, sets.assign(**columns)
    return tables | {name: tables[name].assign(**columns)}, sets


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (changed("orders", at=lambda t: t["at"].mask(t.index > 3)), {}, "'orders.at' of .*missing"),
        (changed("orders", at="soon"), {}, "'orders.at' of .*to_datetime"),
        (changed("sets", cutoff="01/02/2022"), {}, "'cutoff' of `sets` is ambiguous"),
        (changed("sets", cutoff=lambda t: t["cutoff"].mask(t.index == 2)), {}, "first in row 2"),
        (
            changed("sets", cutoff=lambda t: t.index),
            {},
            "'orders.at'.*'cutoff' of `sets` holds num",
        ),
        (changed("tickets", opened=1), {}, "'tickets.opened'.*holds numbers"),
        (changed("sets", cutoff=lambda t: t["cutoff"].dt.tz_localize("UTC")), {}, "tz_localize"),
        (changed("sets", cutoff=pd.Timestamp("2022")), {}, "repeated key and cutoff.*drop_dup"),
        (changed("sets", key=lambda t: t["key"] + 100), {}, "No key in .* of the table 'orders'"),
        (changed("sets", key=lambda t: "c" + t["key"].astype(str)), {}, "different types"),
        (shop(), {"time": "at"}, "'at' is not a column of the table 'tickets'.*dict"),
        (shop(), {"time": {"orders": "at"}}, "Name every table"),
        (shop(), {"time": None}, "needs `time`"),
        (shop(), {"cutoff": None, "window": "3D"}, "`window` counts back"),
        (shop(), {"cutoff": None}, "duplicate keys.*`cutoff`"),
        (shop(), {"cutoff": "cutof"}, "no column of `sets`"),
        (shop(), {"cutoff": "01/02/2022"}, "such as '2024-12-31'"),
        (shop(), {"target": "orders.amount"}, "future_targets"),
        (shop(), {"window": 30}, "with its unit"),
        (shop(), {"window": "30"}, "with its unit"),
        (shop(), {"window": "P3M"}, "give them in days"),
        (shop(), {"window": pd.offsets.MonthEnd()}, "give them in days"),
        (shop(), {"window": "1,000"}, "with its unit"),
        (shop(), {"window": "3M"}, "give them in days"),
        (shop(), {"window": "-3D"}, "positive"),
        (shop(clock="floats"), {"window": "3D"}, "Pass a number"),
        (shop(), {"groups": "topic"}, "group 'tickets.topic'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_name_the_table_the_column_and_the_fix(data, options, message):
    with pytest.raises(ValueError, match=message):
        group(*data, **options)


def deliveries(n_late, n_keys=300):
    """Each key has an order on day 1 and one on day 8. Some of the first arrive only on day 12."""
    orders = pd.DataFrame({"key": np.arange(n_keys).repeat(2), "at": [1, 8] * n_keys})
    is_late = (orders["at"] == 8) | (orders["key"] < n_late)
    at = CLOCKS["naive"]
    return orders.assign(at=at(orders["at"]), delivered=at(np.where(is_late, 12, 3)))


def on_day_five(orders, **options):
    return group_sets({"orders": orders}, "key", time="at", cutoff="2022-01-13", **options)


def test_dates_after_the_cutoff_are_refused_where_more_than_stray_sets_see_them():
    assert len(on_day_five(deliveries(6))) == 300
    assert len(on_day_five(deliveries(1, 1), sets=pd.DataFrame({"key": 0, "offer": range(9)}))) == 9
    rare = deliveries(6).assign(delivered=lambda t: t["delivered"].where(t["key"] < 50))
    for orders in (deliveries(7), rare):
        X = refused_unless_allowed(
            "late_dates",
            "'orders.delivered' of the table 'orders'.*`drop`",
            lambda allow, orders=orders: on_day_five(orders, allow=allow),
        )
    check_late_dates(read_sets(X), ["orders.at"])


@pytest.mark.parametrize("name", ["cutoff", "month"])
@pytest.mark.parametrize("dtype", ["datetime64[s]", str])
def test_a_cutoff_in_the_key_is_refused_unless_the_rows_were_cut(name, dtype):
    tables, sets = shop()
    sets = sets[["key", "cutoff"]].rename(columns={"cutoff": name})
    rows = tables["orders"].merge(sets)
    refused_unless_allowed(
        "unused_cutoff",
        f"cutoff='{name}'",
        lambda allow: group_sets(rows.astype({name: dtype}), ["key", name], allow=allow),
    )
    assert len(group_sets(rows[rows["at"] < rows[name]], ["key", name], sets=sets)) == len(sets)
    daily = tables["orders"].assign(day=lambda t: t["at"].dt.normalize())
    assert group_sets(daily, ["key", "day"]).sizes.sum() == len(daily)


def test_a_table_whose_keys_never_match_is_refused_unless_by_chance():
    tables, sets = shop(100)
    strangers = tables | {"tickets": tables["tickets"].assign(key=lambda t: t["key"] + 1000)}
    refused_unless_allowed(
        "unmatched_keys",
        "No key .* of the table 'tickets'",
        lambda allow: group(strangers, sets, allow=allow),
    )
    assert len(group(strangers | {"tickets": strangers["tickets"][:5]}, sets)[0]) == len(sets)
    newcomers = sets[:5].assign(key=np.arange(5) + 5000)
    assert not group(tables, newcomers)[0].sizes.any()


def test_rows_without_a_key_are_ignored_under_a_cutoff_unless_cells_were_merged():
    orders = deliveries(0, 30)
    keyless = orders.assign(key=np.nan)
    guests = pd.concat([orders, keyless, keyless.assign(at=keyless["at"].shift())])
    assert on_day_five(guests).sizes.tolist() == [1] * 30
    merged = pd.concat([orders[::2], keyless])
    refused_unless_allowed("missing_keys", "ffill", lambda allow: on_day_five(merged, allow=allow))


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("others", [[], ["cards"]])
def test_a_requests_table_may_have_no_columns(library, others):
    tables, sets = shop()
    given = {"orders": LIBRARIES[library](pd.DataFrame([]))} | {n: tables[n] for n in others}
    X, _ = group(given, sets, time={n: TIME[n] for n in given}, drop="orders.amount", window="9D")
    orders = read_sets(X).tables[0]
    assert (orders.n_rows, orders.fields, orders.time.kind) == (0, (), "datetime")
    assert X.columns == ["cards.limit"] * len(others) + ["plan"]


def test_a_target_by_key_in_another_order_is_refused():
    X = group_sets(pd.DataFrame({"key": list("ba"), "t": 1}), "key", time="t", cutoff=2)
    with pytest.raises(ValueError, match="another order"):
        check_target_alignment(X, pd.Series([0, 1], index=list("ab")))


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (lambda t, s: group(t, s, window="9D"), "window='9 days', but .* window=None"),
        (
            lambda t, s: group(t, s, time=TIME | {"tickets": None}, allow="late_dates"),
            "'tickets', `time` is None",
        ),
        (lambda t, s: group({"orders": t["orders"]}, s, time="at"), r"tables \['orders'\], but"),
        (lambda t, s: (group_sets(t, "key", time=TIME),), "without `cutoff`.*today"),
        (lambda t, s: group(*shop(clock="integers")), "'orders.at' .* holds numbers, but it held"),
        (lambda t, s: ([group(t, s)[0][0]],), r"X\[\[i\]\]"),
    ],
)
def test_later_sets_must_be_built_as_for_fit(later, message):
    with pytest.raises(ValueError, match=message):
        predict(later(*shop())[0], group(*shop())[0])


def test_cutoffs_only_at_predict_are_refused():
    orders = shop()[0]["orders"]
    with pytest.raises(ValueError, match="built with `cutoff`"):
        predict(
            group_sets(orders, "key", time="at", cutoff="2023"),
            group_sets(orders, "key", time="at"),
        )


def same_sets(found, expected):
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_dtype=False)
    assert (list(found.cutoffs), list(found.groups)) == (
        list(expected.cutoffs),
        list(expected.groups),
    )
    assert fit(found)[1] == fit(expected)[1]


@pytest.mark.parametrize("clock", ["zoned", "integers"])
@pytest.mark.parametrize(
    "view",
    [
        lambda X: X,
        lambda X: X[[7, 1, 7, 30], ["plan", "orders.amount"]],
        lambda X: X.table("tickets"),
    ],
    ids=["whole", "without times", "one table"],
)
def test_histories_survive_pickles_and_folders(view, clock, tmp_path):
    X = group(*shop(clock=clock), window=length(20, clock))[0]
    same_sets(pickle.loads(pickle.dumps(view(X))), view(X))
    for piece in (X[:9], X[9:]):
        piece.save(tmp_path / "whole", append=True)
    same_sets(pickle.loads(pickle.dumps(view(SetArray.load(tmp_path / "whole")))), view(X))
    view(X).save(tmp_path / "view")
    same_sets(SetArray.load(tmp_path / "view"), view(X))


def test_a_piece_with_another_window_is_refused(tmp_path):
    group(*shop())[0].save(tmp_path)
    with pytest.raises(ValueError, match="differ in their window"):
        group(*shop(), window="3D")[0].save(tmp_path, append=True)


def test_overlapping_sets_share_their_rows(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"key": rng.integers(50, size=100_000), "t": rng.random(100_000), "x": 1.0})
    sets = pd.DataFrame(
        {"key": np.arange(50).repeat(50), "cutoff": np.tile(np.linspace(0.5, 1, 50), 50)}
    )
    tracemalloc.start()
    X = group_sets(rows, "key", sets=sets, time="t", cutoff="cutoff")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    X.save(tmp_path)
    stored = len(pickle.dumps(X[::2])), sum(file.stat().st_size for file in tmp_path.iterdir())
    assert X.sizes.sum() > 30 * len(rows)
    assert max(peak, *stored) < 3 * rows.memory_usage().sum()


def test_an_array_would_lose_the_cutoffs_and_is_refused():
    with pytest.raises(ValueError, match="would lose"):
        np.asarray(group(*shop())[0])


def test_a_copy_of_the_target_is_no_feature_unless_it_is_cut():
    rows, sets = pd.DataFrame({"key": [1], "t": 1, "y": 0}), pd.DataFrame({"key": [1], "y": 0})
    tables = {"a": rows, "b": rows}
    assert group_sets(tables, "key", sets=sets, target="y")[0].columns == ["a.t", "b.t"]
    assert group_sets(tables, "key", target="a.y")[0].columns == ["a.t", "b.t"]
    X, _ = group_sets(tables, "key", sets=sets, target="y", time={"a": "t", "b": None}, cutoff=2)
    assert X.columns == ["a.t", "a.y", "b.t"]


@pytest.mark.parametrize(
    ("seen", "unseen", "dtype"), [(None, "x", object), (None, "x", "string"), (3, "n/a", object)]
)
def test_unseen_rows_do_not_decide_a_columns_type(seen, unseen, dtype):
    times = pd.array([2**60 + 1, 2**60 + 9, None], dtype="Int64")
    rows = pd.DataFrame(
        {"key": [1, 1, 2], "t": times, "c": pd.Series([seen, unseen, unseen], dtype=dtype)}
    )
    X = group_sets(rows, "key", sets=rows[["key"]][:1], time="t", cutoff=2**60 + 2)
    assert X.sizes.tolist() == [1] and fit(X)[1].columns[1].kind == "number"


def test_large_signed_and_unsigned_keys_stay_apart():
    keys = 2**60 + np.arange(3)
    tables = {
        "a": pd.DataFrame({"key": keys[:2].astype(np.uint64)}),
        "b": pd.DataFrame({"key": keys}),
    }
    X = group_sets(tables, "key")
    assert (X.ids.tolist(), X.sizes.tolist()) == (keys.tolist(), [2, 2, 1])


def test_cutoffs_may_be_in_the_index_and_lengths_may_be_offsets():
    tables, sets = shop()
    X, _ = group(tables, sets.set_index(["key", "cutoff"]), window=pd.offsets.Week(2))
    same_sets(X, group(tables, sets, window="14D")[0])

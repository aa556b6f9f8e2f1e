"""A key and a window for each table."""

import pickle
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

from sksets import DataWarning, SetArray, group_sets
from sksets._data import read_sets
from sksets._data.drift.samples import table_keys
from sksets._encoding.level_keys import level_keys
from sksets._estimators.seen_periods import check_periods, note_periods
from sksets._persistence import model_state
from sksets.model_selection import CutoffSplit
from sksets.preprocessing import ElementWise
from tests.data.contents import contents, fit, read_for_predict
from tests.histories.payments import linked, payments
from tests.histories.tables import LIBRARIES, OFFER_KEYS, OFFER_TIMES, group_offers, offers
from tests.refusals import refused_unless_allowed
from tests.small import regressor

FIXTURES = Path(__file__).parents[1] / "fixtures"
UNCUT = {"cutoff": None, "drop": "day"}


def rows_of(X, name):
    """The row labels that each set holds in one table."""
    view = X.table(name)
    return [own.tolist() for own in np.split(view.to_frame().index, view.sizes.cumsum()[:-1])]


def keys_of(X):
    features = read_sets(X).features
    codes = {key.name: (key, key.read(features.positions())) for key in features.keys}
    return {name: np.append(key.levels, None)[own].tolist() for name, (key, own) in codes.items()}


def described(X):
    store = read_sets(X)
    linked = store.linked and {name: keys.tolist() for name, keys in store.linked.items()}
    return contents(X), keys_of(X), list(X.ids), list(X.groups), store.window, linked


def stored_rows(X):
    return [table.n_rows for table in read_sets(X).tables]


@pytest.mark.parametrize("seed", range(24))
def test_each_table_of_each_set_holds_the_rows_of_a_plain_filter(seed):
    rng = np.random.default_rng(seed)

    def table(n, n_values, nullable):
        columns = {name: rng.integers(n_values, size=n).astype(float) for name in "abc"}
        for name in nullable:
            columns[name][rng.random(n) < rng.choice([0, 0.2, 1], p=[0.4, 0.5, 0.1])] = np.nan
        frame = pd.DataFrame(columns | {"at": rng.integers(8, size=n), "x": rng.normal(size=n)})
        return frame.assign(b=frame["b"].map("k{}".format, na_action="ignore"))

    names = ["t0", "t1", "t2", "t3"][: rng.integers(1, 5)]
    tables = {name: table(rng.choice([0, 5, 18]), 3, "abc") for name in names}
    order = rng.permutation(names).tolist()
    by = {name: rng.permutation(list("abc"))[: rng.integers(1, 3)].tolist() for name in order}
    own = by[order[0]]
    sets = table(12, 4, sorted(set("abc") - set(own))).rename(columns={"at": "seen"})
    time = {name: "at" if rng.random() < 0.7 else None for name in names}
    cutoff = "seen" if any(time.values()) and seed % 4 else None
    window = {n: rng.choice([None, 1, 3]) for n in names[1:] if cutoff and time[n]}

    X = group_sets(tables, by, sets=sets, time=time, cutoff=cutoff, window=window)

    assert X.tables == names
    assert list(X.groups) == list(sets.set_index(own).index)
    assert list(X.ids) == list(sets.set_index(own + ["seen"] * bool(cutoff)).index)
    for name, rows in tables.items():
        rows = rows.sort_values("at", kind="stable") if time[name] else rows
        expected = []
        for one in sets.to_dict("records"):
            is_held = np.all([rows[key].to_numpy() == one[key] for key in by[name]], axis=0)
            if cutoff and time[name]:
                ages = one["seen"] - rows["at"]
                is_held &= (ages > 0) & (ages <= (window.get(name) or np.inf))
            expected.append(rows.index[is_held].tolist())
        assert rows_of(X, name) == expected


def test_a_dict_with_one_key_gives_what_that_key_alone_does():
    tables, sets = offers()
    tables = {"bought": tables["bought"]}
    options = {"sets": sets, "time": "at", "cutoff": "day", "window": 20}
    X, plain = (group_sets(tables, by, **options) for by in ({"bought": "customer"}, "customer"))
    assert described(X)[:-1] == described(plain)[:-1]


def test_a_key_is_a_feature_only_of_other_tables_and_is_matched_with_them():
    tables, sets = offers()
    X = group_offers(tables, sets)
    assert X.columns == [
        *("bought.product", "bought.at", "bought.amount"),
        *("sold.customer", "sold.at", "sold.amount"),
        *("products.price", "discount"),
    ]
    assert keys_of(X) == {
        "customer": sets["customer"].astype(str).tolist(),
        "product": [None if pd.isna(product) else product for product in sets["product"]],
    }
    assert described(group_offers(tables, sets, groups="customer")) == described(X)
    assert list(keys_of(X[:, 1:])) == ["customer"]
    assert keys_of(X[::-1])["customer"] == keys_of(X)["customer"][::-1]
    # A key that is dropped still chooses the rows.
    unmatched = group_offers(tables, sets, drop="product")
    assert (list(keys_of(unmatched)), contents(unmatched)) == (["customer"], contents(X))


def test_each_column_of_a_list_key_is_matched():
    tables, sets = offers()
    by = OFFER_KEYS | {"bought": ["customer", "product"]}
    X = group_offers(tables, sets.dropna(), by=by)
    assert (list(keys_of(X)), X.ids.names) == (["customer"], ["customer", "product", "day"])


def test_another_key_can_give_the_groups():
    tables, sets = offers()
    X = group_offers(tables, sets.dropna(), groups="product")
    assert list(X.groups) == list(sets["product"].dropna()) and "bought.product" in X.columns


@pytest.mark.parametrize("library", ["polars", "pyarrow", "lazy", "duckdb"])
def test_every_library_gives_the_same_sets(library):
    convert = LIBRARIES | {
        "lazy": lambda table: LIBRARIES["polars"](table).lazy(),
        "duckdb": lambda table: pytest.importorskip("duckdb").from_arrow(convert["pyarrow"](table)),
    }
    tables, sets = offers()
    options = {"drop": ["product", "sold.amount"], "window": {"sold": 9}}
    others = {name: convert[library](table) for name, table in tables.items()}
    X = group_offers(others, convert[library](sets), **options)
    assert described(X) == described(group_offers(tables, sets, **options))


def test_another_key_is_found_in_any_spelling_and_in_the_index():
    rows = pd.DataFrame({"k": [1, 1, 2], "m": ["7", " 8", "8"], "x": [1.0, 2, 3]})
    sets = pd.DataFrame({"k": [1, 1, 2], "m": [8.0, np.nan, 7.0]})
    for own in (sets, sets.set_index("m"), sets.assign(m=["8 ", "", "7.0"])):
        X = group_sets({"a": rows, "b": rows}, {"a": "k", "b": "m"}, sets=own)
        assert rows_of(X, "b") == [[1, 2], [], [0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sets": None}, "`sets` is required"),
        ({"elements": offers()[0]["bought"]}, "`elements` must be a dict"),
        ({"by": {"bought": "customer"}}, r"tables \['bought'\], but `elements` has \['bought', "),
        ({"by": OFFER_KEYS | {"solt": "product"}}, "'solt'.* but `elements` has"),
        ({"by": OFFER_KEYS | {"sold": None}}, r"tables \['bought', 'products'\], but"),
        ({"by": OFFER_KEYS | {"sold": "amount"}}, "'amount' is not a column of `sets`.* 'sold'"),
        ({"by": OFFER_KEYS | {"sold": "discount"}}, "'discount' is not a column of the table 'so"),
        ({"by": {"sold": "product"} | OFFER_KEYS}, "'product' of `sets` is missing in row"),
        ({"window": {"solt": 3}}, r"names the table 'solt', but .* \['bought', 'sold'\]"),
        ({"window": {"products": 3}}, "names the table 'products', but the tables with a time"),
        ({"window": {"sold": 3}, "cutoff": None}, "`window` counts back from a cutoff"),
        ({"window": {"sold": "3D"}}, "times are numbers"),
        ({"sets": offers()[1].iloc[[0, 1, 0]]}, "equal in every other key and feature"),
        ({"sets": offers()[1].iloc[[0, 1, 0]]} | UNCUT, r"repeated key in \['customer'\]"),
        ({"sets": offers()[1].assign(product=1.5)}, "'product' has different types"),
    ],
)
def test_bad_arguments_get_a_clear_error(options, message):
    tables, sets = offers()
    given = {"elements": tables, "by": OFFER_KEYS, "sets": sets, "time": OFFER_TIMES}
    with pytest.raises(ValueError, match=message):
        group_sets(**given | {"cutoff": "day"} | options)


def look_up(products, allow=(), key="product"):
    rows = pd.DataFrame({"shop": 1, "product": [f"p{j}" for j in range(100)], "price": 1.0})
    sets = pd.DataFrame({"shop": 1, "product": products})
    return group_sets({"a": rows, "b": rows}, {"a": "shop", "b": key}, sets=sets, allow=allow)


@pytest.mark.parametrize("key", ["product", ["shop", "product"]])
def test_keys_that_meet_no_row_are_refused_only_if_they_cannot_be_new(key):
    for new in ([f"p{j}" for j in range(100, 130)], ["P-1", "P-2"], [None]):
        assert not look_up(new, key=key).table("b").sizes.any()
    wrong, many = [f"P-{j}" for j in range(30)], [f"p{j}" for j in range(100, 200)]
    message = "No key in 'product' of the table 'b'"
    refused_unless_allowed("unmatched_keys", message, partial(look_up, wrong, key=key))
    with pytest.warns(DataWarning, match=f"{message}.*all new"):
        assert not look_up(many, key=key).table("b").sizes.any()
    look_up(many, "unmatched_keys", key)


def test_pairs_may_all_be_new():
    rows = pd.DataFrame({"k": range(40), "m": range(40), "x": 1.0})
    sets = pd.DataFrame({"k": range(40), "m": range(39, -1, -1)})
    X = group_sets({"a": rows, "b": rows}, {"a": "k", "b": ["k", "m"]}, sets=sets)
    assert not X.table("b").sizes.any()


def test_a_target_that_is_another_key_is_refused():
    tables, sets = offers()
    _, y = refused_unless_allowed(
        "target_leak",
        "'product' is the key of the table 'sold'",
        lambda allow: group_offers(tables, sets.dropna(), target="product", allow=allow),
    )
    assert list(y) == list(sets["product"].dropna())


def dated_offers():
    tables, sets = offers()
    start = pd.Timestamp("2024-01-01")
    sales = tables["sold"].assign(at=start + pd.to_timedelta(tables["sold"]["at"], "D"))
    sets["day"] = start + pd.to_timedelta(sets["day"], "D")
    return tables | {"bought": sales, "sold": sales}, sets


@pytest.mark.parametrize(
    ("make", "name", "options"),
    [
        (dated_offers, "day", {}),
        (dated_offers, "day", {"time": None}),
        (offers, "at", {}),
        (offers, "at", {"drop": "at"}),
    ],
)
def test_a_forgotten_cutoff_is_refused(make, name, options):
    tables, sets = make()
    sets = sets.rename(columns={"day": name})
    refused_unless_allowed(
        "unused_cutoff",
        f"cutoff='{name}'",
        lambda allow: group_offers(tables, sets, cutoff=None, allow=allow, **options),
    )


def test_a_date_that_a_key_decides_is_no_cutoff():
    tables, sets = dated_offers()
    sets = sets.dropna().drop_duplicates(["customer", "product"])
    for key in ("customer", "product"):
        own = sets.assign(day=sets.groupby(key)["day"].transform("last"))
        assert "day" in group_offers(tables, own, cutoff=None).columns


@pytest.mark.parametrize("options", [{"window": {"sold": 9}}, UNCUT, UNCUT | {"time": None}])
def test_sets_come_back_whole_and_still_share_their_rows(options, tmp_path):
    X = group_offers(*offers(), **options)
    X.save(tmp_path / "whole")
    for piece in (X[:1], X[1:7], X[7:]):
        piece.save(tmp_path / "pieces", append=True)
    whole, pieces = SetArray.load(tmp_path / "whole"), SetArray.load(tmp_path / "pieces")
    same = ElementWise(FunctionTransformer(), table="products").fit_transform(X)[:, X.columns]
    for copy in (pickle.loads(pickle.dumps(X)), whole, same):
        assert (described(copy), stored_rows(copy)) == (described(X), stored_rows(X))
    assert described(pieces) == described(X)
    assert described(pickle.loads(pickle.dumps(pieces[3:, 1:]))) == described(X[3:, 1:])
    with pytest.raises(ValueError, match="already has 6 of the appended keys"):
        X[1:7].save(tmp_path / "pieces", append=True)


def test_a_key_stays_one_key_over_the_pieces_of_a_folder(tmp_path):
    tables, sets, _ = payments()
    linked(tables, sets[:200]).save(tmp_path)
    linked(tables, sets[200:].astype({"shop": float, "town": str})).save(tmp_path, append=True)
    whole, pieces = linked(tables, sets), SetArray.load(tmp_path)
    np.testing.assert_equal(table_keys(read_sets(pieces)), table_keys(read_sets(whole)))
    assert fit(pieces)[1].summaries["shops"].n_groups == sets["shop"].nunique()


def test_a_piece_that_overlaps_the_folder_is_refused_but_not_another_candidate(tmp_path):
    tables, sets = offers()
    sets = sets[:1].merge(pd.Series([None, "new", "newer", "tea"], name="offer"), how="cross")
    sets = sets.drop(columns="product").rename(columns={"offer": "product"})
    for piece in (sets[:2], sets[2:3]):  # none has rows, so only their keys tell them apart
        group_offers(tables, piece, drop="product").save(tmp_path, append=True)
    with pytest.raises(ValueError, match="already has 1 of the appended keys"):
        group_offers(tables, sets[2:], drop="product").save(tmp_path, append=True)


def test_the_hash_of_a_key_depends_only_on_its_value():
    def hashes(key=("m", "n"), **columns):
        sets = pd.DataFrame({"m": [7, 8, 7], "n": [8, 7, 7]} | columns).assign(k=range(3))
        X = group_sets({"a": sets, "b": sets}, {"a": "k", "b": list(key)}, sets=sets)
        return read_sets(X).linked["b"].tolist()

    first, *others = hashes()
    assert len({first, *others, 0}) == 4
    assert hashes(("n", "m")) == hashes(m=["7 ", "8.0", "7"]) == [first, *others]
    assert hashes(m=[np.nan, 8.0, 7.0]) == [0, *others]
    days = pd.date_range("2024", periods=3, tz="UTC")
    assert hashes(m=days) == hashes(m=days.tz_convert("Asia/Tokyo").as_unit("s"))


def test_a_model_keeps_no_hash_of_a_key():
    tables, sets, risk = payments(100)
    X = linked(tables, sets)
    model = regressor(max_epochs=0).fit(X, risk)._model
    assert model.reference.sets.tables[1].sizes.any()
    stored, given = pickle.dumps(model_state(model)), pickle.dumps(X)
    for key in np.unique(list(read_sets(X).linked.values())):
        assert key.tobytes() in given and key.tobytes() not in stored


def test_a_piece_must_have_the_folders_windows_and_its_keys_whole(tmp_path):
    tables, sets = offers()
    group_offers(tables, sets).save(tmp_path)
    with pytest.raises(ValueError, match=r"window: only the sets have \[\('sold', 9.0\)\]"):
        group_offers(tables, sets, window={"sold": 9}).save(tmp_path, append=True)
    tables["bought"] = tables["bought"][::2]
    with pytest.raises(ValueError, match="Put all the rows of a key in one piece"):
        group_offers(tables, sets.assign(discount=-sets["discount"])).save(tmp_path, append=True)


@pytest.mark.parametrize("cutoff", [None, 50_000])
def test_no_step_copies_a_busy_key_for_each_set(cutoff, tmp_path):
    n = 50_000  # so that the sets' sizes add up to 2.5 billion
    rows = pd.DataFrame({"card": range(n), "shop": 0, "at": range(n), "kind": "a", "gap": np.nan})
    X = group_sets(
        {"card": rows, "shop": rows},
        {"card": "card", "shop": "shop"},
        sets=rows[["card", "shop"]],
        time="at" if cutoff else None,
        cutoff=cutoff,
    )
    X[::2].save(tmp_path, append=True)
    X[1::2].save(tmp_path, append=True)
    step = ElementWise(FunctionTransformer(), table="shop").fit(X)
    for copy in (pickle.loads(pickle.dumps(X[::-1])), SetArray.load(tmp_path), step.transform(X)):
        assert copy.sizes.sum() == n * (n + 1) and max(stored_rows(copy)) <= 2 * n
    assert "50,000 sets of 50,001 elements" in repr(X)


def test_a_transformer_that_renames_a_matched_column_is_told_of():
    X = group_offers(*offers())
    columns = make_column_transformer(("passthrough", ["bought.product"]))
    columns.set_output(transform="pandas")
    with pytest.warns(DataWarning, match="renamed the column 'product'"):
        ElementWise(columns, table="bought").fit_transform(X)
    columns.set_params(verbose_feature_names_out=False)
    assert "product" in keys_of(ElementWise(columns, table="bought").fit_transform(X))


def test_the_target_cannot_encode_rows_that_several_keys_share():
    X = group_offers(*offers())
    y = np.linspace(0, 1, len(X))
    ElementWise(TargetEncoder(), table="bought").fit(X, y)
    refused_unless_allowed(
        "target_leak",
        "share the rows of the table 'products'",
        lambda allow: ElementWise(TargetEncoder(), table="products", allow=allow).fit(X, y),
    )


def test_later_sets_need_the_keys_and_windows_of_fit():
    tables, sets = offers()
    schema = fit(group_offers(tables, sets, window={"sold": 9}))[1]
    assert schema.keys == ["customer", "product"]
    # The keys come in the order of `by`, and leave in that of fit.
    by = {"sold": "product"} | OFFER_KEYS
    later = group_offers(tables, sets.dropna(), by=by, window={"sold": 9, "bought": None})
    assert list(keys_of(read_for_predict(later, schema))) == ["customer", "product"]
    with pytest.raises(ValueError, match="no key 'product' to match with the column 'bought.prod"):
        read_for_predict(group_offers(tables, sets, window={"sold": 9}, drop="product"), schema)
    with pytest.raises(ValueError, match=r"window=9.0, but .* window=\{'sold': 9.0\}"):
        read_for_predict(group_offers(tables, sets, window=9), schema)


@pytest.mark.parametrize(
    ("in_rows", "in_sets"),
    [
        (int, int),
        (int, str),
        (str, float),
        ("{:04}".format, int),
        (int, "{:04}".format),
        ("Item {}".format, "ITEM {} ".format),
    ],
)
def test_a_key_still_equals_its_column_once_that_is_parsed_and_folded(in_rows, in_sets):
    def offers_of(in_rows, in_sets):
        # Each row has another product, so the column looks like a row number.
        rows = pd.DataFrame({"user": np.arange(60) // 2, "item_id": map(in_rows, range(60))})
        sets = rows.assign(item_id=[*map(in_sets, range(60))])
        items = sets[["item_id"]].assign(price=np.arange(60) / 7)
        return group_sets(
            {"seen": rows, "item": items}, {"seen": "user", "item": "item_id"}, sets=sets
        )

    fitted, schema = fit(offers_of(in_rows, in_sets))
    for X in (fitted, read_for_predict(offers_of(in_sets, in_rows), schema)):
        store = read_sets(X)
        of_rows = level_keys(store.tables[0].fields[0], slice(None))
        assert len(set(of_rows)) == 60
        assert list(level_keys(store.features.keys[0], slice(None))) == list(of_rows)


def test_a_request_may_have_a_table_with_no_columns():
    tables, sets = offers()
    schema = fit(group_offers(tables, sets))[1]
    request = group_offers(tables | {"bought": pd.DataFrame([])}, sets[:1])
    assert list(keys_of(read_for_predict(request, schema))) == ["customer", "product"]


def test_splits_and_seen_periods_go_by_the_first_key():
    X = group_offers(*offers())
    ((early, late),) = CutoffSplit(1, gap=0).split(X)
    assert X.cutoffs[early].max() < X.cutoffs[late].min()
    early, late = read_sets(X[early]), read_sets(X[late])
    check_periods(note_periods(early), late, "X", is_test=True)
    with pytest.raises(ValueError, match="saw at a later cutoff"):
        check_periods(note_periods(late), early, "X", is_test=True)


def test_stored_sets_with_keys_by_table_still_open(tmp_path):
    X, folder = group_offers(*offers(), window={"sold": 9}), FIXTURES / "linked_sets_v4"
    assert described(SetArray.load(folder / "sets", verify=True)) == described(X)
    assert described(pickle.loads((folder / "sets.pickle").read_bytes())) == described(X)
    copy = shutil.copytree(folder / "sets", tmp_path / "copy")
    X.save(copy, append=True, allow="repeated_keys")
    assert contents(SetArray.load(copy)) == contents(X) * 2


def test_an_older_folder_has_its_window_in_each_table_with_a_time(tmp_path):
    copy = shutil.copytree(FIXTURES / "histories_v5" / "sets", tmp_path / "copy")
    X = SetArray.load(FIXTURES / "histories_v5" / "sets")
    timed = [table.name for table in read_sets(X).tables if table.time]
    assert read_sets(X).window == dict.fromkeys(timed, 365 * 86_400)
    X[:3].save(copy, append=True, allow="repeated_keys")
    assert contents(SetArray.load(copy)[-4:]) == contents(X[[-1, 0, 1, 2]])

import json
import pickle
import shutil
import tracemalloc
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sksets import DataError, DataWarning, SetArray, group_sets
from sksets._data.formats import folder, folder_writing
from tests.data.contents import (
    contents,
    elements,
    every_type,
    fingerprints,
    fit,
    permute_column,
    read_for_predict,
)
from tests.refusals import refused_unless_allowed

FIXTURES = Path(__file__).parents[1] / "fixtures"
REPEATS = "repeated_keys"  # many tests append the sets that the folder has


@pytest.fixture(scope="module")
def X():
    return every_type().group()[0]


def files_of(path):
    return [file for file in path.iterdir() if file.suffix != ".lock"]


def test_a_saved_view_loads_unchanged(X, tmp_path):
    view = X[[5, 1, 0, 5]]
    view.save(tmp_path)
    loaded = SetArray.load(tmp_path)
    assert loaded._store.folder
    assert contents(loaded) == contents(view)
    assert fit(loaded)[1] == fit(view)[1]
    pd.testing.assert_frame_equal(loaded.to_frame(), view.to_frame())


def test_pieces_add_up_to_the_whole(tmp_path):
    pieces = [every_type(seed).group()[0] for seed in range(3)]
    pieces = [pieces[0][[1]], pieces[1], pieces[0][[]], pieces[2][::-1]]
    for piece in pieces:
        piece.save(tmp_path, append=True, allow=REPEATS)
    loaded = SetArray.load(tmp_path)
    assert contents(loaded) == [found for piece in pieces for found in contents(piece)]
    assert list(loaded.ids) == [key for piece in pieces for key in piece.ids]


def test_a_later_piece_may_widen_or_decide_a_column(tmp_path):
    for columns in ({"n": [1], "c": [None]}, {"c": ["a"], "n": [0.5]}, {"n": [None], "c": ["b"]}):
        SetArray([pd.DataFrame(columns)]).save(tmp_path, append=True)
    assert elements(SetArray.load(tmp_path)) == [[[1, None]], [[0.5, "a"]], [[None, "b"]]]
    assert len({file.stem for file in files_of(tmp_path)}) == 2


def test_a_piece_may_have_its_tables_in_another_order(tmp_path):
    a, b = pd.DataFrame({"k": [1, 1], "v": [1, 2]}), pd.DataFrame({"k": [1], "v": [3]})
    wider = a.assign(v=[1.5, 2.5])
    for tables in ({"a": a, "b": b}, {"b": b, "a": a}, {"b": b, "a": wider}):
        group_sets(tables, "k").save(tmp_path, append=True, allow=REPEATS)
    expected = [[[1], [2], [3]], [[1], [2], [3]], [[1.5], [2.5], [3]]]
    assert elements(SetArray.load(tmp_path, verify=True)) == expected


@pytest.mark.parametrize("columns", [{"m": [1]}, {"n": ["a"]}])
def test_a_piece_with_other_columns_is_refused(tmp_path, columns):
    SetArray([pd.DataFrame({"n": [1]})]).save(tmp_path)
    with pytest.raises(ValueError, match="'n'"):
        SetArray([pd.DataFrame(columns)]).save(tmp_path, append=True)
    assert elements(SetArray.load(tmp_path)) == [[[1]]]


@pytest.mark.parametrize("append", [False, True])
def test_an_interrupted_save_leaves_the_earlier_sets(X, tmp_path, monkeypatch, append):
    def fail(index):
        raise OSError("disk full")

    X.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(folder_writing, "index_to_json", fail)
        with pytest.raises(OSError, match="disk full"):
            X[::-1].save(tmp_path, append=append, allow=REPEATS)
    assert contents(SetArray.load(tmp_path)) == contents(X)
    X[:1].save(tmp_path, append=True, allow=REPEATS)
    assert contents(SetArray.load(tmp_path)) == contents(X) + contents(X[:1])


def test_saving_replaces_only_its_own_files(X, tmp_path):
    (tmp_path / "notes.sizes").write_text("mine")
    X.save(tmp_path)
    count = len(list(tmp_path.iterdir()))
    SetArray.load(tmp_path)[:2].save(tmp_path)
    assert contents(SetArray.load(tmp_path)) == contents(X[:2])
    X.save(tmp_path)  # nothing is mapped any more
    assert len(list(tmp_path.iterdir())) == count
    assert (tmp_path / "notes.sizes").read_text() == "mine"

    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "sksets.json").write_text("mine")
    with pytest.raises(ValueError, match="not written by SetArray.save"):
        X.save(tmp_path / "other")


def test_any_truncated_or_missing_file_is_refused(X, tmp_path):
    X.save(tmp_path)
    for file in files_of(tmp_path):
        whole = file.read_bytes()
        file.write_bytes(whole[:-2])
        with pytest.raises(ValueError, match="damaged"):
            SetArray.load(tmp_path)
        file.unlink()
        with pytest.raises(OSError, match=file.name):
            SetArray.load(tmp_path)
        file.write_bytes(whole)


def test_altered_files_are_refused(tmp_path):
    SetArray([["a"], ["b", "a"]]).save(tmp_path)
    for file in files_of(tmp_path):
        whole = file.read_bytes()
        file.write_bytes(whole.replace(b"1", b"2").replace(b"a", b"c").replace(b"\1", b"\2"))
        with pytest.raises(ValueError, match="damaged"):
            fit(SetArray.load(tmp_path, verify=False))
        file.write_bytes(whole)


def test_loading_finds_one_changed_bit_in_any_file(X, tmp_path):
    X.save(tmp_path)
    X[:2].save(tmp_path, append=True, allow=REPEATS)
    assert len(SetArray.load(tmp_path)) == len(X) + 2
    for file in files_of(tmp_path):
        whole = file.read_bytes()
        for place in (0, len(whole) - 2):
            file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            with pytest.raises(ValueError, match="damaged"):
                SetArray.load(tmp_path)
        file.write_bytes(whole)


def test_only_loading_verifies_and_not_a_worker_or_an_append(X, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(folder, "_verify_mapped_files", lambda *arguments: calls.append(arguments))
    X[:3].save(tmp_path)
    X[3:].save(tmp_path, append=True)
    SetArray.load(tmp_path, verify=False)
    assert not calls
    assert len(pickle.loads(pickle.dumps(SetArray.load(tmp_path)[1:]))) == len(X) - 1
    assert len(calls) == 1


ROWS = pd.DataFrame({"k": np.arange(12) // 4, "t": np.arange(12) % 4, "v": np.arange(12.0) ** 2})


def appender(first, second, path):
    def append(allow):
        first.save(path)
        second.save(path, append=True, allow=allow)
        return SetArray.load(path)

    return append


@pytest.mark.parametrize(
    "keys", [ROWS["k"], ROWS["k"].map("c{}".format), ROWS["k"].map(lambda k: uuid.UUID(int=k))]
)
@pytest.mark.parametrize("options", [{}, {"time": "t", "cutoff": 5}])
def test_an_append_that_splits_a_set_is_refused(tmp_path, keys, options):
    rows = ROWS.assign(k=keys)
    first, second = (group_sets(part, "k", **options) for part in (rows[:6], rows[6:]))
    append = appender(first, second, tmp_path)
    assert len(refused_unless_allowed("repeated_keys", "already has 1 of", append)) == 4


def test_a_key_may_come_again_at_another_cutoff_or_with_another_candidate(tmp_path):
    def piece(cutoff, v, rows=ROWS):
        sets = pd.DataFrame({"k": [0, 1], "v": v})
        return group_sets({"rows": rows}, "k", sets=sets, time="t", cutoff=cutoff)

    for cutoff, v in ((3, 1.0), (3, 4.0), (4, 1.0)):
        piece(cutoff, v).save(tmp_path, append=True)
    for clash in (piece(3, 4.0), piece(3, 9.0, ROWS[1:])):
        with pytest.raises(DataError, match="already has"):
            clash.save(tmp_path, append=True)
    assert len(SetArray.load(tmp_path)) == 6


def test_row_labels_may_start_again_in_each_piece(tmp_path):
    piece = SetArray(pd.Series([[1.0], [2.0]], index=[5, 3]))
    assert appender(piece, piece, tmp_path)(()).ids.tolist() == [5, 3, 5, 3]


def test_an_append_with_another_key_is_refused(tmp_path):
    first, dated = group_sets(ROWS, "k"), ROWS.assign(k=pd.to_datetime(ROWS["k"], unit="D"))
    append = appender(first, group_sets(ROWS.assign(j=ROWS["k"] + 5), "j", drop="k"), tmp_path)
    assert len(refused_unless_allowed("unmatched_keys", r"have the key \['j'\]", append)) == 6
    append = appender(first, group_sets(dated, "k"), tmp_path)
    assert len(refused_unless_allowed("unmatched_keys", "different types", append)) == 6


def test_like_pieces_are_decoded_together(tmp_path, monkeypatch):
    for key in range(3):
        group_sets(ROWS[ROWS["k"] == key], "k").save(tmp_path, append=True)
    calls, decode = [], folder.decode_index
    monkeypatch.setattr(folder, "decode_index", lambda levels: calls.append(1) or decode(levels))
    assert SetArray.load(tmp_path).ids.tolist() == [0, 1, 2] and len(calls) == 1


def test_a_save_replaces_a_damaged_folder(X, tmp_path):
    X.save(tmp_path)
    count = len(files_of(tmp_path))
    for pattern in ("sksets.json", "*.sizes", "*.block0", "*.labels"):
        next(tmp_path.glob(pattern)).write_bytes(b"?")
        with pytest.raises(ValueError, match="damaged"):
            X.save(tmp_path, append=True)
        X.save(tmp_path)
        assert contents(SetArray.load(tmp_path, verify=True)) == contents(X)
        assert len(files_of(tmp_path)) == count


def test_a_mapped_file_is_deleted_only_once_it_is_free(X, tmp_path):
    X.save(tmp_path)
    view, blocks = SetArray.load(tmp_path)[1:], set(tmp_path.glob("*.block*"))
    X[:2].save(tmp_path)
    assert blocks < set(files_of(tmp_path)) and contents(view) == contents(X[1:])
    del view
    X[:2].save(tmp_path, append=True, allow=REPEATS)
    assert not blocks & set(files_of(tmp_path))


def test_a_newer_format_is_refused(X, tmp_path):
    X.save(tmp_path)
    manifest = tmp_path / "sksets.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="Upgrade sksets"):
        SetArray.load(tmp_path)


def test_a_folder_is_never_read_into_memory_whole(tmp_path):
    values = np.random.default_rng(0).integers(9, size=(50, 4000, 32)).astype(np.float32)
    SetArray(values).save(tmp_path / "a")
    tracemalloc.start()
    view = SetArray.load(tmp_path / "a")[::-1]
    sets, schema = fit(view, categorical_features=[3])
    data = pickle.dumps(sets)
    found = fingerprints(pickle.loads(data))
    expected = fingerprints(read_for_predict(view, schema, owner="Model"))
    permute_column(sets, 3, np.random.default_rng(0))
    view.save(tmp_path / "b")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3
    assert len(data) < 10_000
    np.testing.assert_array_equal(found, expected)


def test_a_pickle_by_path_survives_appending_but_not_replacing(X, tmp_path):
    X.save(tmp_path)
    data = pickle.dumps(SetArray.load(tmp_path)[:, ::2])
    X.save(tmp_path, append=True, allow=REPEATS)
    assert contents(pickle.loads(data)) == contents(X[:, ::2])
    X.save(tmp_path)
    with pytest.raises(ValueError, match="were replaced"):
        pickle.loads(data)


def version_1_sets():
    """The sets in the fixtures. The folder was written as X[:2], then X[2:] appended."""
    orders = {
        "customer": ["bo", "al", "bo", "di"],
        "amount": np.float32([1.5, np.nan, 3.0, 4.25]),
        "count": [1, 2, 3, 4],
        "item": ["tea", "egg", None, "rice"],
        "at": pd.date_range("2024-03-30", periods=4, tz="Europe/Paris"),
        "wait": pd.to_timedelta([1, 2, None, 4], unit="h"),
    }
    customers = {"customer": ["al", "bo", "cy", "di"], "member": [True, False, True, True]}
    return group_sets(pd.DataFrame(orders), "customer", sets=pd.DataFrame(customers))


def test_a_version_1_folder_still_opens_and_grows(tmp_path):
    expected = version_1_sets()
    loaded = SetArray.load(FIXTURES / "set_folder_v1")
    assert contents(loaded) == contents(expected)
    pd.testing.assert_frame_equal(loaded.to_frame(), expected.to_frame())
    copy = shutil.copytree(FIXTURES / "set_folder_v1", tmp_path / "copy")
    expected.save(copy, append=True, allow=REPEATS)
    with pytest.warns(DataWarning, match="without checksums"):
        assert contents(SetArray.load(copy, verify=True)) == contents(expected) * 2

"""The public container of sets."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sksets._data.checks.refusals import Allow, allowing
from sksets._data.checks.targets import check_target_alignment
from sksets._data.checks.values import check_values
from sksets._data.formats.folder import Verify, load_folder
from sksets._data.formats.folder_writing import save_folder
from sksets._data.formats.pickling import from_state, to_state
from sksets._data.readers.frames import check_distinct
from sksets._data.readers.inputs import Reading, read_input, read_padded
from sksets._data.readers.per_set import read_groups
from sksets._data.report import html_table, preview_columns
from sksets._data.store.export import OUR_INSPECTION, keyed_frame, long_frame, object_matrix
from sksets._data.store.store import ELEMENTS, FEATURES, Store
from sksets._migrations import upgrade_set_array
from sksets._public_names import PickledByPublicName


class SetArray(PickledByPublicName, module="sksets"):
    """Sets of different sizes, which scikit-learn splits and indexes like a 2-D array.

    ``X[rows]`` and ``X[:, columns]`` are views that copy no elements. ``X[i]`` is one set: an
    array if the columns are unnamed numbers, and otherwise a data frame.

    Parameters
    ----------
    sets : list, array, Series, data frame or GroupBy
        Any input that the estimators accept, such as a list of ``(size, n_columns)`` arrays or
        of data frames. A numeric 2-D or 3-D array is used without a copy.
    groups : array-like of shape (n_sets,), default=None
        A label per set. Sets with one label, such as a patient's slides, are never split between
        training and validation inside ``fit``.
    allow : str or list of str, default=()
        The checks that are not to raise a :class:`DataError`.

    See Also
    --------
    group_sets : Build a SetArray from a long table.

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetArray
    >>> X = SetArray([np.zeros((3, 2)), np.ones((1, 2)), np.empty((0, 2))])
    >>> X.shape, X.sizes.tolist()
    ((3, 2), [3, 1, 0])
    >>> X[1]
    array([[1., 1.]])
    >>> X[[2, 0], :1]
    SetArray(2 sets of 0 to 3 elements; columns: x0)
    """

    ndim = 2

    def __init__(self, sets: Any, *, groups: Any = None, allow: Allow = ()) -> None:
        with allowing(allow):
            store = read_sets(sets, "warn")
            if groups is not None:
                check_target_alignment(store, groups, "groups")
                store = replace(store, groups=read_groups(groups, len(store)))
        self._store: Store = store

    @classmethod
    def from_padded(cls, values: Any, lengths: Any = None, mask: Any = None) -> "SetArray":
        """Build sets from a padded array. The padding may hold anything.

        Parameters
        ----------
        values : array or tensor of shape (n_sets, max_size, n_columns) or (n_sets, max_size)
            The elements and the padding.
        lengths : array-like of shape (n_sets,), default=None
            The size of each set, whose elements come before its padding.
        mask : array-like of shape (n_sets, max_size), default=None
            True on real elements. With neither this nor ``lengths``, nothing is padding.

        Returns
        -------
        SetArray
            The sets, without the padding.

        Examples
        --------
        >>> import numpy as np
        >>> from sksets import SetArray
        >>> SetArray.from_padded(np.zeros((2, 5, 3)), lengths=[5, 2]).sizes.tolist()
        [5, 2]
        """
        return as_set_array(read_padded(values, lengths, mask), cls)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], verify: Verify = "auto") -> "SetArray":
        """Open a folder written by :meth:`save`, without holding the elements in memory.

        The result and its views are pickled by path, so parallel workers map the same files.
        They do not verify them again.

        Parameters
        ----------
        folder : str or path
            The folder to open.
        verify : "auto" or bool, default="auto"
            Unless it is False, all the elements are read once, and checked against their checksums.
            A folder of format 1 or 2 has none, and with True a warning says so.

        Returns
        -------
        SetArray
            The sets, memory-mapped and read-only.
        """
        return as_set_array(load_folder(folder, verify), cls)

    def save(
        self, folder: str | os.PathLike[str], *, append: bool = False, allow: Allow = ()
    ) -> None:
        """Write the sets to a folder that :meth:`load` memory-maps.

        Sets saved there earlier, even damaged ones, are replaced once the new ones are complete.
        Other files in the folder are left alone. Several processes may save at once: each waits
        for its turn.

        Parameters
        ----------
        folder : str or path
            The folder, which is created if needed.
        append : bool, default=False
            Add these sets after those already in the folder. Use it to write more sets than fit
            in memory, one piece at a time. A piece holds whole sets, by the folder's key.
        allow : str or list of str, default=()
            The checks that are not to raise a :class:`DataError`.

        Examples
        --------
        >>> import tempfile
        >>> import numpy as np
        >>> from sksets import SetArray
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     for size in (4, 2):
        ...         SetArray([np.ones((size, 3))]).save(folder, append=True)
        ...     SetArray.load(folder).sizes.tolist()
        [4, 2]
        """
        with allowing(allow):
            save_folder(self._store, folder, append=append)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of sets, and the number of columns including set-level features."""
        return len(self._store), len(self._store.names)

    @property
    def sizes(self) -> np.ndarray:
        """The number of elements in each set, over all its tables."""
        return self._store.sizes

    @property
    def ids(self) -> pd.Index:
        """The key of each set, with its cutoff if it has one, or else a running number."""
        return self._store.ids

    @property
    def columns(self) -> list[str]:
        """The names of the columns: x0, x1 and so on if the input had none."""
        return list(self._store.names)

    @property
    def tables(self) -> list[str]:
        """The names of the tables. A single table that was given no name is "elements"."""
        return list(self._store.table_names)

    @property
    def cutoffs(self) -> pd.Index | None:
        """The cutoff of each set, if the sets have any."""
        return self._store.cutoffs

    @property
    def groups(self) -> pd.Index | None:
        """The group of each set, if the sets have any. Splitters take it as their `groups`."""
        groups = self._store.groups
        return None if groups is None else groups.to_flat_index()

    def table(self, name: str) -> "SetArray":
        """Return a view of the same sets with only one table, and no set-level features.

        Parameters
        ----------
        name : str
            One of `tables`.

        Returns
        -------
        SetArray
            The view, with the same ids, cutoffs and groups.
        """
        if name not in self.tables:
            raise KeyError(f"There is no table {name!r} among {self.tables}.")
        view = replace(self._store, tables=(self._store.tables[self.tables.index(name)],))
        columns = [(table, field) for table, field in self._store.columns if table.name == name]
        return as_set_array(view.with_columns(columns), type(self))

    def to_frame(self) -> pd.DataFrame:
        """Return a long table with one row per element, in the order of the sets.

        Returns
        -------
        DataFrame
            The key columns (``"set"`` if the keys have no name), then the features, with
            set-level ones repeated. After :func:`group_sets`, the index holds each element's row
            label (pandas) or row position (polars, pyarrow) in the original table. Named tables
            are stacked within each set, and the column ``table`` says which a row is from.

        Examples
        --------
        >>> from sksets import SetArray
        >>> SetArray([["egg", "flour"], ["rice"]]).to_frame()
           set     x0
        0    0    egg
        1    0  flour
        2    1   rice
        """
        return keyed_frame(self._store)

    def __len__(self) -> int:
        return len(self._store)

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, ...)
        if isinstance(rows, str) or isinstance(key, tuple) != (rows is not key):
            raise IndexError("Index a SetArray as X[rows] or X[rows, columns].")
        store = self._store if columns is ... else _select_columns(self._store, columns)
        if rows is ... or (isinstance(rows, slice) and rows == slice(None)):
            return as_set_array(store, type(self))
        store = store.take(_resolve(rows, len(store), "set"))
        if isinstance(rows, slice) or np.ndim(rows):
            return as_set_array(store, type(self))
        if (
            store.named
            or store.features.fields
            or any(f.kind != "number" for _, f in store.columns)
        ):
            return long_frame(store)
        return store.tables[0].read().numbers.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """Return an object array of 1-D arrays, with scalars for set-level features."""
        if copy is False:
            raise ValueError("A SetArray cannot become a numpy array without a copy.")
        store = self._store
        if dtype is None or np.dtype(dtype).kind == "O":
            return object_matrix(store)
        if not store.flat and any(table.columns for table in store.tables):
            raise ValueError(
                "Sets of elements are not a table of numbers. Wrap a transformer in "
                "sksets.preprocessing.ElementWise, or summarise the sets with SetStatistics."
            )
        return object_matrix(store).astype(dtype)

    def __repr__(self) -> str:
        summary = f"{len(self):,} set{'' if len(self) == 1 else 's'}"
        if len(self):
            low, high = self.sizes.min(), self.sizes.max()
            summary += f" of {low:,}" + (f" to {high:,}" if high > low else "")
            summary += " element" if low == high == 1 else " elements"
        parts = [summary]
        if self.cutoffs is not None and len(self):
            ends = dict.fromkeys(
                self.cutoffs[[self.cutoffs.argmin(), self.cutoffs.argmax()]].astype(str)
            )
            parts.append(f"cutoffs: {' to '.join(ends)}")
        for table in self._store.all_tables:
            title = "set-level features" if table is self._store.features else "columns"
            names = [field.name for owner, field in self._store.columns if owner is table]
            if table.name not in (ELEMENTS, FEATURES):
                title, names = table.name, [name.removeprefix(f"{table.name}.") for name in names]
            if len(names) > 8:
                names = [*names[:6], f"and {len(names) - 6:,} more"]
            if names:
                parts.append(f"{title}: {', '.join(names)}")
        return f"SetArray({'; '.join(parts)})"

    def __getattr__(self, name: str) -> Any:
        # These are what scikit-learn's partial_dependence reaches for.
        hint = f". {OUR_INSPECTION}" if name in ("dtype", "copy") else ""
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def _repr_html_(self) -> str:
        return html_table(repr(self), preview_columns(self._store))

    def __getstate__(self) -> dict[str, Any]:
        return to_state(self._store)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._store = from_state(upgrade_set_array(state))


def as_set_array(store: Store, cls: type[SetArray] = SetArray) -> SetArray:
    """Put the public front on a store."""
    sets = cls.__new__(cls)
    sets._store = store  # noqa: SLF001
    return sets


def read_sets(X: Any, reading: Reading = "guess") -> Store:
    """The store behind a SetArray, or one from any other accepted input, with no fitted schema."""
    return X._store if isinstance(X, SetArray) else check_values(read_input(X, reading))  # noqa: SLF001


def _resolve(key: Any, length: int, noun: str) -> np.ndarray:
    """Turn a slice, a mask or integers into non-negative positions."""
    if isinstance(key, slice):
        return np.arange(*key.indices(length))
    index = np.atleast_1d(np.asarray(key))
    if index.dtype == bool:
        if index.shape != (length,):
            raise IndexError(f"The mask has shape {index.shape}, but there are {length} {noun}s.")
        return np.flatnonzero(index)
    if index.ndim != 1 or (index.size and index.dtype.kind not in "iu"):
        raise IndexError(f"Select {noun}s with a slice, a boolean mask or 1-D integers.")
    outside = (index < -length) | (index >= length)
    if outside.any():
        raise IndexError(f"There is no {noun} {index[outside][0]} among {length} {noun}s.")
    return index.astype(np.int64) % max(length, 1)


def column_positions(store: Store, key: Any) -> np.ndarray:
    """Of the columns that a name, a position, a list of those, a slice or a mask selects."""
    labels = (
        range(len(store.names))[key] if isinstance(key, slice) else np.array(key, object, ndmin=1)
    )
    places = {name: place for place, name in enumerate(store.names)}
    if unknown := [label for label in labels if isinstance(label, str) and label not in places]:
        raise KeyError(f"There are no columns {unknown} among {list(store.names[:20])}.")
    key = [places[label] if isinstance(label, str) else label for label in labels]
    return _resolve(key, len(store.names), "column")


def _select_columns(store: Store, key: Any) -> Store:
    columns = [store.columns[j] for j in column_positions(store, key)]
    if not store.named:
        columns = [(table, f._replace(name=f"x{j}")) for j, (table, f) in enumerate(columns)]
    check_distinct([field.name for _, field in columns])
    return store.with_columns(columns)

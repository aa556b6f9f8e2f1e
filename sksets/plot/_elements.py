"""Figures about the elements of one set."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksets._data import show_value
from sksets.plot._axes import axes_or_new, literal, signed_bars

_LABEL_COLUMNS = 3
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "empty")


def importance_map(
    elements: Any, importance: Any, *, columns: Sequence[Any] | None = None, ax: Any = None
) -> Any:
    """Plot one set as points in two or three dimensions, coloured by importance.

    Parameters
    ----------
    elements : array or data frame of shape (size, n_columns)
        One set, such as ``X[0]``.
    importance : array-like of shape (size,)
        A value per element. With several classes, pass one column of the set's effects.
    columns : list of str or int, default=None
        The two or three columns to use as coordinates. By default, the set's own, if it has two
        or three, and only the first two on flat axes.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import plot
    >>> plot.importance_map([[0, 0], [1, 2], [3, 1]], [0.1, -0.4, 0.9]).get_xlabel()
    'x0'
    """
    table, values = _read(elements, importance, columns)
    if columns is None and ax is not None and ax.name != "3d" and table.shape[1] == 3:
        table = table.iloc[:, :2]
    wanted = (2, 3) if ax is None else (3,) if ax.name == "3d" else (2,)
    if table.shape[1] not in wanted:
        raise ValueError(
            f"There are {table.shape[1]} columns to plot. Name {' or '.join(map(str, wanted))} of "
            f"{list(table.columns)[:20]} in `columns`."
        )
    ax = axes_or_new(ax, projection="3d" if table.shape[1] == 3 else None)
    # The strongest go on top, and zero is always the middle colour.
    order, limit = np.abs(values).argsort(), np.abs(values).max(initial=0) or 1
    places = [
        _place(ax, axis, column) for axis, (_, column) in zip("xyz", table.items(), strict=False)
    ]
    points = ax.scatter(
        *(place[order] for place in places),
        c=values[order],
        s=float(np.clip(6000 / max(len(values), 1), 2, 120)),
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        edgecolors="0.6",
        linewidths=0.4,
    )
    ax.figure.colorbar(points, ax=ax, label="Effect", pad=0.12 if ax.name == "3d" else 0.04)
    return ax


def top_elements(
    elements: Any,
    importance: Any,
    *,
    columns: Sequence[Any] | None = None,
    n: int = 10,
    ax: Any = None,
) -> Any:
    """Plot the elements of one set that have the largest effects, as labelled bars.

    Parameters
    ----------
    elements : array or data frame of shape (size, n_columns)
        One set, such as ``X[0]``.
    importance : array-like of shape (size,)
        A value per element. With several classes, pass one column of the set's effects.
    columns : list of str or int, default=None
        The columns whose values label a bar. By default, the first three, or with named tables a
        row's table and the first three of that.
    n : int, default=10
        Number of elements to show.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import plot
    >>> ax = plot.top_elements(["egg", "flour", "salt"], [0.5, -0.9, 0.1], n=2)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['flour', 'egg']
    """
    table, values = _read(elements, importance, columns)
    top = np.argsort(-np.abs(values), kind="stable")[:n]
    if columns is None and _is_stacked(table):
        names = ["table"]
        labels = [_label(_own_values(row)) for _, row in table.iloc[top].iterrows()]
    else:
        table = table.iloc[:, :_LABEL_COLUMNS] if columns is None else table
        names = list(map(str, table.columns))
        labels = [_label(row) for row in table.iloc[top].itertuples(index=False)]
    ax = axes_or_new(ax)
    signed_bars(ax, labels, values[top])
    ax.set(xlabel="Effect on the prediction", ylabel=literal(_label(names)))
    return ax


def _place(ax: Any, axis: str, column: pd.Series) -> np.ndarray:
    """Label an axis for a column, and return the column's coordinates along it."""
    along = getattr(ax, f"{axis}axis")
    along.set_label_text(literal(show_value(column.name)))
    if column.dtype.kind == "M":
        return column.dt.tz_localize(None).to_numpy()
    if column.dtype.kind == "m":
        return (column / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
    if pd.api.types.infer_dtype(column) in _NUMERIC:
        return column.to_numpy(float, na_value=np.nan)
    codes, levels = pd.factorize(column.astype(object), use_na_sentinel=False)
    along.set_ticks(range(len(levels)), [literal(show_value(level)) for level in levels])
    return codes


def _read(
    elements: Any, importance: Any, columns: Sequence[Any] | None
) -> tuple[pd.DataFrame, np.ndarray]:
    if hasattr(elements, "to_pandas"):
        elements = elements.to_pandas()
    table = (
        elements if isinstance(elements, pd.DataFrame) else pd.DataFrame(elements).add_prefix("x")
    )
    values = np.asarray(importance, dtype=float)
    if values.shape != (len(table),):
        raise ValueError(
            f"The set has {len(table)} elements, but importance has shape {values.shape}. Pass one "
            "set's values, and with several classes one column of them: importance[i][:, k]."
        )
    if columns is not None:
        unknown = [c for c in columns if c not in table and c not in range(table.shape[1])]
        if unknown:
            raise ValueError(f"There are no columns {unknown} among {list(table.columns)[:20]}.")
        table = table[[c if c in table else table.columns[c] for c in columns]]
    return table, values


def _is_stacked(table: pd.DataFrame) -> bool:
    """Whether this is a set of named tables, whose columns are called "table.column"."""
    if "table" not in table or not isinstance(table["table"].dtype, pd.CategoricalDtype):
        return False
    prefixes = tuple(f"{name}." for name in table["table"].cat.categories)
    return any(str(column).startswith(prefixes) for column in table)


def _own_values(row: pd.Series) -> list[Any]:
    own = [value for name, value in row.items() if str(name).startswith(f"{row['table']}.")]
    return [row["table"], *own[:_LABEL_COLUMNS]]


def _label(values: Iterable[Any]) -> str:
    return ", ".join(map(show_value, values))

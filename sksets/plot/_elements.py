"""Figures about the elements of one set."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sksets.plot._axes import axes_or_new, signed_bars

_LABEL_COLUMNS = 3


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
    points = ax.scatter(
        *(table[name].to_numpy()[order] for name in table),
        c=values[order],
        s=float(np.clip(6000 / max(len(values), 1), 2, 120)),
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        edgecolors="0.6",
        linewidths=0.4,
    )
    ax.set(**{f"{axis}label": name for axis, name in zip("xyz", table.columns, strict=False)})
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
    ax.set(xlabel="Effect on the prediction", ylabel=", ".join(names))
    return ax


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
    return ", ".join(map(_text, values))


def _text(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return textwrap.fill(str(value), 30, max_lines=1, placeholder="…")

"""Figures of explanations by column, over many sets."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_scalar

from sksets._data import ELEMENTS
from sksets.plot._axes import axes_or_new, literal, name_bars, quantity

_BINS = 60  # along the effects, within which the dots of a row spread out
_HALF_HEIGHT = 0.38  # of a row, where its dots are densest
_NO_VALUE = "0.7"  # grey


def effects(explanations: Any, *, n: int = 12, ax: Any = None) -> Any:
    """Plot every column's effects over many sets, as a dot per set that is coloured by its value.

    Parameters
    ----------
    explanations : list of Explanation
        From ``explain(..., by="column")``, all of one output.
    n : int, default=12
        Number of rows to show, those with the largest mean absolute effect first.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier, datasets, inspection, plot
    >>> X, y = datasets.make_orders(60, random_state=0)
    >>> model = SetTransformerClassifier(n_estimators=1, max_epochs=2).fit(X, y)
    >>> len(plot.effects(inspection.explain(model, X[:5], by="column"), n=3).get_yticks())
    3
    """
    check_scalar(n, "n", Integral, min_val=1)
    first, values, changes = _gather(explanations)
    shown = np.argsort(-np.abs(changes).mean(0), kind="stable")[:n]
    ax = axes_or_new(ax, size=(8.5, 1.3 + 0.42 * len(shown)))
    edges = np.linspace(changes.min(), changes.max(), _BINS)
    heights = np.column_stack([row + _spread(changes[:, j], edges) for row, j in enumerate(shown)])
    # By rank, so that one extreme value does not wash out the rest.
    ranks = pd.DataFrame(values[:, shown]).rank()
    colours = ((ranks - 0.5) / ranks.count()).to_numpy()
    from matplotlib import colormaps

    scale = colormaps["coolwarm"].with_extremes(bad=_NO_VALUE)
    style = {"s": 12, "linewidths": 0, "vmin": 0, "vmax": 1, "plotnonfinite": True}
    dots = ax.scatter(
        changes[:, shown].ravel(), heights.ravel(), c=colours.ravel(), cmap=scale, **style
    )
    bar = ax.figure.colorbar(dots, ax=ax, ticks=[0, 1], aspect=40, label="Value")
    bar.set_ticklabels(["Low", "High"])
    name_bars(ax, [first.value_names[j] for j in shown])
    ax.axvline(0, color="black", linewidth=0.8, zorder=0)
    _name_effects(ax.xaxis, first)
    return ax


def dependence(explanations: Any, column: str, *, ax: Any = None) -> Any:
    """Plot one column's effect against its value, as a dot per set.

    Parameters
    ----------
    explanations : list of Explanation
        From ``explain(..., by="column")``, all of one output.
    column : str
        As in ``X.columns``. For a table's size, ``"(size)"`` or such as ``"orders.(size)"``.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on. A dashed line marks the typical value. Sets with no value are left out.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier, datasets, inspection, plot
    >>> X, y = datasets.make_orders(60, random_state=0)
    >>> model = SetTransformerClassifier(n_estimators=1, max_epochs=2).fit(X, y)
    >>> plot.dependence(inspection.explain(model, X[:5], by="column"), "(size)").get_xlabel()
    'number of elements'
    """
    first, values, changes = _gather(explanations)
    names = [
        own if isinstance(own, str) else f"{table}.(size)".removeprefix(f"{ELEMENTS}.")
        for table, own in first.contributions[["table", "column"]].itertuples(index=False)
    ]
    if column not in names:
        raise ValueError(f"There is no column {column!r} among {names[:20]}. Pass one of those.")
    j = names.index(column)
    ax = axes_or_new(ax, size=(6.5, 4))
    is_known = ~np.isnan(values[:, j])
    ax.scatter(values[is_known, j], changes[is_known, j], s=14, alpha=0.7, linewidths=0)
    ax.axhline(0, color="black", linewidth=0.8, zorder=0)
    typical = first.contributions["typical"].iloc[j]
    ax.axvline(typical, color="0.5", linestyle="--", linewidth=0.8, zorder=0, label="Typical")
    ax.legend(frameon=False)
    ax.set_xlabel(literal(first.value_names[j], width=60))
    _name_effects(ax.yaxis, first)
    return ax


def _gather(explanations: Any) -> tuple[Any, np.ndarray, np.ndarray]:
    """The first explanation, and the (n_sets, n_contributions) values and effects."""
    listed = [explanations] if hasattr(explanations, "contributions") else list(explanations)
    if not listed or not all(getattr(own, "value_names", None) for own in listed):
        raise TypeError('Pass the list that explain(model, X, by="column") returns.')
    first = listed[0]
    if any((own.output, own.value_names) != (first.output, first.value_names) for own in listed):
        raise ValueError(
            "The explanations are of different outputs or models, so their effects do not compare. "
            "Explain one, as in explain(model, X, by='column', output=...)."
        )
    values, changes = (
        np.array([own.contributions[name] for own in listed], float) for name in ("value", "effect")
    )
    return first, values, changes


def _spread(changes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Heights that fan out, above and below the line, where dots would cover each other."""
    turns = pd.Series(changes).groupby(edges.searchsorted(changes)).cumcount().to_numpy()
    steps = (turns + 1) // 2 * (-1) ** turns
    return _HALF_HEIGHT * steps / max(np.abs(steps).max(), 4)


def _name_effects(axis: Any, explanation: Any) -> None:
    from matplotlib.ticker import PercentFormatter

    what = quantity(explanation)
    axis.set_label_text(literal(f"Effect on the {what[0].lower()}{what[1:]}", width=60))
    if explanation.is_probability:
        axis.set_major_formatter(PercentFormatter(1))
    axis.axes.spines[["top", "right"]].set_visible(False)

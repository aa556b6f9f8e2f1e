"""The figure of one explanation."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from sksets.plot._axes import LOWERS, RAISES, axes_or_new, literal, name_bars, quantity

_MARGIN = 0.18  # of the range, for the numbers beside the bars


def waterfall(explanation: Any, *, n: int = 10, ax: Any = None) -> Any:
    """Plot the way from the base to one set's prediction, with the largest effects first.

    Parameters
    ----------
    explanation : Explanation
        One of those that :func:`sksets.inspection.explain` returns, by element or by column.
    n : int, default=10
        Number of effects to show. The others share one bar.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier, inspection, plot
    >>> model = SetTransformerClassifier(max_epochs=1).fit([["egg", "jam"], ["tea"]], ["am", "pm"])
    >>> (why,) = inspection.explain(model, [["egg"]])
    >>> plot.waterfall(why).get_xlabel()
    'Probability of pm'
    """
    if not hasattr(explanation, "contributions"):
        raise TypeError(
            f"Got a {type(explanation).__name__}. Pass one set's explanation, such as "
            "explain(model, X)[0]."
        )
    check_scalar(n, "n", Integral, min_val=1)
    labels, effects = _largest(explanation.contributions, n)
    levels = explanation.base + np.append(0, effects.cumsum())
    span = np.ptp(levels) or abs(explanation.base) or 1
    is_probability, rows = explanation.is_probability, np.arange(1, len(effects) + 1)
    # Enough decimals to tell a hundredth of the range.
    decimals = min(12, max(0, 2 - math.ceil(math.log10(span * (100 if is_probability else 1)))))
    show = partial(_show, decimals=decimals, is_probability=is_probability)

    ax = axes_or_new(ax, size=(8.5, 1.2 + 0.33 * (len(effects) + 2)))
    ax.barh(rows, effects, 0.7, levels[:-1], color=[RAISES if e >= 0 else LOWERS for e in effects])
    ax.vlines(
        levels, np.append(0, rows), np.append(rows, len(levels)), "0.5", linewidth=0.8, zorder=0
    )
    for row, end, effect in zip(
        rows.tolist(), np.maximum(levels[:-1], levels[1:]), effects, strict=True
    ):
        _write_beside(ax, show(effect, "+"), end, row)
    for row, value in ((0, explanation.base), (len(levels), explanation.prediction)):
        ax.plot(value, row, "o", color="black")
        _write_beside(ax, show(value, ""), value, row, weight="bold")

    name_bars(ax, ["Base: a typical set", *labels, "Prediction"])
    for label in ax.get_yticklabels()[:: len(levels)]:
        label.set_weight("bold")
    low, high = ax.set_xlim(levels.min() - 0.05 * span, levels.max() + _MARGIN * span)
    ax.set_xlabel(literal(quantity(explanation)))
    ax.locator_params("x", nbins=5, steps=[1, 2, 5, 10])  # few, since long labels leave little room
    ticks = [t for t in ax.get_xticks() if _is_shown(t, low, high, is_probability)]
    ax.set_xticks(ticks, [format(tick, _style(decimals, is_probability)) for tick in ticks])
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _style(decimals: int, is_probability: bool) -> str:
    return f"z,.{decimals}{'%' if is_probability else 'f'}"


def _show(value: float, sign: str, decimals: int, is_probability: bool) -> str:
    """With up to two more decimals, where it would read as zero or as certain."""
    gap = 100 * min(abs(value), abs(1 - value)) if is_probability else abs(value)
    more = next((more for more in range(3) if gap * 10 ** (decimals + more) >= 0.95), 0)
    return format(value, sign + _style(decimals + more, is_probability))


def _is_shown(tick: float, low: float, high: float, is_probability: bool) -> bool:
    return low <= tick <= high and (not is_probability or 0 <= round(tick, 12) <= 1)


def _largest(contributions: Any, n: int) -> tuple[list[str], np.ndarray]:
    effects = contributions["effect"].to_numpy()
    order = np.argsort(-np.abs(effects), kind="stable")
    labels = contributions["label"].to_numpy()[order].tolist()
    if len(order) <= n + 1:
        return labels, effects[order]
    rest = f"{len(order) - n:,} smaller effects"
    return [*labels[:n], rest], np.append(effects[order[:n]], effects[order[n:]].sum())


def _write_beside(ax: Any, text: str, x: float, row: int, **style: Any) -> None:
    ax.annotate(text, (x, row), (6, 0), textcoords="offset points", va="center", **style)

"""Importing matplotlib on first use, and what the figures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

RAISES, LOWERS = "#b2182b", "#2166ac"


def axes_or_new(ax: Any, **subplot: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "sksets.plot needs matplotlib. Install the 'plot' extra, sksets[plot]."
        ) from error
    return pyplot.figure(layout="constrained").add_subplot(**subplot)


def signed_bars(ax: Any, labels: Sequence[str], values: np.ndarray, errors: Any = None) -> None:
    """Horizontal bars, the first on top."""
    places = np.arange(len(values))
    ax.barh(places, values, xerr=errors, color=[RAISES if v >= 0 else LOWERS for v in values])
    ax.set_yticks(places, [label.replace("$", r"\$") for label in labels])
    ax.set_ylim(max(len(values), 1) - 0.5, -0.5)
    ax.axvline(0, color="black", linewidth=0.8)

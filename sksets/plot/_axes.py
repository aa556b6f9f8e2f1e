"""Importing matplotlib on first use, and what the figures share."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

RAISES, LOWERS = "#b2182b", "#2166ac"
_LINE = 60  # characters of a label


def axes_or_new(ax: Any, size: tuple[float, float] | None = None, **subplot: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "sksets.plot needs matplotlib. Install the 'plot' extra, sksets[plot]."
        ) from error
    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**subplot)


def signed_bars(ax: Any, labels: Sequence[str], values: np.ndarray, errors: Any = None) -> None:
    """Horizontal bars, the first on top."""
    places = np.arange(len(values))
    ax.barh(places, values, xerr=errors, color=[RAISES if v >= 0 else LOWERS for v in values])
    name_bars(ax, labels)
    ax.axvline(0, color="black", linewidth=0.8)


def name_bars(ax: Any, labels: Sequence[str]) -> None:
    """Label horizontal bars, the first on top."""
    lines = (textwrap.wrap(label, _LINE) for label in labels)
    short = ("\n".join(own[:2]) + "…" * (len(own) > 2) for own in lines)
    ax.set_yticks(range(len(labels)), [literal(label) for label in short])
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def literal(text: Any) -> str:
    """All of the users' text goes through this, or matplotlib reads "$" as mathematics."""
    printable = (letter if letter.isprintable() or letter == "\n" else " " for letter in str(text))
    return "".join(printable).replace("$", r"\$")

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
    ax.set_yticks(range(len(labels)), [literal(label, _LINE) for label in labels])
    ax.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def quantity(explanation: Any) -> str:
    """What an explanation explains."""
    output = explanation.output
    if explanation.is_probability:
        return f"Probability of {output if isinstance(output, str) else f'class {output}'}"
    if isinstance(output, str):
        return f"Predicted {output}"
    return f"Predicted value of target {output}" if output else "Predicted value"


def literal(text: Any, width: int | None = None) -> str:
    """All of the users' text goes through this, or matplotlib reads "$" as mathematics.

    With a `width`, it takes at most two lines of so many characters.
    """
    if width is not None:
        lines = textwrap.wrap(text, width)
        text = "\n".join(lines[:2]) + "…" * (len(lines) > 2)
    printable = (letter if letter.isprintable() or letter == "\n" else " " for letter in str(text))
    return "".join(printable).replace("$", r"\$")

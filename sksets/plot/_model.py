"""Figures about a whole model."""

from typing import Any

import pandas as pd

from sksets._estimators import unwrap
from sksets.plot._axes import axes_or_new, signed_bars


def training_curves(estimator: Any, *, ax: Any = None) -> Any:
    """Plot the training and validation loss of each epoch.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator, or a pipeline or search that ends in one.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier, plot
    >>> model = SetTransformerClassifier(max_epochs=3).fit([["a", "b"], ["c"]], [0, 1])
    >>> plot.training_curves(model).get_xlabel()
    'Epoch'
    """
    estimator = unwrap(estimator, of_elements_too=True)[0].estimator
    ax = axes_or_new(ax)
    for key, label in (("train_loss", "Training"), ("valid_loss", "Validation")):
        losses = {epoch["epoch"]: epoch[key] for epoch in estimator.history_ if key in epoch}
        if losses:
            ax.plot(list(losses), list(losses.values()), marker=".", label=label)
            ax.legend()
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.locator_params("x", integer=True)
    return ax


def feature_importance(importance: pd.DataFrame, *, n: int = 15, ax: Any = None) -> Any:
    """Plot the most important columns as bars.

    Parameters
    ----------
    importance : DataFrame
        The result of :func:`sksets.inspection.feature_importance`.
    n : int, default=15
        Number of columns to show.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> import pandas as pd
    >>> from sksets import plot
    >>> table = pd.DataFrame({"importance": [0.2, 0.1], "std": 0.01}, index=["price", "day"])
    >>> len(plot.feature_importance(table).patches)
    2
    """
    if not isinstance(importance, pd.DataFrame):
        raise TypeError("Pass the table that sksets.inspection.feature_importance returns.")
    ax, top = axes_or_new(ax), importance.nlargest(n, "importance")
    signed_bars(ax, [str(name) for name in top.index], top["importance"].to_numpy(), top["std"])
    ax.set_xlabel("Fall in score when shuffled")
    return ax

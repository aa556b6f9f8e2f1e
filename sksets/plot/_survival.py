"""The figure of a survival model."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import CensoredData, ecdf
from sklearn.utils import check_scalar

from sksets._data import Allow, allowing, read_outcomes
from sksets._estimators import SetTransformerSurvival, also_allowing, unwrap
from sksets.plot._axes import axes_or_new

_TIMES = 200  # at which the predicted curves are drawn


def survival_curves(
    estimator: Any, X: Any, y: Any = None, *, n_groups: int = 3, allow: Allow = (), ax: Any = None
) -> Any:
    """Plot the mean predicted curve of each group of risk, and with `y` what then happened.

    Parameters
    ----------
    estimator : estimator
        A fitted :class:`~sksets.SetTransformerSurvival`, or a pipeline or search that ends in one.
    X : collection of sets
        Held-out sets. They are cut into groups of equal size by their predicted risk.
    y : array-like, default=None
        Their events and durations, for a Kaplan-Meier curve beside each predicted one.
    n_groups : int, default=3
        The number of groups. Sets with equal risks stay together, which may leave fewer.
    allow : str or list of str, default=()
        Checks whose :class:`~sksets.DataError` to accept, beside those that the estimator allows.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    matplotlib Axes
        The axes drawn on.

    Examples
    --------
    >>> from sksets import SetTransformerSurvival, plot
    >>> X, y = [["cough", "fever"], ["rash"], ["fever"]], [(True, 3), (False, 9), (True, 4)]
    >>> model = SetTransformerSurvival(max_epochs=1).fit(X, y)
    >>> plot.survival_curves(model, X, y).get_ylabel()
    'Chance of lasting beyond'
    """
    check_scalar(n_groups, "n_groups", Integral, min_val=1)
    model, X = unwrap(also_allowing(estimator, allow), X)
    if not isinstance(model.estimator, SetTransformerSurvival):
        raise TypeError(
            f"Got a {type(model.estimator).__name__}. Pass a fitted SetTransformerSurvival."
        )
    risks = model.estimator.predict(X)
    with allowing(model.estimator.allow):
        outcomes = None if y is None else read_outcomes(y)
    if outcomes is not None and len(outcomes) != len(risks):
        raise ValueError(
            f"There are {len(risks)} sets, but {len(outcomes)} in y. Pass one per set."
        )
    times = np.linspace(0, model.task.last_followed, _TIMES)
    curves = model.estimator.predict_survival(X, times)
    edges = np.quantile(risks, np.arange(1, n_groups) / n_groups)
    _, groups = np.unique(edges.searchsorted(risks), return_inverse=True)

    ax = axes_or_new(ax, size=(7, 4.2))
    from matplotlib import colormaps

    for group in range(groups.max() + 1):
        is_own, colour = groups == group, colormaps["plasma"](0.8 * group / max(groups.max(), 1))
        label = f"{_name(group, groups.max() + 1)} ({is_own.sum():,} sets)"
        ax.plot(times, curves[is_own].mean(0), color=colour, linewidth=2, label=label)
        if outcomes is not None:
            events, durations = outcomes[is_own].T
            observed = ecdf(CensoredData.right_censored(durations, events == 0)).sf
            times_seen, chances = [0, *observed.quantiles], [1, *observed.probabilities]
            ax.step(times_seen, chances, where="post", color=colour, linewidth=1.2, linestyle=":")
    if outcomes is not None:
        ax.plot([], [], color="0.3", linestyle=":", label="Observed (Kaplan-Meier)")
    ax.set(
        xlabel="Time", ylabel="Chance of lasting beyond", xlim=(0, times[-1] or 1), ylim=(0, 1.02)
    )
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)  # off the curves
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _name(group: int, n_groups: int) -> str:
    names = {1: ["All"], 2: ["Low risk", "High risk"], 3: ["Low risk", "Middle risk", "High risk"]}
    return names[n_groups][group] if n_groups in names else f"Risk {group + 1} of {n_groups}"

"""One value per element."""

import warnings
from typing import Any

import numpy as np

from sksets._data import Allow
from sksets.inspection._removal import MAX_REMOVALS, removal_effects
from sksets.inspection._unwrap import in_order_of, model_and_sets


def element_importance(estimator: Any, X: Any, *, allow: Allow = ()) -> list[np.ndarray]:
    """Measure how much each element moves its set's prediction.

    An element's effect is the output with it, less the output without it. That is exact for a set
    of up to 64 elements. In a larger set, similar elements are removed together and share their
    effect, so no set costs more than 65 predictions. There, a path that scores each element alone
    also credits it with what it would add to a set of typical ones.

    A set of one is compared with an empty set, which the model may never have seen. For effects
    against typical sets, which add up to the prediction, use :func:`explain`.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator, or a pipeline, search or other wrapper around one.
    X : collection of sets
        The sets to explain.
    allow : str or list of str, default=()
        Checks whose :class:`~sksets.DataError` to accept, beside those that the estimator allows.

    Returns
    -------
    list of ndarray
        One array per set, in the order of its elements: ``(size,)`` for one output or two classes
        (towards ``classes_[1]``), and otherwise ``(size, n_outputs)``. The units are those of
        ``decision_function``, of a regressor's ``predict``, or of ``transform``. Concatenated, the
        arrays line up with ``X.to_frame()``.

    Examples
    --------
    >>> import numpy as np
    >>> from sksets import SetTransformerRegressor
    >>> from sksets.inspection import element_importance
    >>> rng = np.random.default_rng(0)
    >>> X = [rng.normal(size=(rng.integers(2, 9), 1)) for _ in range(100)]
    >>> model = SetTransformerRegressor(n_estimators=2, random_state=0)
    >>> model = model.fit(X, [elements.sum() for elements in X])
    >>> element_importance(model, [[[1.0], [-2.0], [1.0]]])[0].round().tolist()
    [1.0, -2.0, 1.0]
    """
    model, sets, given = model_and_sets(estimator, X, allow)
    found, share = [], model.credited_share
    for batch in sets.batches(model.encoding.batch_size):
        effects = removal_effects(batch, model.encoding, model.raw_predict)
        # Removal misses elements that would each suffice. A path that scores each alone does not.
        large = np.flatnonzero(batch.sizes > MAX_REMOVALS)
        if share and len(large):
            for row, own in zip(large, model.element_effects(batch.take(large)), strict=True):
                effects[row] = (1 - share) * effects[row] + own
        found += effects
    found = in_order_of(given, sets, found)
    return [effects[:, 0] if effects.shape[1] == 1 else effects for effects in found]


def attention_weights(estimator: Any, X: Any, *, allow: Allow = ()) -> list[np.ndarray]:
    """Give each element's weight in the attention pooling of its set.

    These say where the pooling looks, not what an element does to the prediction. For that, use
    :func:`element_importance`. It warns if the networks have no share in the prediction.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets estimator, or a pipeline, search or other wrapper around one.
    X : collection of sets
        The sets.
    allow : str or list of str, default=()
        Checks whose :class:`~sksets.DataError` to accept, beside those that the estimator allows.

    Returns
    -------
    list of ndarray
        One ``(size,)`` array per set that sums to 1, or is empty for an empty set. It is the mean
        over heads, seeds and ensemble members. Rows of a history that are not sampled get zero.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.inspection import attention_weights
    >>> X = [["egg", "flour"], ["rice"], ["egg", "milk", "sugar"]]
    >>> model = SetTransformerClassifier(max_epochs=1).fit(X, [1, 0, 1])
    >>> [weights.shape for weights in attention_weights(model, X)]
    [(2,), (1,), (3,)]
    """
    model, sets, given = model_and_sets(estimator, X, allow)
    if model.estimator.path_weights_["networks"] == 0:
        warnings.warn(
            "The networks play no part in this model's predictions, as path_weights_ shows, so "
            "their attention says nothing about them. Use element_importance.",
            UserWarning,
            stacklevel=2,
        )
    return in_order_of(given, sets, model.pooling_weights(sets))

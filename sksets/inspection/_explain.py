"""Explanations that add up to the prediction."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

from sksets._data import Reference, Store, Table
from sksets._estimators import Probe
from sksets.inspection._labels import column_weights, element_labels, named_values, size_label
from sksets.inspection._removal import element_positions
from sksets.inspection._shapley import share_out
from sksets.inspection._thinning import thin
from sksets.inspection._unwrap import model_and_sets
from sksets.inspection._walker import Walker


@dataclass(frozen=True, eq=False)
class Explanation:
    """Why a model predicts what it does for one set. :func:`explain` makes these.

    Attributes
    ----------
    base : float
        The weighted mean prediction for the model's reference sets.
    prediction : float
        The set's own. It is `base` plus all the effects.
    contributions : DataFrame
        A row per element in the set's order, then per table for its size, then per set-level
        feature. Each has a ``label`` and an ``effect``. An element also has its ``table`` and its
        ``row`` there, and a set-level feature its ``column``.
    output : object
        The class or label whose probability this is, or the position of the target.
    is_probability : bool
        Whether the numbers are probabilities, and not values of the target.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.inspection import explain
    >>> model = SetTransformerClassifier(max_epochs=1).fit([["egg", "jam"], ["tea"]], ["am", "pm"])
    >>> (why,) = explain(model, [["egg"]])
    >>> why.output, why.contributions["label"].tolist()
    ('pm', ['x0 = egg', 'number of elements = 1 (typically 2)'])
    """

    base: float
    prediction: float
    contributions: pd.DataFrame
    output: Any
    is_probability: bool


def explain(estimator: Any, X: Any, *, output: Any = None) -> list[Explanation]:
    """Split each prediction into a base, and the effects of the set's elements and features.

    The effects are estimates of Shapley values. They compare a set with 16 typical training sets,
    which the model keeps. An element's effect is that of having it instead of a typical one, and
    having more or fewer elements than usual has an effect of its own. The result repeats.

    Parameters
    ----------
    estimator : estimator
        A fitted sksets classifier or regressor, or a pipeline, search, ``FrozenEstimator`` or
        threshold classifier around one.
    X : collection of sets
        The sets to explain. For one set of a `SetArray`, pass ``X[[i]]``.
    output : class or int, default=None
        The class, or the position of the label or the target. By default, ``classes_[1]`` of two
        classes, else each set's most probable class or label, or the first target.

    Returns
    -------
    list of Explanation
        One per set, in probabilities or in the target's units.

    Examples
    --------
    >>> from sksets import SetTransformerClassifier
    >>> from sksets.datasets import make_orders
    >>> from sksets.inspection import explain
    >>> X, y = make_orders(60, random_state=0)
    >>> model = SetTransformerClassifier(n_estimators=1, max_epochs=2).fit(X, y)
    >>> (why,) = explain(model, X[[0]])
    >>> bool(abs(why.base + why.contributions["effect"].sum() - why.prediction) < 1e-9)
    True
    """
    model, sets, given = model_and_sets(estimator, X)
    if not (is_classifier(model.estimator) or is_regressor(model.estimator)):
        raise TypeError("An encoder has no prediction to explain. Use element_importance.")
    predictions = model.respond(sets)
    outputs = _positions(model, predictions, output)
    reference = model.reference or _own_reference(sets, predictions)
    explanations = []
    for row, position in enumerate(outputs.tolist()):
        one, source = (store.take(slice(row, row + 1)) for store in (sets, given))
        prediction = float(predictions[row, position])
        base, contributions = _explain_one(model, reference, one, source, position, prediction)
        classes = getattr(model.estimator, "classes_", None)
        name = position if classes is None else classes[[position]].tolist()[0]
        explanations.append(Explanation(base, prediction, contributions, name, classes is not None))
    return explanations


def _positions(model: Probe, predictions: np.ndarray, output: Any) -> np.ndarray:
    """The column of the predictions to explain for each set."""
    n_sets, n_outputs = predictions.shape
    classes = getattr(model.estimator, "classes_", None)
    if output is None and classes is not None:
        is_binary = n_outputs == 2 and not model.has_labels
        return np.ones(n_sets, int) if is_binary else predictions.argmax(1)
    known = list(range(n_outputs)) if classes is None else classes.tolist()
    output = 0 if output is None else np.asarray(output).tolist()
    if output in known:
        return np.full(n_sets, known.index(output))
    if output in range(n_outputs) and isinstance(known[0], str):
        return np.full(n_sets, output)
    raise ValueError(f"output is {output!r}, but the model's outputs are {known[:20]}. Pass one.")


def _own_reference(sets: Store, predictions: np.ndarray) -> Reference:
    warnings.warn(
        "An older sksets fitted this model, which kept no reference sets, so the sets in X are "
        "compared with each other. Pass many typical sets, or fit the model again.",
        UserWarning,
        stacklevel=3,
    )
    return Reference.choose(sets, predictions, np.ones(len(sets)))


def _explain_one(
    model: Probe, reference: Reference, one: Store, given: Store, position: int, prediction: float
) -> tuple[float, pd.DataFrame]:
    def respond(sets: Store) -> np.ndarray:
        # Single precision is twice as fast, and rounds far less than the estimate errs.
        return model.respond(sets, "float32")[:, position]

    sample, nearest = thin(one, model)
    walker, reached = Walker(sample, reference, respond), prediction
    if sample is not one:
        reached = float(respond(sample)[0])
    shares = share_out(walker, reached, partial(element_positions, sample, 0, model.encoding))
    weights, sizes = column_weights(walker, shares), shares.sizes
    if sample is not one:
        largest = int(walker.sizes.argmax())
        sizes = sizes | {largest: sizes.get(largest, 0.0) + prediction - reached}

    rows = list[tuple[Any, ...]]()
    for table in given.tables:
        j = one.table_names.index(table.name)
        labels = element_labels(one.tables[j], weights[j][nearest[j]], one, given)
        effects = (shares.elements[walker.tables == j] / np.bincount(nearest[j]))[nearest[j]]
        elements = zip(labels, _source_rows(table, given), effects, strict=True)
        rows += [(label, table.name, row, None, effect) for label, row, effect in elements]
    for j, effect in sizes.items():
        label = size_label(one.table_names[j], one.tables[j].sizes[0], reference.sizes[j])
        rows.append((label, None, None, None, effect))
    for field, effect in zip(one.features.fields, shares.features, strict=True):
        rows.append((*named_values(one.features, field, given), None, None, field.name, effect))
    frame = pd.DataFrame(rows, columns=["label", "table", "row", "column", "effect"], dtype=object)
    if all(type(row) is int for row in frame["row"].dropna()):
        frame["row"] = frame["row"].astype("Int64")
    return shares.base, frame.astype({"label": str, "effect": float})


def _source_rows(table: Table, store: Store) -> list[Any]:
    """Labels in the user's table, or where each set came on its own, positions in that."""
    if table.labels is None and not (store.has_ids or store.flat):
        return list(range(table.sizes[0]))
    return table.row_labels().tolist()

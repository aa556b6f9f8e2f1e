"""Applying a scikit-learn transformer to the elements of sets."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from sksets._constraints import (
    TRANSFORMER,
    validate_parameters,
)
from sksets._data import (
    FEATURES,
    Store,
    as_set_array,
    check_target_alignment,
    densify,
    element_table,
    read_for_fit,
    with_elements,
)
from sksets.preprocessing._base import SetsTransformerBase


# scikit-learn's own output wrapping is off, because it would turn a SetArray into a data frame.
class ElementWise(
    MetaEstimatorMixin,
    TransformerMixin,
    SetsTransformerBase,
    module="sksets.preprocessing",
    auto_wrap_output_keys=None,
):
    """Apply a transformer to the elements of all sets, as if they were one table.

    Sets come out as a :class:`~sksets.SetArray` with the same sizes and ids, and a flat table
    comes out flat. Set-level features pass through unchanged, after the transformed columns.
    Sparse output is made dense.

    Parameters
    ----------
    transformer : estimator
        Any scikit-learn transformer. It gets an array when the columns are unnamed numbers, and
        otherwise a pandas data frame, so a ``ColumnTransformer`` can select by name. Each element
        gets the target of its set.

    Attributes
    ----------
    transformer_ : estimator
        The fitted clone of ``transformer``.
    n_features_in_ : int
        The number of columns, including set-level features.
    feature_names_in_ : ndarray of str
        The names of the columns, when they had any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.preprocessing import MinMaxScaler
    >>> from sksets.preprocessing import ElementWise
    >>> X = [np.array([[0.0], [2.0]]), np.array([[8.0]])]
    >>> ElementWise(MinMaxScaler()).fit_transform(X)[0]
    array([[0.  ],
           [0.25]])
    """

    _parameter_constraints: ClassVar[dict] = {"transformer": [TRANSFORMER]}

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on the elements.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs), default=None
            The target of each set.

        Returns
        -------
        self
            The fitted transformer.
        """
        sets, targets = self._begin_fit(X, y)
        self.transformer_ = self._clone().fit(element_table(sets), targets)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit the transformer on the elements, and transform them.

        Parameters
        ----------
        X : sets
            The training sets, in any accepted form.
        y : array-like of shape (n_sets,) or (n_sets, n_outputs), default=None
            The target of each set.

        Returns
        -------
        SetArray, or a table if X is flat
            The transformed sets.
        """
        sets, targets = self._begin_fit(X, y)
        transformer, table = self._clone(), element_table(sets)
        if hasattr(transformer, "fit_transform"):
            output = transformer.fit_transform(table, targets)
        else:
            output = transformer.fit(table, targets).transform(table)
        self.transformer_ = transformer
        return self._rebuild(X, sets, output)

    def transform(self, X: Any) -> Any:
        """Transform the elements.

        Parameters
        ----------
        X : sets
            Sets with the columns that ``fit`` saw.

        Returns
        -------
        SetArray, or a table if X is flat
            The transformed sets.
        """
        check_is_fitted(self, "transformer_")
        sets = self._read(X)
        if sets.sizes.any():
            return self._rebuild(X, sets, self.transformer_.transform(element_table(sets)))
        # Transformers refuse a table with no rows, so one element shows what their columns are.
        return self._rebuild(X, sets, densify(self.transformer_.transform(self._example))[:0])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the transformed columns, then of the set-level features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns, which must match ``feature_names_in_`` if it exists.

        Returns
        -------
        ndarray of str
            The names.
        """
        check_is_fitted(self, "transformer_")
        names = np.array(self._schema.feature_names(input_features), dtype=object)
        set_level = np.array([column.table == FEATURES for column in self._schema.columns])
        given = None if hasattr(self._example, "columns") else names[~set_level]
        return np.concatenate([self.transformer_.get_feature_names_out(given), names[set_level]])

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container for flat output. Sets always come out as a SetArray.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            The container. None changes nothing.

        Returns
        -------
        self
            This transformer.
        """
        if transform is not None:
            # scikit-learn's clone copies an attribute of this name.
            self._sklearn_output_config = {"transform": transform}
            if hasattr(self, "transformer_"):
                self._configure(self.transformer_)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.transformer, "__sklearn_tags__"):
            inner = get_tags(self.transformer)
            tags.input_tags.allow_nan = inner.input_tags.allow_nan
            tags.input_tags.positive_only = inner.input_tags.positive_only
            tags.target_tags.required = inner.target_tags.required
            tags.transformer_tags = inner.transformer_tags or tags.transformer_tags
        return tags

    def _clone(self) -> Any:
        return self._configure(clone(self.transformer))

    def _configure(self, transformer: Any) -> Any:
        config = getattr(self, "_sklearn_output_config", None)
        if config and self._schema.flat and hasattr(transformer, "set_output"):
            transformer.set_output(**config)
        return transformer

    def _begin_fit(self, X: Any, y: Any) -> tuple[Store, np.ndarray | None]:
        """Read the sets, record their columns, and repeat each target for its elements."""
        validate_parameters(self)
        sets, schema = read_for_fit(X, owner=type(self).__name__, guard=False)
        if not sets.sizes.any() or not sets.tables[0].fields:
            raise ValueError("X has no elements to transform. Pass sets that have some.")
        if y is not None:
            check_target_alignment(sets, y)
            y = np.asarray(y)
            if y.shape[:1] != (len(sets),):
                raise ValueError(
                    f"X has {len(sets)} sets, but y has shape {y.shape}. Give each set one target."
                )
            y = np.repeat(y, sets.sizes, axis=0)

        self.__dict__.pop("transformer_", None)
        self._remember(schema)
        self._example = element_table(sets.take(np.flatnonzero(sets.sizes)[:1]))[:1].copy()
        return sets, y

    def _rebuild(self, X: Any, sets: Store, output: Any) -> Any:
        output = densify(output)
        if sets.flat:
            if hasattr(output, "iloc") and hasattr(X, "iloc"):
                return output.set_axis(X.index)
            return output
        return as_set_array(with_elements(sets, output, self._output_names(output)))

    def _output_names(self, output: Any) -> list[str] | None:
        if not self._schema.named:
            return None
        if hasattr(output, "columns") and all(isinstance(name, str) for name in output.columns):
            return list(output.columns)
        try:
            return list(self.transformer_.get_feature_names_out())
        except AttributeError:  # also raised by a pipeline with a step that cannot name columns
            width = np.shape(output)[1] if np.ndim(output) > 1 else 1
            return [f"{type(self.transformer_).__name__.lower()}{j}" for j in range(width)]

"""What the two transformers share: remembering their columns, and pickling."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from sksets._data import Schema, Store, read_for_predict
from sksets._migrations import upgrade_transformer
from sksets._public_names import PickledByPublicName


class SetsTransformerBase(PickledByPublicName, BaseEstimator):
    _schema: Schema

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_schema": self._schema.state()} if "_schema" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_transformer(state)
        if "_schema" in state:
            state = state | {"_schema": Schema.from_state(state["_schema"])}
        super().__setstate__(state)

    def _remember(self, schema: Schema) -> None:
        self._schema, self.n_features_in_ = schema, len(schema.columns)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.feature_names(), dtype=object)

    def _read(self, X: Any) -> Store:
        return read_for_predict(X, self._schema, owner=type(self).__name__)

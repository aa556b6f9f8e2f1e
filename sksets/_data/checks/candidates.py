"""Refusing rows of `sets` that nothing tells apart."""

import numpy as np
import pandas as pd

from sksets._data.store.store import Store


def check_candidates(store: Store, keys: list[np.ndarray]) -> None:
    """Sets may share their keys and a cutoff, but then they must differ in a set-level feature.

    `keys` has, for each table, a number for each set's key.
    """
    if not store.ids.duplicated().any():
        return
    traits = [*keys] if store.cutoffs is None else [*keys, store.ids.codes[-1]]
    for field in store.features.fields:
        values = field.read()
        traits += list(values.astype(float).T) if field.kind == "vector" else [values]
    repeated = pd.DataFrame(dict(enumerate(traits))).duplicated().to_numpy()
    if repeated.any():
        raise ValueError(
            f"`sets` has a repeated key{' and cutoff' * (store.cutoffs is not None)} in "
            f"{list(store.ids.names)} whose rows are equal in every "
            f"{'other key and ' * bool(store.linked)}feature, such as "
            f"{store.name_set(repeated.argmax())}. Remove the repeats, for example with "
            "drop_duplicates, or keep a column that tells the candidates apart."
        )

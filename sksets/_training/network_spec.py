"""The networks' shapes and constants, from the recipe and the encoding."""

from dataclasses import fields

import numpy as np

from sksets._data import Store
from sksets._encoding import Encoding
from sksets._model import InputSpec, NetworkSpec, plan_embeddings
from sksets._training.recipe import Recipe

# Sums grow linearly up to this many typical sizes and by logarithm beyond, so that one huge set
# cannot swamp a batch.
_LINEAR_SIZES = 8.0
_PAPER_CATEGORY_WIDTH = 16  # the published model reads each category as this many columns
# More statistics than this are scaled down, or the networks would learn them before the elements.
_UNSCALED_STATISTICS = 64
_COLUMN_DROPOUT = 0.15  # where the sets span periods, and the next may differ


def plan_networks(
    recipe: Recipe, encoding: Encoding, sets: Store, n_outputs: int, n_components: int | None
) -> NetworkSpec:
    # The default networks keep all their members' vectors in one table: a scale and a shift each.
    is_paper = recipe["architecture"] == "paper"
    members = 1 if is_paper else recipe["n_estimators"]
    category_width = _PAPER_CATEGORY_WIDTH if is_paper else 2 * recipe["dim_hidden"]
    *tables, features = (
        InputSpec(
            **shape.state(),
            embeddings=plan_embeddings(shape.n_levels, members, category_width, not is_paper),
        )
        for shape in encoding.shapes
    )
    geometry = encoding.geometry
    # One huge set should not decide what is typical.
    typical = np.minimum(sets.sizes, 4 * np.quantile(sets.sizes, 0.9)).astype(float)
    n_read = max(encoding.n_network_statistics, _UNSCALED_STATISTICS)
    return NetworkSpec(
        **{field.name: recipe[field.name] for field in fields(NetworkSpec) if field.name in recipe},
        n_components=n_components,
        tables=tables,
        features=features,
        n_statistics=encoding.n_statistics,
        n_network_statistics=encoding.n_network_statistics,
        n_items=sum(len(column.keys) for column in encoding.items),
        n_outputs=n_outputs,
        per_element=encoding.per_element is not None,
        n_plain_numbers=encoding.tables[0].slices["scaled by level"].stop if geometry else 0,
        n_shape_columns=geometry.width if geometry else 0,
        n_surroundings=geometry.width - len(geometry.scaler.kept) if geometry else 0,
        n_coordinates=geometry.n_pair_axes if geometry else 0,
        distance_knots=geometry.knots if geometry else [],
        category_width=category_width,
        head_width=recipe["dim_hidden"],
        head_features=None,
        typical_size=max(1.0, float(np.sqrt(np.mean(typical**2)))),
        linear_sizes=_LINEAR_SIZES,
        statistics_scale=(_UNSCALED_STATISTICS / n_read) ** 0.5,
        column_dropout=_COLUMN_DROPOUT if sets.spans_periods else 0.0,
    )

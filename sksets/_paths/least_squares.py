"""Ridge regression in closed form, at many penalties for the price of one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Solution(NamedTuple):
    slopes: Tensor
    intercept: Tensor
    out_of_fold: Tensor


def weighted_design(features: Tensor, weights: Tensor) -> Tensor:
    """With a last column for the intercept, and each row scaled by the root of its weight."""
    return torch.nn.functional.pad(features, (0, 1), value=1.0) * weights.sqrt()[:, None]


def solve_leaving_one_out(
    features: Tensor, target: Tensor, weights: Tensor, penalties: Sequence[float]
) -> Iterator[Solution]:
    """At each penalty, which is a multiple of the features' total variance.

    One eigendecomposition gives the leave-one-out errors at them all.
    """
    design, roots = weighted_design(features, weights), weights.sqrt()[:, None]
    if len(design) <= design.shape[1]:
        values, vectors = torch.linalg.eigh(design @ design.T)
    else:  # the smaller product has the same eigenvalues
        values, right = torch.linalg.eigh(design.T @ design)
        kept = values > 1e-12 * values[-1]
        values = values[kept]
        vectors = design @ (right[:, kept] / values.sqrt())
    values, scaled = values.clamp(min=0), target * roots
    projected, squares = vectors.T @ scaled, vectors.square()
    variance = max(float(features.var(0, correction=0).sum()), 1e-6)
    for penalty in (variance * own for own in penalties):
        kept = values / (values + penalty)
        residuals = scaled - vectors @ (kept[:, None] * projected)
        errors = residuals / (1 - squares @ kept).clamp(min=1e-12)[:, None]
        coefficients = design.T @ (vectors @ (projected / (values + penalty)[:, None]))
        yield Solution(coefficients[:-1], coefficients[-1], target - errors / roots)


def solve_by_folds(
    features: Tensor, target: Tensor, weights: Tensor, penalties: Sequence[float], folds: Tensor
) -> Iterator[Solution]:
    """Likewise for sets with kin, whose whole fold must be left out."""
    out_of_fold = target.new_empty(len(penalties), *target.shape)
    for held_out in (folds == fold for fold in folds.unique()):
        seen = features[~held_out], target[~held_out], weights[~held_out]
        for j, (slopes, intercept, _) in enumerate(solve_leaving_one_out(*seen, penalties)):
            out_of_fold[j, held_out] = features[held_out] @ slopes + intercept
    solutions = solve_leaving_one_out(features, target, weights, penalties)
    for solution, own in zip(solutions, out_of_fold, strict=True):
        yield solution._replace(out_of_fold=own)

"""Neighbours, frames and surroundings, before any model reads them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sksets._data import read_sets
from sksets._encoding import Frame, Neighbours
from sksets._encoding.geometry.surroundings import Surroundings


def frame_of(X):
    sets = read_sets(X)
    return Frame.fit(sets, ["x0", "x1"], False), sets


def test_neighbours_are_the_nearest_of_the_same_set():
    sizes = np.array([7, 0, 1, 3, 12])
    points = np.random.default_rng(0).normal(size=(sizes.sum(), 2))
    points[1], points[12] = points[0], np.nan
    owners = np.arange(len(sizes)).repeat(sizes)
    is_other = (owners == owners[:, None]) & ~np.eye(len(points), dtype=bool)
    gaps = np.where(is_other, np.nan_to_num(cdist(points, points), nan=np.inf), np.inf)

    distances, rows = Neighbours.find(points, sizes, 4)
    np.testing.assert_allclose(distances, np.sort(gaps)[:, :4])
    is_found = np.isfinite(distances)
    np.testing.assert_allclose(np.take_along_axis(gaps, rows, 1)[is_found], distances[is_found])


def test_a_pile_of_copies_is_searched_as_any_other_points():
    points = np.random.default_rng(0).normal(size=(40, 2))
    points[5:30] = 0
    gaps = cdist(points, points) + np.diag(np.full(40, np.inf))
    distances, rows = Neighbours.find(points, np.array([40]), 4)
    np.testing.assert_allclose(distances, np.sort(gaps)[:, :4])
    np.testing.assert_allclose(np.take_along_axis(gaps, rows, 1), distances)


def test_the_unit_follows_the_points_and_not_their_twins_or_strays():
    X = list(np.random.default_rng(0).random((20, 30, 2)))
    unit = frame_of(X)[0].unit
    assert frame_of([1e-9 * own for own in X])[0].unit == pytest.approx(1e-9 * unit)
    for other in (lambda own: own + 1e-9, lambda own: [[1e7, 1e7]]):
        assert 0.5 < frame_of([np.vstack([own, other(own)]) for own in X])[0].unit / unit < 1.1


def test_a_stray_has_no_offset_and_moves_no_other():
    X = list(np.random.default_rng(0).random((5, 30, 2)) + 5e6)
    frame, sets = frame_of(X)
    offsets = frame.offsets(read_sets([np.vstack([X[0], [[0, 0]]])]))
    assert np.isnan(offsets[-1]).all()
    np.testing.assert_allclose(offsets[:-1], frame.offsets(sets)[:30], atol=0.05)


def test_surroundings_see_an_angle_where_the_distances_from_a_point_are_equal():
    angles = np.linspace(0.5, 3, 50)
    arms = np.stack([np.zeros(50), np.ones(50), np.exp(1j * angles)], 1).ravel()
    points, traits = np.column_stack([arms.real, arms.imag]), np.ones((150, 1))
    neighbours = Neighbours.find(points, np.full(50, 3), 5)
    surroundings = Surroundings.fit(points, neighbours, traits, 16)
    of_corners = surroundings.describe(points, neighbours, traits, np.float64)[::3]
    design = np.column_stack([of_corners.round(4), np.ones(50)])
    np.testing.assert_allclose(design @ np.linalg.lstsq(design, angles, None)[0], angles, atol=0.1)

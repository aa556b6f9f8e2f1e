"""Coordinates as instruments give them: on a national grid, with strays, gaps and copies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

from sksets import DataError, DataWarning, ElementRegressor, group_sets
from tests.refusals import refused_unless_allowed
from tests.small import SMALL, regressor

pytestmark = pytest.mark.slow

SETTINGS = SMALL | {"coordinates": ["east", "north"], "max_epochs": 1}
SITE = np.array([412_000.0, 6_170_000.0])


def plots(seed, n_plots=80, site=SITE):
    """Twelve trees in each plot, and how crowded each is."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 10, (n_plots, 12, 2))
    crowding = np.exp(-np.square(points[:, None] - points[:, :, None]).sum(3) / 8).sum(2)
    points += site + rng.uniform(0, 500, (n_plots, 1, 2))
    trees = pd.DataFrame(points.reshape(-1, 2), columns=["east", "north"])
    return trees.assign(plot=trees.index // 12), crowding.ravel()


@pytest.fixture(scope="module")
def of_trees():
    return ElementRegressor("plot", **SETTINGS).fit(*plots(0))


@pytest.fixture(scope="module")
def of_plots():
    trees, crowding = plots(0, 200)
    return regressor(**SETTINGS).fit(group_sets(trees, "plot"), crowding.reshape(-1, 12).mean(1))


def test_another_site_gets_the_same_predictions(of_trees, of_plots):
    (here, crowding), (there, _) = plots(1), plots(1, site=np.zeros(2))
    assert of_trees.score(here, crowding) > 0.9
    np.testing.assert_allclose(of_trees.predict(there), of_trees.predict(here), atol=1e-4)
    near, far = (of_plots.predict(group_sets(own, "plot")) for own in (here, there))
    np.testing.assert_allclose(near, far, atol=1e-4)


@pytest.mark.filterwarnings("ignore:The size of")
@pytest.mark.parametrize("reading", [0.0, np.nan])
def test_one_failed_reading_spoils_no_other_point(of_trees, of_plots, reading):
    trees, crowding = plots(1)
    failed = trees[::12].assign(east=reading, north=reading)
    both = pd.concat([trees, failed], ignore_index=True)
    predicted = of_trees.predict(both)
    assert np.isfinite(predicted).all() and r2_score(crowding, predicted[: len(trees)]) > 0.9
    assert of_plots.score(group_sets(both, "plot"), crowding.reshape(-1, 12).mean(1)) > 0.7


@pytest.mark.parametrize("reading", [0.0, -3.4028235e38])
@pytest.mark.parametrize("rows", [[11], [2, 3, 7, 9]])
def test_failed_readings_are_missing_points(of_trees, of_plots, reading, rows):
    def predictions(value):
        trees, _ = plots(1, 40)
        trees.loc[rows, ["east", "north"]] = value
        return np.append(of_trees.predict(trees), of_plots.predict(group_sets(trees, "plot")))

    np.testing.assert_allclose(predictions(reading), predictions(np.nan), atol=0.01)


@pytest.mark.filterwarnings("ignore:The size of")
def test_failed_readings_in_every_set_are_no_doubled_rows(of_plots):
    trees = plots(1)[0][1:]  # in sets of one size, zeros at the end would be padding
    failed = trees[::4].assign(east=0.0, north=0.0)
    expected = of_plots.predict(group_sets(trees, "plot"))
    found = of_plots.predict(group_sets(pd.concat([trees, failed]), "plot"))
    assert np.corrcoef(found, expected)[0, 1] > 0.95
    with pytest.raises(DataError, match="rows repeated"):
        of_plots.predict(group_sets(pd.concat([trees, trees[::4]]), "plot"))


def test_a_few_groups_are_enough_to_tell_that_position_does_not_help():
    trees, crowding = plots(0, 100)
    sites = pd.DataFrame({"plot": range(100), "site": np.arange(100) % 10})
    X, y = group_sets(trees, "plot", sets=sites, groups="site"), crowding.reshape(-1, 12).mean(1)
    model, (there, crowding) = regressor(**SETTINGS).fit(X, y), plots(1, site=np.zeros(2))
    assert model.score(group_sets(there, "plot"), crowding.reshape(-1, 12).mean(1)) > 0.9


@pytest.mark.parametrize("slope", [0, 0.05])
def test_so_are_a_few_scans(slope):
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10, (12, 100, 2)) * rng.uniform(0.7, 1.4, (12, 1, 1))
    crowding = np.exp(-np.square(points[:, None] - points[:, :, None]).sum(3)).sum(2)
    points += rng.uniform(0, 100, (12, 1, 2))
    y = list(crowding + slope * points[..., 1])
    model = ElementRegressor(**SETTINGS | {"coordinates": [0, 1]}).fit(list(points), y)
    change = np.subtract(*(model.predict([points[0] + [0, shift]])[0] for shift in (0, 20)))
    assert (np.abs(change).max() > 1e-4) == (slope > 0)


@pytest.mark.parametrize("layout", ["twins", "far apart"])
def test_near_distances_survive_tiny_and_huge_ones(layout):
    def survey(seed):
        trees, crowding = plots(seed)
        if layout == "twins":
            twins = trees.assign(east=trees["east"] + 1e-7)
            return pd.concat([trees, twins], ignore_index=True), np.tile(crowding, 2)
        east = trees["east"] + 1e8 * (trees["plot"] % 2)
        return trees.assign(east=east, plot=trees["plot"] // 2), crowding

    assert ElementRegressor("plot", **SETTINGS).fit(*survey(0)).score(*survey(1)) > 0.9


def test_a_file_that_was_appended_twice_is_refused(of_trees):
    twice = pd.concat([plots(1)[0]] * 2, ignore_index=True)
    with pytest.warns(DataWarning, match="repeat another point"):
        of_trees.predict(twice[twice["plot"] == 0])
    refused_unless_allowed(
        "changed_rows",
        "repeat another point",
        lambda allow: of_trees.set_params(allow=allow).predict(twice),
    )
    of_trees.set_params(allow=())

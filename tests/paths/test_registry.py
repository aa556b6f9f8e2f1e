import pickle
import re
from pathlib import Path as FilePath

import numpy as np
import pytest
import torch

import sksets
from sksets._paths import N_FOLDS, PATHS, Path, PathFit, fit_blend
from sksets._training import calibration
from tests.persistence.test_fixtures import FIXTURES, check_stored_model
from tests.small import needs_exporter, regressor, sets_of_sizes


class ParityPath(Path):
    """A new path: the mean target of the sets of even and of odd size."""

    label = "parity"

    @classmethod
    def seconds(cls, problem):
        return np.zeros(len(problem.sizes))

    @classmethod
    def fit(cls, data, helps):
        target, parity = data.objective.regression_target(data.y), data.problem.sizes % 2

        def means(seen):
            return torch.stack([target[seen & (parity == own)].mean(0) for own in (0, 1)])

        by_fold = torch.stack([means(data.folds != fold) for fold in range(N_FOLDS)])
        return PathFit(cls(means=by_fold.mean(0)), by_fold[data.folds, parity][None])

    def forward(self, batch):
        return self.means[batch.sizes.long() % 2]

    def rescale(self, weights):
        self.means *= weights


def problem(seed):
    """Neither the networks nor a kernel can tell a size's parity from so few sets."""
    sizes = np.random.default_rng(seed).integers(2, 60, 120)
    X = sets_of_sizes(sizes, seed)
    return X, 5.0 * (sizes % 2) + np.array([10 * elements[:, 0].mean() for elements in X])


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(PATHS, "parity", ParityPath)


def test_the_problem_needs_the_new_path():
    assert regressor().fit(*problem(0)).score(*problem(1)) < 0.6


@pytest.mark.parametrize("has_validation_sets", [False, True])
def test_registering_a_path_is_all_that_training_and_storing_need(
    registered, has_validation_sets, tmp_path
):
    validation = dict(zip(["X_val", "y_val"], problem(2), strict=True))
    model = regressor().fit(*problem(0), **validation if has_validation_sets else {})
    X, y = problem(1)
    assert model.score(X, y) > 0.7
    assert list(model.path_weights_) == ["networks", "kernel", "rare elements", "items", "parity"]
    assert model.path_weights_["parity"] > 0.3
    sksets.save(model, tmp_path / "model")
    for loaded in (sksets.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@needs_exporter
@pytest.mark.slow
def test_a_registered_path_is_exported(registered, tmp_path):
    model, X = regressor(num_blocks=0).fit(*problem(0)), problem(1)[0]
    assert model.path_weights_["parity"] > 0.3
    sksets.export_onnx(model, tmp_path / "model.onnx")
    served = sksets.serving.load(tmp_path / "model.onnx")
    np.testing.assert_allclose(served.predict(X), model.predict(X), atol=1e-4)


def test_the_model_predicts_the_blend_that_calibration_chose(registered, monkeypatch):
    blended = []

    def noted(objective, parts, *args, **options):
        blend = fit_blend(objective, parts, *args, **options)
        blended.append(objective.response(blend.apply(parts))[:, 0])
        return blend

    monkeypatch.setattr(calibration, "fit_blend", noted)
    X, y = problem(2)
    # Another slope and level, so that the blend's weights and its shift are far from idle.
    model = regressor().fit(*problem(0), X_val=X, y_val=0.6 * y + 2)
    assert model.path_weights_["kernel"] > 0 and model.path_weights_["parity"] > 0
    np.testing.assert_allclose(np.sort(model.predict(X)), np.sort(blended[0]), atol=1e-4)


def test_a_path_that_does_not_help_is_dropped(registered):
    X, _ = problem(0)
    model = regressor().fit(X, [elements[:, 0].mean() for elements in X])
    assert model.path_weights_["parity"] == 0 and "parity" not in model.net_.module_.paths


def test_models_stored_before_a_path_existed_still_open(registered):
    check_stored_model(FIXTURES / "kinds_v4" / "values.sksets")


def test_only_the_paths_the_migrations_and_a_docstring_name_a_path():
    names = re.compile(
        r"(Kernel|Linear|Rare|Item)Path|(kernel|item) path|rare.element|"
        r"\.(kernel|rare)\b|\"(kernel|rare|item_counts)\"",
        re.IGNORECASE,
    )
    package = FilePath(sksets.__file__).parent
    naming = {
        file.relative_to(package).as_posix()
        for file in package.rglob("*.py")
        if names.search(file.read_text("utf-8"))
    }
    own_files = re.compile(r"_paths/(kernel|distances|rare|items|registry)|_migrations/")
    # The parameters' docstring lists the keys of path_weights_.
    assert {name for name in naming if not own_files.match(name)} == {"_estimators/parameters.py"}

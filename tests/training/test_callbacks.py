import numpy as np
import pandas as pd
from skorch.callbacks import EpochScoring

from sksets import ElementClassifier


def test_a_callback_scores_a_choice_as_the_estimator_does():
    X = pd.DataFrame({"trip": np.arange(21) // 3, "fare": np.random.default_rng(0).random(21)})
    y = X["fare"] == X.groupby("trip")["fare"].transform("min")
    scores = [EpochScoring(name, on_train=True, name=name) for name in ("accuracy", "neg_log_loss")]
    model = ElementClassifier(
        "trip", one_per_set=True, n_estimators=1, max_epochs=1, callbacks=scores, random_state=0
    ).fit(X, y)
    chances = model.predict_proba(X)[np.arange(21), y.astype(int)]
    found = [model.history_[-1, name] for name in ("accuracy", "neg_log_loss")]
    np.testing.assert_allclose(found, [model.score(X, y), np.log(chances).mean()], atol=1e-4)

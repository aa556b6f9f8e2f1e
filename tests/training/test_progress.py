import re
import time

from sksets import _progress
from sksets._runtime import SetModel
from tests.small import classifier, two_classes


def test_a_fit_names_its_steps_and_only_a_slow_prediction_shows(capsys, monkeypatch):
    X, y = two_classes(40)
    model = classifier(max_epochs=1, verbose=1).fit(X, y)
    steps = "Reading.*encoding.*statistics.*'kernel'.*networks.*Blending"
    assert re.search(steps, capsys.readouterr().err, re.S)
    monkeypatch.setattr(_progress, "_PAUSES", (60, 60))
    monkeypatch.setattr(_progress, "_TICK", 0.001)
    model.predict(X)
    assert capsys.readouterr() == ("", "")

    predict = SetModel.predict
    monkeypatch.setattr(SetModel, "predict", lambda *given: time.sleep(0.1) or predict(*given))
    monkeypatch.setattr(_progress, "_PAUSES", (0.01, 0.01))
    model.predict(X)
    assert "Predicting" in capsys.readouterr().err
    model.set_params(verbose=0).predict(X)
    assert capsys.readouterr() == ("", "")


def test_a_long_step_shows_how_many_batches_are_done(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_PAUSES", (0.01, 0.01))
    monkeypatch.setattr(_progress, "_TICK", 0.001)
    with _progress.showing_progress(1, "Waiting"):
        for seconds in _progress.counted([0, 0.1], 2):
            time.sleep(seconds)
    assert "Waiting: 1 of 2 batches" in capsys.readouterr().err

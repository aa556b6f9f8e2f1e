import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from sksets import plot
from tests.small import classifier, two_classes

ORDERS = pd.DataFrame({"item": ["$tea$", None, "jam"], "price": [1.5, np.nan, 3], "n": [1, 2, 3]})


def test_training_curves_show_the_history():
    model, ax = classifier().fit(*two_classes()), pyplot.subplot()
    assert plot.training_curves(model, ax=ax) is ax
    expected = [model.history_[:, key] for key in ("train_loss", "valid_loss")]
    assert [list(line.get_ydata()) for line in ax.lines] == expected


@pytest.mark.parametrize(("width", "projection"), [(2, "rectilinear"), (3, "3d")])
def test_a_map_centres_its_colours_on_zero(width, projection):
    ax = plot.importance_map(np.eye(3)[:, :width], [0.1, -0.2, 0.9])
    ax.figure.canvas.draw()
    assert ax.name == projection and ax.collections[0].get_clim() == (-0.9, 0.9)


def test_top_elements_are_labelled_and_signed():
    ax = plot.top_elements(ORDERS, [0.5, -0.9, 0.1], columns=["item", 1], n=2)
    ax.figure.canvas.draw()
    assert [bar.get_width() for bar in ax.patches] == [-0.9, 0.5]
    assert [t.get_text() for t in ax.get_yticklabels()] == ["missing, missing", r"\$tea\$, 1.5"]


def test_feature_importance_puts_the_largest_first():
    table = pd.DataFrame({"importance": [0.1, 0.3], "std": 0.01}, index=["a", "b"])
    assert [t.get_text() for t in plot.feature_importance(table).get_yticklabels()] == ["b", "a"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.importance_map(np.eye(5), np.ones(5)), "Name 2 or 3"),
        (lambda: plot.importance_map(np.eye(2), np.eye(2)), "one column"),
        (lambda: plot.top_elements(ORDERS, np.ones(3), columns=["cost"]), "no columns"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_matplotlib_is_needed_only_to_draw():
    code = "import sys; sys.modules['matplotlib'] = None; import sksets;"
    code += "sksets.plot.top_elements(['a'], [1])"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "Install the 'plot' extra" in result.stderr.splitlines()[-1]

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.cbook import is_math_text
from matplotlib.text import Text

from sksets import plot
from sksets.inspection import Explanation
from tests.small import classifier, two_classes

ORDERS = pd.DataFrame({"item": ["$tea$", None, "jam"], "price": [1.5, np.nan, 3], "n": [1, 2, 3]})


def by_column(name="amount", output=None):
    """Three sets, in which a higher value of one column lowers the prediction."""
    table = {"table": "orders", "column": [None, name], "typical": [4, 20]}
    frames = (
        pd.DataFrame(table | {"value": [size, value], "effect": [0.01, effect]})
        for size, value, effect in [(3, 10, 0.2), (5, 30, -0.3), (0, np.nan, 0)]
    )
    names = ["number of orders", f"mean {name}"]
    return [Explanation(0.5, 0.6, frame, output or name, True, names) for frame in frames]


def test_effects_come_largest_first_and_coloured_by_value():
    ax = plot.effects(by_column())
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "mean amount",
        "number of orders",
    ]
    (dots,) = ax.collections
    assert dots.get_offsets()[::2, 0].tolist() == [0.2, -0.3, 0]
    assert dots.get_array()[::2].tolist() == [0.25, 0.75, None]


def test_a_dependence_is_a_columns_effect_against_its_value():
    ax = plot.dependence(by_column(), "amount")
    assert ax.collections[0].get_offsets().tolist() == [[10, 0.2], [30, -0.3]]
    assert plot.dependence(by_column(), "orders.(size)").get_xlabel() == "number of orders"


def test_the_figures_by_column_refuse_other_explanations():
    with pytest.raises(TypeError, match='by="column"'):
        plot.effects([Explanation(0.2, 0.3, pd.DataFrame(), 1, True)])
    with pytest.raises(ValueError, match="different outputs"):
        plot.effects(by_column() + by_column(output="other"))
    with pytest.raises(ValueError, match=r"among \['orders.\(size\)', 'amount'\]"):
        plot.dependence(by_column(), "cost")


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


@pytest.mark.parametrize("text", ["$a_^$", r"\$5 or $\x$", "tab\there", "a/" * 200, None, pd.NA])
def test_users_text_is_drawn_as_text_in_every_figure(text):
    table = pd.DataFrame({text: [text, "b"], "$_$": [1, None]}, dtype=object)
    ranked = pd.DataFrame({"importance": [0.1], "std": 0.01}, index=[text])
    steps = pd.DataFrame({"label": [str(text)], "effect": [0.1]})
    for ax in (
        plot.top_elements(table, [1, -1]),
        plot.importance_map(table, [1, -1]),
        plot.importance_map(table.iloc[:, ::-1], [1, -1]),
        plot.feature_importance(ranked),
        plot.waterfall(Explanation(0.2, 0.3, steps, str(text), True)),
        plot.effects(by_column(str(text))),
        plot.dependence(by_column(str(text)), str(text)),
    ):
        ax.figure.canvas.draw()  # which fails on bad mathematics, and warns if labels leave no room
        drawn = [own.get_text() for own in ax.figure.findobj(Text)]
        assert not any(map(is_math_text, drawn))
        assert text is None or text is pd.NA or any(text[1:3] in own for own in drawn)


def test_a_waterfall_goes_from_the_base_to_the_prediction():
    steps = pd.DataFrame({"label": list("abcd"), "effect": [0.01, -0.1, 0.4, 0.02]})
    ax = plot.waterfall(Explanation(0.2, 0.53, steps, "left", True), n=2)
    labels = ["Base: a typical set", "c", "b", "2 smaller effects", "Prediction"]
    assert [label.get_text() for label in ax.get_yticklabels()] == labels
    bars = [(bar.get_x(), bar.get_width()) for bar in ax.patches]
    np.testing.assert_allclose(bars, [(0.2, 0.4), (0.6, -0.1), (0.5, 0.03)])
    assert [text.get_text() for text in ax.texts] == ["+40%", "-10%", "+3%", "20%", "53%"]


def test_a_waterfall_rounds_nothing_to_zero_or_to_certainty():
    steps = pd.DataFrame({"label": list("ab"), "effect": [0.8, -0.003]})
    ax = plot.waterfall(Explanation(0.2, 0.997, steps, "left", True))
    assert [text.get_text() for text in ax.texts] == ["+80%", "-0.3%", "20%", "99.7%"]


@pytest.mark.parametrize(("base", "effect"), [(0.58, 0.18), (48.853, 0.002), (1e12, 3e8), (-1, 2)])
def test_a_waterfalls_ticks_say_where_they_are(base, effect):
    steps, is_probability = pd.DataFrame({"label": ["a"], "effect": [effect]}), 0 < base < 1
    ax = plot.waterfall(Explanation(base, base + effect, steps, 0, is_probability))
    shown = [float(t.get_text().replace(",", "").replace("%", "e-2")) for t in ax.get_xticklabels()]
    assert 2 <= len(shown) <= 6
    np.testing.assert_allclose(shown, ax.get_xticks(), rtol=1e-9, atol=1e-9)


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


@pytest.mark.slow
def test_matplotlib_is_needed_only_to_draw():
    code = "import sys; sys.modules['matplotlib'] = None; import sksets;"
    code += "sksets.plot.top_elements(['a'], [1])"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    )
    assert "Install the 'plot' extra" in result.stderr.splitlines()[-1]

import io

import numpy as np
import pytest

import jaxnn as jn
from jaxnn import plot
from tests.helpers import IRIS, LINE, sgd

AWKWARD = r"_$\bad$"
POINTS = np.random.default_rng(0).normal(size=(30, 2))


def drawn(figure):
    """Renders the figure, which fails on a label read as mathematics, and gives its first axes."""
    figure.savefig(io.BytesIO(), dpi=30)
    return figure.axes[0]


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


@pytest.fixture(scope="module")
def line():
    return jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.1), steps=600))


def test_lines_from_fits_and_plain_functions_under_names_that_stay_text(line):
    axes = drawn(
        plot.fitted({AWKWARD: line, "function": lambda x: -x[:, 0]}, LINE.x, LINE.y, (AWKWARD, "y"))
    )
    assert legend_of(axes) == ["data", r"_\$\bad\$", "function"]
    (x, fitted), (_, negated) = (each.get_data() for each in axes.lines)
    np.testing.assert_allclose([fitted, negated], [2 * x + 1, -x], atol=1e-6)


def test_planes_are_shown_from_the_front_and_edge_on():
    figure = plot.fitted(lambda x: x[:, 0], POINTS, POINTS[:, 0])
    drawn(figure)
    assert (figure.axes[1].get_title(), figure.axes[1].elev, figure.axes[1].azim) == (
        "Edge on",
        0,
        90,
    )
    with pytest.raises(ValueError, match="one or two columns"):
        plot.fitted(np.sum, IRIS.x, IRIS.y)


def test_a_decision_boundary_lies_where_the_class_changes():
    axes = drawn(
        plot.decision_boundaries(lambda x: 0.5 + (x[:, 0] - x[:, 1]) / 99, POINTS, POINTS[:, 0] > 0)
    )
    np.testing.assert_allclose(*axes.collections[-1].get_paths()[0].vertices.T, atol=1e-6)


def test_confusion_has_actual_classes_down_the_side():
    axes = drawn(
        plot.confusion(lambda x: np.array([0, 1, 1]), None, [0, 0, 1], classes=["a", AWKWARD])
    )
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("actual", "predicted")
    assert axes.images[0].get_array().tolist() == [[1, 1], [0, 1]]


def test_costs_predictions_and_parameters(line):
    assert drawn(plot.cost_curves({"a": line, "b": [3, 2]})).lines[0].get_ydata()[0] == 16.5
    assert (
        drawn(
            plot.predicted_against_actual({"off": lambda x: 2 * x + 3}, LINE.x, LINE.y)
        ).get_title()
        == "off: MSE 4"
    )
    axes = drawn(
        plot.parameters({"a": line, "b": jn.Layer(np.ones((1, 1)), np.zeros(1))}, [AWKWARD])
    )
    assert [bar.get_width() for bar in axes.patches] == pytest.approx([2, 1, 1, 0])


def test_modulation():
    def blend(x, h):
        return h * x[:, 0]

    h, outputs = drawn(plot.output_against_h(blend, [[3, 0]])).lines[0].get_data()
    np.testing.assert_allclose(outputs, 3 * h)
    assert plot.transitions(blend).axes[2].images[0].get_array()[0, -1] == 0.5


def test_populations():
    recipes = [
        jn.Recipe(sgd(rate), steps=500, stop=jn.CostChange(1e-9)) for rate in (0.01, 0.1, 100)
    ]
    runs = jn.fit_many(jn.LinearRegression(), LINE, recipe=recipes)
    assert drawn(plot.share_solved(runs)).lines[0].get_xydata().tolist() == [
        [0, 0],
        [224, 1 / 3],
        [500, 1 / 3],
    ]
    assert drawn(plot.cost_spread({"rates": runs})).get_title() == "rates (1 diverged)"


def test_long_names_and_arrays_of_labels_are_all_drawn():
    wide = jn.Layer(np.ones((3, 20)), np.ones(3))
    axes = drawn(plot.parameters({"$" + "a" * 70 + end: wide for end in "bc"}))
    assert len(legend_of(axes)) == 2 and axes.get_xlabel().startswith(r"value in \$a")
    narrow = jn.Layer(np.ones((2, 2)), np.ones(2))
    axes = drawn(plot.parameters(narrow, np.array(["p", "q"]), np.array([7, 8])))
    assert axes.get_yticklabels()[3].get_text() == "q → 8"

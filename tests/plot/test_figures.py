import io

import jax
import numpy as np
import pytest

import jaxnn as jn
from jaxnn import plot
from tests.helpers import IRIS, IRIS_NET, LINE, sgd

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
    assert [text.get_text() for text in axes.texts] == ["1", "1", "0", "1"]
    assert axes.images[0].get_array().tolist() == [[0.5, 0.5], [0, 1]]


def test_costs_predictions_and_parameters(line):
    assert drawn(plot.cost_curves({"a": line, "b": [3, 2]})).lines[0].get_ydata()[0] == 16.5
    assert (
        drawn(
            plot.predicted_against_actual({"off": lambda x: 2 * x + 3}, LINE.x, LINE.y)
        ).get_title()
        == "off: RMSE 2"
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


@pytest.mark.parametrize("angle", range(0, 360, 40))
def test_no_two_labels_of_a_plane_overlap(angle):
    units, slopes = np.array([3e4, 1e-3]), [np.cos(np.radians(angle)), np.sin(np.radians(angle))]
    names = ("floor area in square feet", "dose", "price")
    figure = plot.fitted(lambda x: 4e5 * (x / units) @ slopes, POINTS * units, POINTS[:, 0], names)
    figure.draw_without_rendering()
    front = figure.axes[0]
    ticks = [
        axis.majorTicks[: len(axis.get_ticklocs())]
        for axis in (front.xaxis, front.yaxis, front.zaxis)
    ]
    assert min(map(len, ticks)) >= 2
    texts = [tick.label1 for own in ticks for tick in own]
    boxes = [text.get_window_extent() for text in texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)
    for axis in (front.xaxis, front.yaxis, front.zaxis):  # A slanted label's box is mostly empty.
        own = axis.label.get_window_extent()
        assert not any(box.padded(4).contains(*own.get_points().mean(axis=0)) for box in boxes)


@pytest.fixture(scope="module")
def sweep():
    recipes = [jn.Recipe(sgd(rate), steps=30) for rate in (0.01, 0.1, 100)]
    costs, watch = [jn.SquaredError(l2) for l2 in (0, 5)], {AWKWARD: "mse", "path": "params"}
    return jn.fit_many(jn.LinearRegression(), LINE, costs, recipes, seeds=range(2), watch=watch)


def test_a_diverged_run_does_not_flatten_the_others(sweep):
    axes = drawn(plot.cost_curves({"slow": sweep[0, 0, 0], "wild": sweep[0, 2, 0]}))
    assert legend_of(axes) == ["slow", "wild (diverged)"] and 16.5 < axes.get_ylim()[1] < 100


def test_a_watched_value_is_its_median_in_bands(sweep):
    axes = drawn(plot.watched(sweep[0]))
    assert axes.get_ylabel() == r"_\$\bad\$"
    expected = np.median(sweep[0, :2].watched[AWKWARD].values, axis=(0, 1))
    np.testing.assert_allclose(axes.lines[0].get_ydata(), expected)
    with pytest.raises(ValueError, match="one number can be drawn"):
        plot.watched(sweep, "path")


def test_a_heat_map_has_its_first_setting_down_the_side(sweep):
    axes = drawn(plot.heat_map(sweep, "l2", "learning_rate"))
    np.testing.assert_allclose(axes.images[0].get_array()[:, :2], sweep.cost[:, :2, 0])
    assert [text.get_text() for text in axes.get_xticklabels()] == ["0.01", "0.1", "100"]
    assert axes.texts[2].get_text() == "2 diverged"
    with pytest.raises(ValueError, match="a setting must be one of"):
        plot.heat_map(sweep, "hidden", "l2")


def test_contours_are_of_the_cost_and_the_path_is_the_descent(sweep):
    axes = drawn(plot.cost_contours(fit := sweep[0, 1, 0], LINE))
    np.testing.assert_allclose(
        axes.lines[0].get_xydata()[-1], np.hstack(jax.tree.map(np.ravel, fit.params))
    )
    contours = axes.collections[0]
    slope, intercept = contours.get_paths()[8].vertices[:3].T
    costs = ((np.outer(slope, LINE.x) + intercept[:, None] - LINE.y) ** 2).mean(axis=1) / 2
    np.testing.assert_allclose(costs, contours.levels[8], rtol=0.02)

    recipe = jn.Recipe(sgd(0.1), steps=20, scale=True)
    network = jn.fit(IRIS_NET, IRIS, recipe=recipe, watch={"path": "params"})
    assert drawn(plot.cost_contours(network, IRIS)).lines[0].get_xydata()[-1].tolist() == [0, 0]
    with pytest.raises(ValueError, match="needs snapshots"):
        plot.cost_contours(jn.fit(jn.LinearRegression(), LINE), LINE)


def test_weights_are_drawn_in_the_shape_of_a_row():
    images = np.random.default_rng(0).normal(size=(40, 2, 3))
    fit = jn.fit(jn.LinearRegression(), jn.Data(images, images[:, 1, 0]))
    np.testing.assert_allclose(
        drawn(plot.weight_images(fit)).images[0].get_array(), [[0, 0, 0], [1, 0, 0]], atol=1e-9
    )
    with pytest.raises(ValueError, match="height and width for 6 weights"):
        plot.weight_images(fit.params.weight)


@pytest.mark.long
def test_a_learning_curve_goes_by_the_training_rows():
    recipe = jn.Recipe(sgd(0.1), steps=5, validation=IRIS)
    runs = jn.fit_many(IRIS_NET, jn.datasets.subsets(IRIS, [90, 30]), None, recipe, seeds=range(3))
    axes = drawn(plot.learning_curve(runs))
    assert legend_of(axes) == ["training cost", "validation cost"]
    expected = np.column_stack([[30, 90], np.median(runs.validation_cost, axis=1)[::-1]])
    np.testing.assert_allclose(axes.lines[1].get_xydata(), expected)


def test_the_path_is_that_of_the_parameters_and_not_of_their_like():
    watch = {"slopes": jax.grad(jn.SquaredError()), "path": lambda params, *_: params}
    fit = jn.fit(jn.LinearRegression(), LINE, None, jn.Recipe(sgd(0.2), steps=300), watch=watch)
    np.testing.assert_allclose(
        drawn(plot.cost_contours(fit, LINE)).lines[0].get_xydata()[-1], [2, 1]
    )


def test_bands_begin_where_every_member_has_a_value():
    recipes = [jn.Recipe(sgd(0.01), steps=20, batch_size=size) for size in (None, 1)]
    runs = jn.fit_many(jn.LinearRegression(), LINE, recipe=recipes)
    assert drawn(plot.cost_spread(runs)).lines[0].get_xdata()[0] == 5

"""The figures of a table's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from jaxnn import plot
from jaxnn.costs import as_cost
from jaxnn.data import Data
from jaxnn.models import Layer
from jaxnn.plot import style
from jaxnn.tables.auto.blend import Blend
from jaxnn.tables.dataset import Dataset
from jaxnn.tables.report import Report
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population


def figures(report: Report) -> dict[str, Figure]:
    schema, y = report.model.schema, report.dataset.scored.y
    known = {f"{report.rows_name} rows": lambda x: report.outputs}
    made = {"cost": _of_costs(report)}
    if schema.classes:
        made["confusion"] = plot.confusion(known, y, y, classes=schema.classes)
    else:
        made["predictions"] = plot.predicted_against_actual(known, y, y, label=schema.target)
    if schema.classes and (rarer := report.rarer) is not None:
        name = f"{schema.target} = {schema.classes[rarer]}"
        made["threshold"] = plot.thresholds(y == rarer, report.outputs[:, rarer], name)
    label = f"rise in {report.rows_name} {report.loss_name} when the column is shuffled"
    made["importance"] = plot.largest(report.importance, label, by_size=False)
    if report.model.is_regression:
        made["coefficients"] = _of_coefficients(report.model.learner.params, report.dataset)  # type: ignore[union-attr]
    return made


def _of_costs(report: Report) -> Figure:
    """In the units of the report's loss if it can be, and for auto as means over the folds."""
    learner, (figure, [[axes]]) = report.model.learner, style.panels()
    groups: Sequence[Sequence[Fit]] = [[learner]] if isinstance(learner, Fit) else learner.networks
    first, unit = groups[0][0], report.loss_name
    if isinstance(learner, Blend) and learner.errors:  # Its recipes have different costs.
        unit = "error, on each recipe's own scale"
    names = ["training rows", "held-out rows"]
    if np.any(as_cost(first.cost_function).l2):
        names[0] += ", with the penalty"
    if not isinstance(first.recipe.validation, Data):
        names[1] += ", which pick the step to keep"
    legend = {}
    for number, (fits, colour) in enumerate(zip(groups, style.COLOURS, strict=False), 1):
        history = Population.of(fits).history
        curves = (history.cost, history.validation_cost)
        for name, costs, dashes in zip(names, curves, ("solid", "dashed"), strict=True):
            if costs is not None:
                mean = np.mean(costs, axis=0, dtype=float)
                loss = mean if report.model.schema.classes else np.sqrt(2 * np.abs(mean))
                label = f"recipe {number}: {name}" if len(groups) > 1 else name
                [legend[label]] = axes.plot(history.steps, loss, color=colour, linestyle=dashes)
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.08 * len(legend) * (high - low))  # Room for the legend.
    axes.xaxis.get_major_locator().set_params(integer=True, nbins=5)
    style.plain_ticks(axes.xaxis, axes.yaxis)
    style.finish(axes, "step", unit, legend)
    return figure


def _of_coefficients(layer: Layer, dataset: Dataset) -> Figure:
    """In the table's own units the bars could not be compared.

    Labels are set against the average one. Against a rare reference, all would seem to matter.
    """
    schema, weight, endings = dataset.schema, layer.weight, [""]
    if len(weight) > 1:
        weight, endings = weight[1:] - weight[0], [f" → {own}" for own in schema.classes[1:]]  # type: ignore[index]
    spreads, start = dataset.train.x.std(axis=0), 0
    effects: dict[str, float] = {}
    for column in schema.columns:
        own = slice(start, start := start + len(column.inputs))
        names, sizes = column.inputs, weight[:, own] * spreads[own]
        if column.shares:
            shares, of_labels = np.array(column.shares), np.pad(weight[:, own], ((0, 0), (1, 0)))
            if len(shares) > 2:
                names = [column.reference, *names]
                sizes = (of_labels - (of_labels @ shares)[:, None]) * np.sqrt(shares / (1 - shares))
        for ending, row in zip(endings, sizes, strict=True):
            effects |= {name + ending: size for name, size in zip(names, row, strict=True)}
    unit = f"log-odds against {schema.classes[0]}" if schema.classes else schema.target
    figure = plot.largest(effects, f"effect of one standard deviation on {unit}")
    if any(column.categories for column in schema.columns):
        note = "Each label is set against the other labels of its column."
        figure.supxlabel(note, fontsize=9, color="0.35")
    return figure

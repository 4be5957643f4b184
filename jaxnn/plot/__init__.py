"""Figures. Each function returns a Matplotlib `Figure` and touches no global state.

`fits` is a dict of named fits or plain prediction functions; one alone works too.
`populations` is the same for populations. Write a figure to a file with its `savefig`.
"""

from jaxnn.plot.modulation import boolean_map, output_against_h, transitions
from jaxnn.plot.predictions import confusion, decision_boundaries, fitted, predicted_against_actual
from jaxnn.plot.reports import largest, thresholds
from jaxnn.plot.sweeps import heat_map, learning_curve, penalty_path
from jaxnn.plot.training import cost_curves, cost_spread, share_solved, watched
from jaxnn.plot.weights import cost_contours, parameters, weight_images

__all__ = [
    "boolean_map",
    "confusion",
    "cost_contours",
    "cost_curves",
    "cost_spread",
    "decision_boundaries",
    "fitted",
    "heat_map",
    "largest",
    "learning_curve",
    "output_against_h",
    "parameters",
    "penalty_path",
    "predicted_against_actual",
    "share_solved",
    "thresholds",
    "transitions",
    "watched",
    "weight_images",
]

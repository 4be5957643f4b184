"""Figures. Each function returns a Matplotlib `Figure` and touches no global state.

`fits` is a dict of named fits or plain prediction functions; one alone works too.
"""

from jaxnn.plot.modulation import boolean_map, output_against_h, transitions
from jaxnn.plot.predictions import confusion, decision_boundaries, fitted, predicted_against_actual
from jaxnn.plot.training import cost_curves, cost_spread, parameters, share_solved

__all__ = [
    "boolean_map",
    "confusion",
    "cost_curves",
    "cost_spread",
    "decision_boundaries",
    "fitted",
    "output_against_h",
    "parameters",
    "predicted_against_actual",
    "share_solved",
    "transitions",
]

"""Train one small model or a hundred thousand in one call, on JAX and Optax."""

from jaxnn import datasets, io, metrics
from jaxnn.costs import Cost, CrossEntropy, SquaredError
from jaxnn.data import Data
from jaxnn.io import load, save
from jaxnn.models import (
    MLP,
    UESMANN,
    HInput,
    Layer,
    LinearRegression,
    LogisticRegression,
    Model,
    OutputBlending,
)
from jaxnn.population.fitting import fit_many
from jaxnn.population.results import Population
from jaxnn.population.trials import trials
from jaxnn.training.averaged_adam import averaged_adam
from jaxnn.training.defaults import default_recipe
from jaxnn.training.fitting import fit, resume
from jaxnn.training.newton import newton
from jaxnn.training.noise_adam import noise_adam
from jaxnn.training.optimizer import Optimizer, Schedule
from jaxnn.training.recipe import Recipe
from jaxnn.training.result import Fit, History
from jaxnn.training.status import ConvergenceWarning, Diverged, Interrupted, Status
from jaxnn.training.stopping import CostChange, GradientNorm, MaxError, MeanError, Patience
from jaxnn.training.validation import Validation

__all__ = [
    "MLP",
    "UESMANN",
    "ConvergenceWarning",
    "Cost",
    "CostChange",
    "CrossEntropy",
    "Data",
    "Diverged",
    "Fit",
    "GradientNorm",
    "HInput",
    "History",
    "Interrupted",
    "Layer",
    "LinearRegression",
    "LogisticRegression",
    "MaxError",
    "MeanError",
    "Model",
    "Optimizer",
    "OutputBlending",
    "Patience",
    "Population",
    "Recipe",
    "Schedule",
    "SquaredError",
    "Status",
    "Validation",
    "averaged_adam",
    "datasets",
    "default_recipe",
    "fit",
    "fit_many",
    "io",
    "load",
    "metrics",
    "newton",
    "noise_adam",
    "resume",
    "save",
    "trials",
]

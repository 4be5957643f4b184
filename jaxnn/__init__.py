"""Train one small model or a hundred thousand in one call, on JAX and Optax."""

import jaxnn.runtime.startup  # noqa: F401
from jaxnn import datasets, io, metrics
from jaxnn.costs import Cost, CrossEntropy, Gamma, Huber, Poisson, Quantile, SquaredError
from jaxnn.data import Data
from jaxnn.estimates.inference import inference
from jaxnn.estimates.table import Inference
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
from jaxnn.models.adapters import from_equinox, from_flax
from jaxnn.population.fitting import fit_many
from jaxnn.population.paths import PenaltyPath, penalty_path
from jaxnn.population.resuming import resume
from jaxnn.population.trials import trials
from jaxnn.training.fit import fit
from jaxnn.training.networks.averaged_adam import averaged_adam
from jaxnn.training.networks.noise_adam import noise_adam
from jaxnn.training.preparing.defaults import default_recipe
from jaxnn.training.recipe.optimizer import Optimizer, Schedule
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.status import ConvergenceWarning, Diverged, Interrupted, Status
from jaxnn.training.recipe.stopping import (
    CostChange,
    GradientNorm,
    MaxError,
    MeanError,
    Patience,
    Reading,
    StopRule,
)
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.recipe.watch import Watch
from jaxnn.training.regression.newton import newton
from jaxnn.training.results.fit import Fit
from jaxnn.training.results.population import Population
from jaxnn.training.results.records import History, Watched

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
    "Gamma",
    "GradientNorm",
    "HInput",
    "History",
    "Huber",
    "Inference",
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
    "PenaltyPath",
    "Poisson",
    "Population",
    "Quantile",
    "Reading",
    "Recipe",
    "Schedule",
    "SquaredError",
    "Status",
    "StopRule",
    "Validation",
    "Watch",
    "Watched",
    "averaged_adam",
    "datasets",
    "default_recipe",
    "fit",
    "fit_many",
    "from_equinox",
    "from_flax",
    "inference",
    "io",
    "load",
    "metrics",
    "newton",
    "noise_adam",
    "penalty_path",
    "resume",
    "save",
    "trials",
]

"""Conversions to and from Keras and scikit-learn, and comparisons with them.

TensorFlow is imported only by the functions that need it.
"""

from jaxnn.compare.keras_models import from_keras, keras_in_float64, to_keras
from jaxnn.compare.leaky_relu import LeakyReLU
from jaxnn.compare.sklearn_models import from_sklearn
from jaxnn.compare.steps import StepReport, compare_steps

__all__ = [
    "LeakyReLU",
    "StepReport",
    "compare_steps",
    "from_keras",
    "from_sklearn",
    "keras_in_float64",
    "to_keras",
]

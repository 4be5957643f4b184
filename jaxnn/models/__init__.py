"""Models: frozen values whose `init` and `apply` are pure functions."""

from jaxnn.models.binned import BinnedMLP
from jaxnn.models.layers import ACTIVATIONS, Layer
from jaxnn.models.linear import Linear, LinearRegression, LogisticRegression
from jaxnn.models.mlp import MLP, Network
from jaxnn.models.modulated import MODULATED, UESMANN, HInput, OutputBlending
from jaxnn.models.protocol import (
    Model,
    Params,
    gives_classes,
    has_log_link,
    has_own_equation,
    is_built_in,
    is_dense,
    is_modulated,
    is_weight,
    output_kind,
    outputs_of,
    weights_of,
)

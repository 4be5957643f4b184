"""Dense Keras networks as jaxnn models, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from jaxnn.models import ACTIVATIONS, MLP, Layer, Linear, Model, Params, output_kind

HOW_TO_INSTALL = 'run `pip install ".[tensorflow]"` in the jaxnn source folder'
_SAME_IN_BOTH = ("sigmoid", "tanh", "relu", "elu", "selu", "gelu", "silu", "softplus")
_KERAS_LEAKY_SLOPE, _JAX_LEAKY_SLOPE = 0.2, 0.01


def import_keras() -> Any:
    try:
        import keras
    except ImportError as error:
        raise ImportError(
            f"TensorFlow is missing ({error}). To get it, {HOW_TO_INSTALL}."
        ) from error
    return keras


@contextmanager
def keras_in_float64() -> Iterator[None]:
    """Keras keeps losses, penalties and learning rates in its global float type."""
    config = import_keras().config
    before = config.floatx(), config.dtype_policy()
    config.set_floatx("float64")
    config.set_dtype_policy("float64")
    try:
        yield
    finally:
        config.set_floatx(before[0])
        config.set_dtype_policy(before[1])


def from_keras(keras_model: Any) -> tuple[MLP, Params]:
    """The `MLP` and parameters of a built chain of `Dense` layers.

    Activation layers and `Dropout` may stand between them. The hidden layers must share one
    activation. Anything else is refused by name.
    """
    keras = import_keras()
    if not isinstance(keras_model, keras.Sequential | keras.Function) or not keras_model.built:
        raise ValueError(
            f"keras_model must be a built Sequential or functional model, got {keras_model!r}"
        )
    layers: list[Layer] = []
    activations: list[Any] = []
    for layer in _chain(keras_model):
        kind = type(layer).__name__ if type(layer).__module__.startswith("keras.") else None
        if kind == "Dense":
            if layer.lora_enabled or layer.quantization_mode:
                raise ValueError(
                    f"layer {layer.name!r} uses LoRA or quantization, which is unsupported"
                )
            kernel, *bias = layer.get_weights()
            layers.append(Layer(kernel.T.copy(), bias[0] if bias else np.zeros_like(kernel[0])))
            activations.append("identity")
        if (activation := _activation_of(layer, kind)) != "identity":
            if not activations or activations[-1] != "identity":
                raise ValueError(
                    f"layer {layer.name!r} must follow a Dense layer without an activation"
                )
            activations[-1] = activation
    if not layers:
        raise ValueError("keras_model has no Dense layer")
    *hidden, last = activations
    if len(set(hidden)) > 1 or "softmax" in hidden:
        raise ValueError(f"the hidden layers must share one activation, not softmax; got {hidden}")
    output = "linear" if last == "identity" else last
    if output not in ("linear", "sigmoid", "softmax") or (
        output == "softmax" and len(layers[-1].bias) == 1
    ):
        raise ValueError(
            f"the output must be linear, sigmoid or a softmax of 2 or more, got {last!r}"
        )
    sizes = tuple(len(layer.bias) for layer in layers[:-1])
    return MLP(sizes, hidden[0] if hidden else "identity", output), tuple(layers)


def _chain(keras_model: Any) -> list[Any]:
    """The layers after the input, if each feeds only the next."""
    if (
        len(keras_model.inputs) != 1
        or len(keras_model.inputs[0].shape) != 2
        or len(keras_model.outputs) != 1
    ):
        names = ", ".join(sorted({type(layer).__name__ for layer in keras_model.layers}))
        raise ValueError(
            f"keras_model must map one flat input to one output; its layers are {names}"
        )
    graph = getattr(keras_model, "_functional", None) or keras_model
    calls = [
        node.operation
        for depth in sorted(graph._nodes_by_depth, reverse=True)
        for node in graph._nodes_by_depth[depth]
    ]
    # Every supported layer has one input, so a branch needs a merging layer, which is refused.
    return [call for call in calls if type(call).__name__ != "InputLayer"]


def _activation_of(layer: Any, kind: str | None) -> Any:
    keras = import_keras()
    if kind in ("Dense", "Activation"):
        function = layer.activation
        if isinstance(function, keras.layers.Layer):
            return _activation_of(function, type(function).__name__)
        for name in ("linear", "softmax", "leaky_relu", *_SAME_IN_BOTH):
            if function is getattr(keras.activations, name):
                return {"linear": "identity", "leaky_relu": _leaky(_KERAS_LEAKY_SLOPE)}.get(
                    name, name
                )
        name = getattr(function, "__name__", function)
        raise ValueError(f"layer {layer.name!r} has the unsupported activation {name!r}")
    if kind == "Dropout":  # It does nothing in prediction.
        return "identity"
    if kind == "LeakyReLU":
        return _leaky(float(layer.negative_slope))
    if kind == "Softmax" and layer.axis in (-1, 1):
        return "softmax"
    if kind == "ReLU" and layer.max_value is None and not layer.threshold:
        return _leaky(float(layer.negative_slope)) if layer.negative_slope else "relu"
    detail = " with these settings" if kind in ("ReLU", "Softmax") else ""
    raise ValueError(
        f"layer {layer.name!r} is a {type(layer).__name__}, which is unsupported{detail}"
    )


def _leaky(slope: float) -> Any:
    if slope == _JAX_LEAKY_SLOPE:
        return "leaky_relu"
    if slope == _KERAS_LEAKY_SLOPE:
        return "leaky_relu_0.2"
    raise ValueError(f"a leaky ReLU's negative_slope must be 0.01 or 0.2, got {slope}")


def to_keras(model: Model, params: Params, *, logits: bool = False) -> Any:
    """An uncompiled `keras.Sequential` that computes a regression or an `MLP`, in its dtype.

    A gain is multiplied into the weights. With `logits`, the sigmoid or softmax is left off.
    """
    keras = import_keras()
    if not isinstance(model, Linear | MLP):
        raise ValueError(f"to_keras takes a regression or an MLP, got {type(model).__name__}")
    layers = [params] if isinstance(model, Linear) else list(params)
    output = output_kind(model, len(layers[-1].bias))
    dtype = np.asarray(layers[0].weight).dtype.name
    gain, use_bias = getattr(model, "gain", 1.0), getattr(model, "intercept", True)
    stack = keras.Sequential([keras.Input((layers[0].weight.shape[1],), dtype=dtype)])
    for number, layer in enumerate(jax.tree.map(np.asarray, layers), 1):
        is_last = number == len(layers)
        activation = (
            ("linear" if logits else output) if is_last else _keras_activation(model, dtype)
        )
        dense = keras.layers.Dense(len(layer.bias), activation, use_bias, "zeros", dtype=dtype)
        stack.add(dense)
        factor = 1 if is_last and output == "linear" else gain
        dense.set_weights([factor * layer.weight.T, factor * layer.bias][: 1 + use_bias])
    return stack


def _keras_activation(model: Any, dtype: str) -> Any:
    name = next((n for n, f in ACTIVATIONS.items() if model.activation in (n, f)), None)
    if name is None:
        raise ValueError(f"the activation {model.activation!r} has no counterpart in Keras")
    if name == "leaky_relu":
        return import_keras().layers.LeakyReLU(_JAX_LEAKY_SLOPE, dtype=dtype)
    return {"identity": "linear", "leaky_relu_0.2": "leaky_relu"}.get(name, name)

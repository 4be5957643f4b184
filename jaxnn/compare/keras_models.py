"""Dense Keras networks as jaxnn models, and back."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxnn.compare.agreement import Counterpart, Layers, require_agreement
from jaxnn.compare.leaky_relu import leaky_relu, slope_of
from jaxnn.models import ACTIVATIONS, MLP, Layer, Linear, Model, Params, gives_classes, output_kind
from jaxnn.shapes import Matrix

_SAME_IN_BOTH = ("sigmoid", "tanh", "relu", "elu", "selu", "gelu", "silu", "softplus")
_KERAS_LEAKY_SLOPE = 0.2  # Of the activation by name. The layer has a slope of its own.
_OUR_NAMES = {"linear": "identity", "leaky_relu": leaky_relu(_KERAS_LEAKY_SLOPE)}


def import_keras() -> Any:
    try:
        import keras
    except ImportError as error:
        remedy = 'run `pip install ".[tensorflow]"` in the jaxnn source folder'
        raise ImportError(f"TensorFlow is missing ({error}). To get it, {remedy}.") from error
    return keras


@contextmanager
def keras_in_float64() -> Iterator[None]:
    """Within this `with` block, Keras's global float type is float64.

    Keras keeps losses, penalties and learning rates in that type, whatever its layers use.

    >>> import keras
    >>> from jaxnn.compare import keras_in_float64
    >>> with keras_in_float64():
    ...     print(keras.config.floatx())
    float64
    """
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
    activation. Anything else is refused by name, and so is a model whose outputs on a few test
    rows are not those of its layers.

    >>> import keras
    >>> from jaxnn.compare import from_keras
    >>> layers = [keras.Input((3,)), keras.layers.Dense(4, "tanh"), keras.layers.Dense(1)]
    >>> model, params = from_keras(keras.Sequential(layers))
    >>> model.hidden, model.activation, params[0].weight.shape
    ((4,), 'tanh', (4, 3))
    """
    keras = import_keras()
    is_graph = isinstance(keras_model, keras.Sequential | keras.Function)
    if not (is_graph and isinstance(keras_model, keras.Model) and keras_model.built):
        raise ValueError(
            f"keras_model must be a built Sequential or functional model, got {keras_model!r}"
        )
    layers: list[Layer] = []
    activations: list[Any] = []
    dense_layers, chain = [], _chain(keras_model)
    for layer in chain:
        kind = type(layer).__name__ if type(layer).__module__.startswith("keras.") else None
        if kind == "Dense":
            if layer.lora_enabled or layer.quantization_mode:
                raise ValueError(
                    f"layer {layer.name!r} uses LoRA or quantization, which is unsupported"
                )
            dense_layers.append(layer)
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
    if len(set(hidden)) > 1 or {"softmax", "exponential"} & set(hidden):
        raise ValueError(
            f"the hidden layers must share one activation, not softmax or exponential; got {hidden}"
        )
    output = {"identity": "linear", "exponential": "exp"}.get(last, last)
    is_softmax = output == "softmax" and len(layers[-1].bias) != 1
    if output not in ("linear", "sigmoid", "exp") and not is_softmax:
        raise ValueError(
            f"the output must be linear, exponential, sigmoid or a softmax of 2 or more, "
            f"got {last!r}"
        )
    sizes = tuple(len(layer.bias) for layer in layers[:-1])
    model = MLP(sizes, hidden[0] if hidden else "identity", output)

    input_dtype = keras_model.inputs[0].dtype
    dtypes = [layer.compute_dtype for layer in chain]
    if jnp.issubdtype(input_dtype, jnp.floating):
        dtypes.append(input_dtype)
    source = Counterpart(
        "keras_model",
        "It does more than its layers say, such as in a call of its own or through training=True.",
        partial(_outputs, keras_model),
        partial(_outputs_with, keras_model, dense_layers),
        dtypes,
        input_dtype,
    )
    require_agreement(model, layers, source)
    own, plain = type(keras_model), keras.Model
    if own.predict is not plain.predict or own.predict_step is not plain.predict_step:
        advice = "It overrides predict or predict_step."
        predict = keras_in_float64()(partial(keras_model.predict, verbose=0))
        source = replace(source, advice=advice, outputs=predict, outputs_with=None)
        require_agreement(model, layers, source)
    return model, tuple(layers)


def _outputs(keras_model: Any, x: Matrix, stand_ins: Any = ()) -> Matrix:
    """With `stand_ins`, pairs of a variable and a value. The model's state stays as it is."""
    keras = import_keras()
    # On a GPU, TensorFlow rounds float32 products to 10 bits.
    device = keras.device("cpu:0") if keras.backend.backend() == "tensorflow" else nullcontext()
    with device, keras.StatelessScope(stand_ins):
        outputs = keras_model(x.astype(keras_model.inputs[0].dtype))
        return keras.ops.convert_to_numpy(keras.tree.flatten(outputs)[0])


def _outputs_with(keras_model: Any, dense_layers: list[Any], layers: Layers, x: Matrix) -> Matrix:
    stand_ins: list[tuple[Any, np.ndarray]] = []
    for dense, layer in zip(dense_layers, layers, strict=True):
        stand_ins += zip(dense.weights, (layer.weight.T, layer.bias), strict=False)
    return _outputs(keras_model, x, stand_ins)


def _chain(keras_model: Any) -> list[Any]:
    """The layers after the input, if each feeds only the next."""
    inputs = keras_model.inputs
    if len(inputs) != 1 or len(inputs[0].shape) != 2 or len(keras_model.outputs) != 1:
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
        for name in ("linear", "softmax", "exponential", "leaky_relu", *_SAME_IN_BOTH):
            if function is getattr(keras.activations, name):
                return _OUR_NAMES.get(name, name)
        name = getattr(function, "__name__", function)
        raise ValueError(f"layer {layer.name!r} has the unsupported activation {name!r}")
    if kind == "Dropout":  # It does nothing in prediction.
        return "identity"
    if kind == "Softmax" and layer.axis in (-1, 1):
        return "softmax"
    if kind == "LeakyReLU" or (kind == "ReLU" and layer.max_value is None and not layer.threshold):
        return leaky_relu(layer.negative_slope)
    detail = " with these settings" if kind in ("ReLU", "Softmax") else ""
    raise ValueError(
        f"layer {layer.name!r} is a {type(layer).__name__}, which is unsupported{detail}"
    )


def to_keras(model: Model, params: Params, *, logits: bool = False) -> Any:
    """An uncompiled `keras.Sequential` that computes a regression or an `MLP`.

    It takes its inputs and computes in the dtype of `params`, and is refused unless it agrees
    with `model` on a few test rows. A gain is multiplied into the weights. With `logits`, the
    sigmoid or softmax is left off.

    >>> import keras
    >>> from jaxnn.compare import to_keras
    >>> layer = jn.Layer(weight=np.array([[2.0]]), bias=np.array([1.0]))
    >>> theirs = to_keras(jn.LinearRegression(), layer)
    >>> isinstance(theirs, keras.Sequential), theirs.predict(np.array([[10.0]]), verbose=0)
    (True, array([[21.]]))
    """
    if not isinstance(model, Linear | MLP):
        raise ValueError(f"to_keras takes a regression or an MLP, got {type(model).__name__}")
    given = [params] if isinstance(model, Linear) else params
    dtype = np.result_type(*(np.asarray(leaf) for layer in given for leaf in layer))
    if not jnp.issubdtype(dtype, jnp.floating):
        dtype = np.dtype(np.float64)
    layers = [Layer(*(np.asarray(leaf, dtype) for leaf in layer)) for layer in given]
    stack = _sequential(model, layers, logits)
    export = Counterpart(
        "the Keras model",
        f"Either {type(model).__name__} does more than its layers say, or this Keras backend does "
        f"not compute in {dtype.name}.",
        partial(_outputs, stack),
        lambda others, x: _outputs(_sequential(model, others, logits), x),
        [dtype.name],
        dtype.name,
    )
    require_agreement(model, layers, export, "logits" if logits else "apply")
    if dtype == np.float64:
        # These round arrays to Keras's global float type before the model sees them. Wrapping
        # them on the instance leaves a plain Sequential, whose file loads without jaxnn.
        for method in ("predict", "evaluate", "fit"):
            setattr(stack, method, keras_in_float64()(getattr(stack, method)))
    return stack


def _sequential(model: Linear | MLP, layers: Layers, logits: bool) -> Any:
    keras, dtype = import_keras(), layers[0].weight.dtype.name
    output = output_kind(model, len(layers[-1].bias))
    gain, use_bias = getattr(model, "gain", 1.0), getattr(model, "intercept", True)
    stack = [keras.Input((layers[0].weight.shape[1],), dtype=dtype)]
    weights = []
    for number, layer in enumerate(layers, 1):
        if number < len(layers):
            activation, factor = _keras_activation(model, dtype), gain
        else:
            activation = "linear" if logits else {"exp": "exponential"}.get(output, output)
            factor = gain if gives_classes(model) else 1
        units = len(layer.bias)
        stack.append(keras.layers.Dense(units, activation, use_bias, "zeros", dtype=dtype))
        weights.append(factor * layer.weight.T)
        if use_bias:
            weights.append(factor * layer.bias)
    network = keras.Sequential(stack)
    network.set_weights(weights)
    return network


def _keras_activation(model: Any, dtype: str) -> Any:
    name = next((n for n, f in ACTIVATIONS.items() if model.activation in (n, f)), None)
    slope = slope_of(name or model.activation)
    if slope == _KERAS_LEAKY_SLOPE:
        return "leaky_relu"
    if slope is not None:
        return import_keras().layers.LeakyReLU(slope, dtype=dtype)
    if name is None:
        raise ValueError(f"the activation {model.activation!r} has no counterpart in Keras")
    return "linear" if name == "identity" else name

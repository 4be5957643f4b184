"""The `.net` files of James Finnis's uesmanncpp. docs/formats.md gives the layout."""

import itertools
import os

import numpy as np

from jaxnn.models import ACTIVATIONS, MLP, UESMANN, HInput, Layer, Network, OutputBlending, Params
from jaxnn.models.mlp import MAX_HIDDEN_LAYERS
from jaxnn.runtime.atomic import PathLike, write_atomically

_KINDS: dict[int, type[Network]] = {1000: MLP, 1001: OutputBlending, 1002: HInput, 1003: UESMANN}


def read_uesmann(path: PathLike) -> tuple[Network, Params]:
    """The pair `(model, params)` in a `.net` file of the UESMANN C++ library, in float64.

    >>> params = (jn.Layer(weight=np.array([[2.0, 3.0]]), bias=np.array([1.0])),)
    >>> jn.io.write_uesmann("tiny.net", jn.UESMANN(hidden=()), params)
    >>> model, params = jn.io.read_uesmann("tiny.net")
    >>> type(model).__name__, params[0].weight
    ('UESMANN', array([[2., 3.]]))
    """
    with open(path, "rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        code, n_layers = np.frombuffer(file.read(8).ljust(8, b"\0"), "<u4").tolist()
        if code not in _KINDS or not 2 <= n_layers <= MAX_HIDDEN_LAYERS + 2:
            raise ValueError(
                f"{path} is not a .net file: it gives kind {code} and {n_layers} layers"
            )
        sizes = np.frombuffer(file.read(4 * n_layers).ljust(4 * n_layers, b"\0"), "<u4").tolist()
        if 0 in sizes:
            raise ValueError(f"{path} is truncated or damaged: its layer sizes are {sizes}")
        kind = _KINDS[code]
        if kind is HInput:
            sizes[0] += 1
        shapes = [(units, 1 + fan_in) for fan_in, units in itertools.pairwise(sizes)]
        counts = [sizes[0], *(units * columns for units, columns in shapes)]
        n_nets = 2 if kind is OutputBlending else 1
        claimed = 8 + 4 * n_layers + 8 * n_nets * sum(counts)
        if claimed != file_size:
            raise ValueError(
                f"{path} is truncated or damaged: layers of {sizes} take {claimed:,} bytes, "
                f"and it has {file_size:,}"
            )
        values = np.frombuffer(file.read(), "<f8").reshape(n_nets, -1)

    def layers(net: np.ndarray) -> tuple[Layer, ...]:
        parts = np.split(net, np.cumsum(counts)[:-1])[1:]
        blocks = (part.reshape(shape) for part, shape in zip(parts, shapes, strict=True))
        return tuple(Layer(block[:, 1:].copy(), block[:, 0].copy()) for block in blocks)

    model = kind(hidden=tuple(sizes[1:-1]), activation="sigmoid", output="sigmoid")
    return model, tuple(map(layers, values)) if n_nets == 2 else layers(values[0])


def write_uesmann(path: PathLike, model: Network, params: Params) -> None:
    """Write a `.net` file for the UESMANN C++ library, atomically.

    The model is an `MLP` or a modulated network, with sigmoid units throughout. A gain is
    multiplied into the weights and biases.

    >>> params = (jn.Layer(weight=np.array([[2.0, 3.0]]), bias=np.array([1.0])),)
    >>> jn.io.write_uesmann("tiny.net", jn.UESMANN(hidden=(), gain=10), params)
    >>> jn.io.read_uesmann("tiny.net")[1]
    (Layer(weight=array([[20., 30.]]), bias=array([10.])),)
    """
    code = next((code for code, kind in _KINDS.items() if type(model) is kind), None)
    sigmoid = ("sigmoid", ACTIVATIONS["sigmoid"])
    if code is None or model.activation not in sigmoid or model.output != "sigmoid":
        raise ValueError(f"model must be a network of sigmoid units throughout, got {model!r}")
    nets = params if isinstance(model, OutputBlending) else (params,)
    sizes = [np.shape(nets[0][0].weight)[1], *model.hidden, len(nets[0][-1].bias)]
    wanted = [(units, fan_in) for fan_in, units in itertools.pairwise(sizes)]
    values = []
    for layers in nets:
        if (given := [np.shape(layer.weight) for layer in layers]) != wanted:
            raise ValueError(f"params must have weights of shapes {wanted}, got {given}")
        values.append(np.zeros(sizes[0]))
        values += [np.column_stack([layer.bias, layer.weight]).ravel() for layer in layers]
    if isinstance(model, HInput):
        sizes[0] -= 1
    header = np.array([code, len(sizes), *sizes], "<u4")
    body = (model.gain * np.concatenate(values)).astype("<f8")
    write_atomically(path, header.tobytes() + body.tobytes())

"""Reads and steps a user's compiled Keras model in jaxnn's terms, and then puts it back."""

from typing import Any, Self

import jax
import numpy as np

from jaxnn.compare.keras_models import import_keras
from jaxnn.data import Data
from jaxnn.models import Params


class KerasProbe:
    """Its weights are those of `like`, in order, with each matrix transposed."""

    def __init__(self, keras_model: Any, like: Params, has_bias: bool) -> None:
        if import_keras().backend.backend() != "tensorflow":
            raise ValueError("comparing steps needs Keras's TensorFlow backend")
        if getattr(keras_model, "optimizer", None) is None or not keras_model.built:
            raise ValueError("keras_model must be built, and compiled with a loss and an optimizer")
        self.model, self.optimizer = keras_model, keras_model.optimizer
        self._like, self._unused = like, [] if has_bias else [np.zeros(like.bias.shape)]
        wanted = [leaf.shape[::-1] for leaf in jax.tree.leaves(like)][: None if has_bias else 1]
        if (given := [tuple(v.shape) for v in keras_model.trainable_weights]) != wanted:
            raise ValueError(f"keras_model's trainable weights must be {wanted}, got {given}")
        self.dtype = keras_model.trainable_weights[0].dtype

    def __enter__(self) -> Self:
        if not self.optimizer.built:
            self.optimizer.build(self.model.trainable_weights)
        self._saved = [(v, v.numpy()) for v in (*self.model.variables, *self.optimizer.variables)]
        # A new optimizer of the same settings shows what its state was before any training.
        fresh = type(self.optimizer).from_config(self.optimizer.get_config())
        fresh.build(self.model.trainable_weights)
        for variable, start in zip(self.optimizer.variables, fresh.variables, strict=True):
            if variable.name != "learning_rate":
                variable.assign(start)
        return self

    def __exit__(self, *_: object) -> None:
        for variable, value in self._saved:
            variable.assign(value)

    @property
    def params(self) -> Params:
        return self._as_params(self.model.trainable_weights)

    @params.setter
    def params(self, params: Params) -> None:
        for variable, leaf in zip(
            self.model.trainable_weights, jax.tree.leaves(params), strict=False
        ):
            variable.assign(np.asarray(leaf, self.dtype).T)

    @property
    def gives_logits(self) -> bool:
        """Whether the last layer leaves off any sigmoid or softmax."""
        activation = getattr(self.model.layers[-1], "activation", None)
        return activation is import_keras().activations.linear

    def measure(self, batch: Data) -> tuple[np.ndarray, float, float, Params]:
        """Outputs, cost, the penalty within that cost, and the gradient."""
        import tensorflow as tf

        x, y, weight = jax.tree.map(tf.constant, self._inputs(batch))
        with tf.GradientTape() as tape:
            outputs = self.model(x, training=True)
            cost = self.model.compute_loss(x, y, outputs, weight)
        gradient = tape.gradient(cost, self.model.trainable_weights, unconnected_gradients="zero")
        return (
            outputs.numpy(),
            float(cost),
            sum(map(float, self.model.losses)),
            self._as_params(gradient),
        )

    def step(self, batch: Data) -> None:
        self.model.train_on_batch(*self._inputs(batch))

    def _inputs(self, batch: Data) -> tuple[Any, Any, Any]:
        x, y, h, weight = jax.tree.map(
            lambda a: a.astype(self.dtype), (batch.x, batch.y, batch.h, batch.weight)
        )
        n_outputs = jax.tree.leaves(self._like)[-1].shape[0]
        loss = self.model.loss
        is_sparse = "sparse" in str(getattr(loss, "name", getattr(loss, "__name__", loss)))
        if is_sparse:
            y = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
        elif y.shape[1] != n_outputs:
            y = (y == np.arange(n_outputs)).astype(self.dtype)
        return x if h is None else (x, h[:, None]), y, weight

    def _as_params(self, tensors: Any) -> Params:
        leaves = [tensor.numpy().T for tensor in tensors] + self._unused
        return jax.tree.unflatten(jax.tree.structure(self._like), leaves)

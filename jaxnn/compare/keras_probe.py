"""Reads and steps a user's compiled Keras model in jaxnn's terms, and then puts it back."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, Self
from unittest.mock import patch

import jax
import numpy as np

from jaxnn.compare.keras_models import import_keras
from jaxnn.data import Data
from jaxnn.models import Params
from jaxnn.shapes import Matrix, PerRow


class Term(NamedTuple):
    """A cost, or a part of one, with its gradient."""

    value: float
    gradient: Params


class KerasProbe:
    """Its weights are those of `like`, in order, with each matrix transposed."""

    def __init__(self, keras_model: Any, like: Params, has_bias: bool) -> None:
        if import_keras().backend.backend() != "tensorflow":
            raise ValueError("comparing steps needs Keras's TensorFlow backend")
        if getattr(keras_model, "optimizer", None) is None or not keras_model.built:
            raise ValueError("keras_model must be built, and compiled with a loss and an optimizer")
        self.model, self.optimizer = keras_model, keras_model.optimizer
        self._like, self._unused = like, []
        wanted = [leaf.shape[::-1] for leaf in jax.tree.leaves(like)]
        if not has_bias:
            wanted, self._unused = wanted[:1], [np.zeros(like.bias.shape)]
        if (given := [tuple(v.shape) for v in keras_model.trainable_weights]) != wanted:
            raise ValueError(f"keras_model's trainable weights must be {wanted}, got {given}")
        self.dtype = keras_model.trainable_weights[0].dtype
        self._n_outputs = jax.tree.leaves(like)[-1].shape[0]
        self._is_sparse: bool | None = None

    def __enter__(self) -> Self:
        model = self.model
        with ExitStack() as undo:
            for variable in (*model.variables, *model.metrics_variables):
                undo.callback(variable.assign, variable.numpy())
            # The user's optimizer and compiled metrics sit out, so they are not even built.
            stand_ins = {"optimizer": self.fresh_optimizer(), "_compile_metrics": None}
            # Attributes set through `vars` go behind the back of Keras's tracking.
            undo.enter_context(patch.dict(vars(model), stand_ins, train_function=None))
            if model._compile_loss is not None:  # It adapts to the first targets that it sees.
                undo.enter_context(patch.dict(vars(model._compile_loss)))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def fresh_optimizer(self, **changes: Any) -> Any:
        """The user's optimizer as it was before any training, but for `changes` to its settings."""
        own = self.optimizer
        with patch.dict(vars(own), _learning_rate=None):  # A user's schedule may have no config.
            config = own.get_config()
        if "learning_rate" in config:
            config["learning_rate"] = changes.pop("learning_rate", self.learning_rate)
        fresh = type(own).from_config(config)
        # A config leaves out what is exempt from weight decay, and may miss a subclass's settings.
        for name, value in vars(own).items():
            is_setting = isinstance(value, int | float) and name != "built" and name[0] != "_"
            if is_setting or name.startswith("_exclude_from_weight_decay"):
                vars(fresh)[name] = value
        vars(fresh).update(changes)
        fresh.build(self.model.trainable_weights)
        return fresh

    @property
    def learning_rate(self) -> Any:
        """A number, or a schedule."""
        rate = self.optimizer._learning_rate
        return rate if callable(rate) else float(rate)

    @property
    def params(self) -> Params:
        return self._as_params(self.model.trainable_weights)

    @params.setter
    def params(self, params: Params) -> None:
        leaves = jax.tree.leaves(params)
        for variable, leaf in zip(self.model.trainable_weights, leaves, strict=False):
            variable.assign(np.asarray(leaf, self.dtype).T)

    @property
    def gives_logits(self) -> bool:
        """Whether the last layer leaves off any sigmoid or softmax."""
        activation = getattr(self.model.layers[-1], "activation", None)
        return activation is import_keras().activations.linear

    def outputs(self, batch: Data) -> Matrix:
        return self._forward(self._inputs(batch)).numpy()

    def cost(self, batch: Data) -> Term:
        """The loss and the penalty together."""
        return self._term(partial(self._cost, batch, self._takes_labels(batch)))

    def penalty(self, batch: Data) -> Term:
        def total() -> Any:
            self._forward(self._inputs(batch))  # Penalties on activity are those of the last call.
            ops = import_keras().ops
            parts = [ops.sum(ops.cast(part, self.dtype)) for part in self.model.losses]
            return sum(parts, ops.zeros((), self.dtype))

        return self._term(total)

    def step(self, batch: Data) -> None:
        """One step of the model's own training."""
        self.model.train_on_batch(*self._arrays(batch, self._takes_labels(batch)))

    def step_with(self, optimizer: Any, batch: Data) -> None:
        """One step of another optimizer. Nothing is compiled, so its settings may keep changing."""
        _, gradient = self._taped(partial(self._cost, batch, self._takes_labels(batch)))
        optimizer.apply(gradient, self.model.trainable_weights)

    def _takes_labels(self, batch: Data) -> bool:
        """Whether the loss is sparse. It may have any name, so offer it one-hot rows, once."""
        import tensorflow as tf

        if self._is_sparse is None:
            # More rows than outputs, or targets of the wrong shape could broadcast.
            rows = batch.take(np.arange(self._n_outputs + 1) % len(batch.x))
            try:
                self._cost(rows, as_labels=False)
                self._is_sparse = False
            except ValueError, tf.errors.InvalidArgumentError:
                self._is_sparse = True
        return self._is_sparse

    def _cost(self, batch: Data, as_labels: bool) -> Any:
        import tensorflow as tf

        x, y, weight = jax.tree.map(tf.constant, self._arrays(batch, as_labels))
        return self.model.compute_loss(x, y, self._forward(x), weight)

    def _forward(self, x: Any) -> Any:
        return self.model(x, training=True)

    def _taped(self, function: Callable[[], Any]) -> tuple[Any, list[Any]]:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            value = function()
        weights = [variable.value for variable in self.model.trainable_weights]
        return value, tape.gradient(value, weights, unconnected_gradients="zero")

    def _term(self, function: Callable[[], Any]) -> Term:
        value, gradient = self._taped(function)
        return Term(float(value), self._as_params(gradient))

    def _inputs(self, batch: Data) -> Matrix | tuple[Matrix, Matrix]:
        x = batch.x.astype(self.dtype)
        return x if batch.h is None else (x, batch.h[:, None].astype(self.dtype))

    def _arrays(self, batch: Data, as_labels: bool) -> tuple[Any, Matrix | PerRow, PerRow | None]:
        """Inputs, targets and row weights, as Keras takes them."""
        y = batch.y
        if as_labels:
            y = y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0]
        elif y.shape[1] != self._n_outputs:
            y = y == np.arange(self._n_outputs)
        weight = None if batch.weight is None else batch.weight.astype(self.dtype)
        return self._inputs(batch), y.astype(self.dtype), weight

    def _as_params(self, tensors: Any) -> Params:
        leaves = [tensor.numpy().T for tensor in tensors] + self._unused
        return jax.tree.unflatten(jax.tree.structure(self._like), leaves)

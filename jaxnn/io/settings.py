"""Settings as JSON and back.

A file can name only what the tables below list, so loading imports and runs nothing of its
choosing. Anything else is stored by name alone, and the caller passes it to `load`.
"""

import itertools
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import optax

from jaxnn import models
from jaxnn.costs import Cost
from jaxnn.data import Data
from jaxnn.io.container import Arrays
from jaxnn.models.protocol import FromLogits
from jaxnn.ownership import is_stock
from jaxnn.runtime.memory import identity_of
from jaxnn.sparse import as_csr, is_sparse
from jaxnn.training.networks.averaged_adam import averaged_adam
from jaxnn.training.networks.noise_adam import noise_adam
from jaxnn.training.networks.schedules import geometric, warm_cosine
from jaxnn.training.networks.selecting_adam import selecting_adam
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.optimizer import Call
from jaxnn.training.recipe.recipe import Recipe
from jaxnn.training.recipe.stopping import StopRule
from jaxnn.training.recipe.validation import Validation
from jaxnn.training.recipe.watch import Watch
from jaxnn.training.regression.newton import newton
from jaxnn.training.scaling.scaling import Scaling


def _family(base: type) -> list[type]:
    return [base, *itertools.chain.from_iterable(map(_family, base.__subclasses__()))]


_CLASSES: dict[str, Any] = {
    kind.__name__: kind
    for base in (
        FromLogits,
        Cost,
        StopRule,
        Call,
        Recipe,
        Validation,
        Watch,
        Data,
        Scaling,
        Problem,
    )
    for kind in _family(base)  # So a new built-in model, cost or rule needs no listing.
    if is_stock(kind) and is_dataclass(kind) and not kind.__name__.startswith("_")
}
_CLASSES["Layer"] = models.Layer
_PLAIN = (int, float, str)
_OPTAX = """adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan amsgrad fromage lamb
lars lbfgs lion nadam nadamw novograd radam rmsprop rprop sgd sign_sgd sm3 yogi constant_schedule
cosine_decay_schedule cosine_onecycle_schedule exponential_decay linear_onecycle_schedule
linear_schedule polynomial_schedule warmup_constant_schedule warmup_cosine_decay_schedule
warmup_exponential_decay_schedule"""
_OURS: Any = (averaged_adam, geometric, newton, noise_adam, selecting_adam, warm_cosine)
_FUNCTIONS: dict[str, Any] = {
    **{own.__name__: own for own in _OURS},
    **models.ACTIVATIONS,
    **{f"optax.{name}": getattr(optax, name) for name in _OPTAX.split() if hasattr(optax, name)},
}
_FUNCTION_NAMES = {id(function): name for name, function in _FUNCTIONS.items()}


class Encoder:
    """Turns settings into JSON values, and gathers their arrays in `arrays`."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._names: dict[object, str] = {}
        self.custom: dict[str, Any] = {}  # By the keyword under which `load` takes each.

    def __call__(self, value: Any, field: str = "") -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if type(value) is tuple:
            return [self(item, field) for item in value]
        if type(value) is list:
            return {"list": self(tuple(value), field)}
        if type(value) is dict:
            return {"dict": [[self(key), self(item, str(key))] for key, item in value.items()]}
        if is_sparse(value):
            table = as_csr(value)
            return {"sparse": self(((table.data, table.indices, table.indptr), table.shape), field)}
        if isinstance(value, np.ndarray) and value.dtype.kind in "UOMmT":  # Labels and names.
            items = (value.astype(str) if value.dtype.kind in "Mm" else value).tolist()
            return {
                "labels": self(tuple(items), field),
                "dtype": "T" if value.dtype.kind == "T" else str(value.dtype).rstrip("0123456789"),
            }
        if isinstance(value, np.ndarray):
            # The problems of a sweep share their validation and watched rows.
            name = self._names.setdefault(
                identity_of(value), f"settings.{len(self.arrays)}.{field}"
            )
            self.arrays.setdefault(name, value)
            return {"array": name}
        if id(value) in _FUNCTION_NAMES:
            return {"function": _FUNCTION_NAMES[id(value)]}
        if _CLASSES.get(type(value).__name__) is not type(value):
            return self._by_name(value, field)
        if isinstance(value, Call):
            parts = {name: self(argument, name) for name, argument in value.items}
            parts["factory"] = self(value.factory, field)
        elif isinstance(value, models.Layer):
            parts = {name: self(part, name) for name, part in value._asdict().items()}
        else:
            names = (each.name for each in fields(value) if each.metadata.get("saved", True))
            parts = {name: self(getattr(value, name), name) for name in names}
        return {"class": type(value).__name__, "fields": parts}

    def _by_name(self, value: Any, field: str) -> dict[str, Any]:
        keyword, number = field, 1
        while self.custom.setdefault(keyword, value) is not value and not _equal(
            self.custom[keyword], value
        ):
            number += 1
            keyword = f"{field}_{number}"
        node = {"custom": keyword, "name": getattr(value, "__name__", type(value).__name__)}
        if is_dataclass(value):  # So that `load` can tell one instance from another.
            own = {each.name: getattr(value, each.name, None) for each in fields(value)}
            plain = {k: self(v) for k, v in own.items() if isinstance(v, _PLAIN)}
            return node | {"arguments": plain}
        return node


def _equal(a: Any, b: Any) -> bool:
    """A dataclass's `==` overlooks attributes that are not fields, and fails on arrays."""
    try:
        return bool(a == b and getattr(a, "__dict__", None) == getattr(b, "__dict__", None))
    except ValueError:
        return False


class Decoder:
    """The inverse of `Encoder`. Each class checks its own fields as it is built."""

    def __init__(self, arrays: Arrays, custom: Mapping[str, Any]) -> None:
        encode = Encoder()  # It gives the custom values in a list the keywords that `save` gave.
        for keyword in ("model", "cost"):
            if type(custom.get(keyword)) in (list, tuple):
                encode(list(custom[keyword]), keyword)
                custom = {name: value for name, value in custom.items() if name != keyword}
        self._arrays, self._custom = arrays, {**encode.custom, **custom}
        self.unused = set(custom)

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(self, node))
        if not isinstance(node, dict):
            return node
        if "list" in node:
            return list(self(node["list"]))
        if "dict" in node:
            return dict(self(node["dict"]))
        if "labels" in node:
            return np.array(self(node["labels"]), node["dtype"].rstrip("0123456789"))
        if "array" in node:
            return self._arrays[node["array"]]
        if "sparse" in node:
            from jaxnn.sparse.csr import Csr

            (table := Csr(*self(node["sparse"]))).check_format()
            return table
        if "function" in node:
            return _FUNCTIONS[node["function"]]
        if "custom" in node:
            return self._given(node["custom"], node["name"], node.get("arguments", {}))
        return _CLASSES[node["class"]](
            **{name: self(part) for name, part in node["fields"].items()}
        )

    def _given(self, keyword: str, name: str, arguments: dict[str, object]) -> object:
        listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        wanted = f"it uses a custom {keyword}, {name!r}" + (f" with {listed}" if listed else "")
        if keyword not in self._custom:
            raise ValueError(
                f"{wanted}, which a file cannot hold; pass it as load(path, {keyword}=...)"
            )
        given = self._custom[keyword]
        for key, saved in arguments.items():
            own = getattr(given, key, saved)
            if isinstance(own, _PLAIN) and own != saved and saved == saved:  # Not NaN.
                raise ValueError(f"{wanted}, but was given one with {key}={own!r}")
        self.unused.discard(keyword)
        return given

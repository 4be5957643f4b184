"""Finds the models and costs that a package defines."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from jaxnn.costs import Cost
from jaxnn.runtime.signatures import signature_of
from jaxnn.testing.subjects import is_model, name_of


def discover(package: str) -> dict[str, str]:
    """The "file:line" of each public model class, cost class and cost function, by full name."""
    found = {}
    for module in _modules(importlib.import_module(package)):
        for name, member in vars(module).items():
            is_own = getattr(member, "__module__", None) == module.__name__
            if is_own and not name.startswith("_") and _needs_checks(member):
                line = inspect.getsourcelines(member)[1]
                found[name_of(member)] = f"{inspect.getsourcefile(member)}:{line}"
    return found


def _modules(module: ModuleType) -> Iterator[ModuleType]:
    yield module
    for info in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if info.name not in ("__main__", "conftest", "tests") and not info.name.startswith("test_"):
            yield from _modules(importlib.import_module(f"{module.__name__}.{info.name}"))


def _needs_checks(member: object) -> bool:
    if inspect.isfunction(member):
        return _takes_cost_arguments(member, skip=0)
    if not inspect.isclass(member) or inspect.isabstract(member) or member is Cost:
        return False
    if getattr(member, "_is_protocol", False):
        return False
    return is_model(member) or _takes_cost_arguments(member.__call__, skip=1)


def _takes_cost_arguments(function: object, skip: int) -> bool:
    if not inspect.isfunction(function):
        return False
    return list(signature_of(function).parameters)[skip:][:3] == ["params", "model", "data"]

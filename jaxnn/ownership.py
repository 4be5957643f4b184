"""Tells jaxnn's and Optax's own code from a user's.

The former is pure, and computes the same at every call. The latter may read anything.
"""

from typing import Any

_LIBRARIES = ("jaxnn", "optax")


def is_stock(code: Any) -> bool:
    """Whether a class, function or method is a library's own, and wraps nothing of the user's."""
    if isinstance(code, type):
        return code.__module__.partition(".")[0] in _LIBRARIES
    function = getattr(code, "__func__", code)
    # Not `__module__`, which `functools.wraps` copies onto a user's wrapper.
    module = getattr(function, "__globals__", {}).get("__name__", "")
    return (
        module.partition(".")[0] in _LIBRARIES and "<locals>" not in function.__code__.co_qualname
    )


def overrides(value: Any, *methods: str) -> bool:
    """Whether any of the `methods` that `value` has is the user's own."""
    if is_stock(type(value)):
        return False
    return not all(is_stock(getattr(value, name)) for name in methods if hasattr(value, name))

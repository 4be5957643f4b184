"""The arguments of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, which alone raises if an annotation's name is imported only for mypy."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)

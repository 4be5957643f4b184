"""Writes docs/api.md from the docstrings. Run it as `python -m docs.make_api`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from jaxnn.estimates.table import Interval
from jaxnn.population.trials import TrialReport, Trials, Try
from jaxnn.training.results.comparison import Comparison
from jaxnn.training.results.ensemble import Ensemble
from jaxnn.training.results.summary import Summary

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

`python -m docs.make_api` makes this page from the docstrings, and the tests run its examples.
They assume `import jaxnn as jn`, `import numpy as np` and `import optax`.
"""
GROUPS = {
    "Fitting": "Data fit fit_many resume trials penalty_path inference save load",
    "Models": "LinearRegression LogisticRegression MLP UESMANN HInput OutputBlending Layer Model "
    "from_flax from_equinox",
    "Costs": "Cost SquaredError CrossEntropy Poisson Gamma Huber Quantile",
    "Recipes": "Recipe default_recipe Optimizer Schedule newton averaged_adam noise_adam "
    "Validation Watch",
    "Stop rules": "CostChange GradientNorm MaxError MeanError Patience StopRule Reading",
    "Results": "Fit Population History Watched PenaltyPath Inference",
    "Endings": "Status ConvergenceWarning Diverged Interrupted",
}
MODULES = ("datasets", "metrics", "io", "sklearn", "plot", "compare", "testing")
RETURNED = (Summary, Comparison, Ensemble, Trials, TrialReport, Try, Interval)
NOT_CALLED = f"{GROUPS['Results']} {GROUPS['Endings']} Model StopRule Reading StepReport"
FOR_JAXNN_ALONE = """cells code default_score footer forward goals half_deviance holdout in_training
least map_ends net_input place_of require_members rows_and_h rules withheld"""


def sections() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one's title, its opening words, and its entries by the names that users write."""
    for title, names in GROUPS.items():
        yield title, "", {f"jn.{name}": resolve_name(f"jaxnn:{name}") for name in names.split()}
    yield "Parts of results", "", {kind.__name__: kind for kind in RETURNED}
    for title in MODULES:
        module = resolve_name(f"jaxnn.{title}")
        names = [name for name in module.__all__ if title != "io" or name not in ("load", "save")]
        entries = {f"{title}.{name}": getattr(module, name) for name in names}
        yield module.__name__, markdown(module.__doc__), entries


def signature(value: Any) -> str:
    """Without annotations, `self` or `cls`."""
    is_built = inspect.isclass(value) and inspect.isfunction(value.__init__)
    given = inspect.signature(value.__init__ if is_built else value).parameters.values()
    bare = [own.replace(annotation=own.empty) for own in given if own.name not in ("self", "cls")]
    return str(inspect.Signature(bare))


def markdown(docstring: str) -> str:
    text = inspect.cleandoc(docstring)
    text = re.sub(r"^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)

    def listed(found: re.Match[str]) -> str:
        items = re.sub(r"^(\w[\w, ]*):", r"- `\1`:", textwrap.dedent(found[2]), flags=re.MULTILINE)
        return f"{found[1]}:\n" + items.replace("\n    ", "\n  ")

    return re.sub(r"^(Args|Attributes|Raises|Warns):((\n    .+)+)", listed, text, flags=re.M)


def members(kind: type) -> Iterator[str]:
    """Those with a docstring, less what it has from another library or from `Cost` and the like."""
    seen = set(FOR_JAXNN_ALONE.split())
    for base in kind.__mro__:
        is_listed_apart = base is not kind and base.__name__ in ("Cost", "StopRule")
        if is_listed_apart or not base.__module__.startswith("jaxnn."):
            continue
        for name, own in vars(base).items():
            is_method = inspect.isfunction(own) or isinstance(own, classmethod)
            is_member = is_method or isinstance(own, property | cached_property)
            if is_member and own.__doc__ and name[0] != "_" and name not in seen:
                seen.add(name)
                call = name + signature(getattr(base, name)) if is_method else name
                yield f"- `{call}`: {textwrap.indent(markdown(own.__doc__), '  ').lstrip()}"


def heading(name: str, value: Any) -> str:
    """The word keeps the links to `fit` and `Fit` apart."""
    return f"class {name}" if inspect.isclass(value) else name


def entry(name: str, value: Any) -> Iterator[str]:
    yield f"### {heading(name, value)}"
    if value not in RETURNED and value.__name__ not in NOT_CALLED.split():
        call = textwrap.fill(value.__name__ + signature(value), 96, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield markdown(value.__doc__)
    if inspect.isclass(value) and (lines := list(members(value))):
        yield "Methods and properties:\n\n" + "\n".join(lines)


def link(text: str, target: str) -> str:
    return f"[{text}](#{target.lower().replace('.', '').replace(' ', '-')})"


def page() -> str:
    contents, body = [], []
    for title, opening, entries in sections():
        links = (link(own.__name__, heading(name, own)) for name, own in entries.items())
        contents.append(f"- **{link(title, title)}**: {', '.join(links)}")
        body += [f"## {title}", opening, *(part for own in entries.items() for part in entry(*own))]
    return "\n\n".join([INTRODUCTION + "\n" + "\n".join(contents), *filter(None, body)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""The reference is what the docstrings say, and each public name has an example that runs."""

import doctest
import re
from pkgutil import resolve_name

import numpy as np
import optax
import pytest

import jaxnn as jn
from docs import make_api

MODULES = [jn, *(resolve_name(f"jaxnn.{name}") for name in make_api.MODULES)]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if module is jn or getattr(module, name) is not getattr(jn, name, None)
}


def test_the_page_is_up_to_date():
    written = make_api.PAGE.read_text(encoding="utf-8")
    assert written == make_api.page(), "run `python -m docs.make_api`"


def test_the_page_has_every_public_name():
    shown = [value for _, _, entries in make_api.sections() for value in entries.values()]
    assert [name for name, value in PUBLIC.items() if value not in shown + MODULES] == []


def test_no_two_links_in_the_contents_lead_to_one_heading():
    targets = re.findall(r"\]\(#(.+?)\)", make_api.page())
    assert len(set(targets)) == len(targets) > len(PUBLIC)


@pytest.mark.long
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch, request):
    """Figures need no closing, as `jaxnn.plot` makes them without pyplot."""
    docstring = PUBLIC[name].__doc__
    assumed = {"jn": jn, "np": np, "optax": optax, "__name__": "example"}
    test = doctest.DocTestParser().get_doctest(docstring, assumed, name, None, 0)
    assert any(example.want for example in test.examples), "no example shows an output"
    if "import keras" in docstring:
        request.getfixturevalue("keras")
    monkeypatch.chdir(tmp_path)
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(test, out=report.append)
    assert not result.failed, "".join(report)

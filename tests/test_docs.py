"""The manual's examples run, its links lead somewhere, and it shows every public name."""

import re
from pathlib import Path

import pytest

import jaxnn as jn
from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.long
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem
)
def test_examples_run(page, tmp_path, monkeypatch, request):
    """A block that starts with a file's name is that file; the rest run in turn."""
    if re.search("import (keras|tensorflow)", page.read_text()):
        request.getfixturevalue("keras")
    # Not through pytester, which unloads whatever the examples import, Matplotlib included.
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    names = {}
    for code in examples(page):
        if file := re.match(r"# (\S+\.py)\n", code):
            Path(file[1]).parent.mkdir(exist_ok=True)
            Path(file[1]).write_text(code)
        else:
            exec(compile(code, page.name, "exec"), names)
    if gate := re.search(r"pytest (--jaxnn-gate=\w+)", page.read_text()):
        output = python("import sys, pytest; sys.exit(pytest.main())", gate[1])
        assert "passed: all 1 models and costs" in output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_public_name_is_in_the_manual_and_has_a_docstring():
    guides = [page for page in PAGES if page.name != "api.md"]  # That one lists them all.
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in guides)))
    assert [name for name in jn.__all__ if name not in words or not getattr(jn, name).__doc__] == []


@pytest.mark.long
@pytest.mark.parametrize("name", ["grokking", "modulated_sweep"])
def test_a_study_is_short_and_draws_its_figure(name, tmp_path):
    code = (ROOT / "examples" / f"{name}.py").read_text()
    assert len(code.splitlines()) < 40
    smaller = code.replace("20_000", "200").replace("(2, 3, 4, 8)", "(2, 3)")
    python(smaller, tmp_path)
    assert (tmp_path / f"{name}.png").stat().st_size > 10_000

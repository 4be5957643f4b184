import json
import warnings
from dataclasses import replace

import numpy as np
import pytest

import jaxnn as jn
from jaxnn.population.trials import TrialReport, plain_backprop
from tests.helpers import IRIS, IRIS_NET

XOR, NET = jn.datasets.boolean("xor"), jn.MLP((2,), "sigmoid", "sigmoid", init_range=1)


@pytest.fixture(scope="module")
def result():
    return jn.trials(NET, XOR, goal=6, iterations=110)


@pytest.mark.long
def test_the_outcome_equals_trying_the_seeds_one_at_a_time(result):
    recipe, expected = replace(plain_backprop(), epochs=110, stop=jn.MaxError(0.1)), []
    while sum(success for *_, success in expected) < 6:
        with warnings.catch_warnings(action="ignore", category=jn.ConvergenceWarning):
            fit = jn.fit(NET, XOR, recipe=recipe, seed=len(expected))
        errors = abs(fit.predict(XOR.x) - XOR.y)
        row = (
            fit.seed,
            fit.steps,
            100 * (errors <= 0.1).mean(),
            errors.mean(),
            errors.max() <= 0.1,
        )
        expected.append(row)
    assert len(expected) > 12  # More than the first batch of seeds.
    np.testing.assert_allclose(
        [list(vars(each).values()) for each in result.report.tries], expected, rtol=1e-7
    )


def test_listed_seeds_a_cap_on_tries_and_the_mean_tolerance():
    result = jn.trials(
        NET, XOR, goal=9, max_tries=2, seeds=[5, 3, 8], tolerance=0, mean_tolerance=0.49
    )
    assert [each.seed for each in result.report.tries] == [5, 3]
    assert all(
        each.success and each.error <= 0.49 and not each.percent_right
        for each in result.report.tries
    )


def test_status_lines_and_averaging(result):
    failed = next(at for at, each in enumerate(result.report.tries) if not each.success)
    lines = list(result.status(failed, every=50))
    fit = jn.fit(NET, XOR, recipe=replace(plain_backprop(), epochs=100), seed=failed)
    assert [line.iterations for line in lines] == [50, 100]
    assert lines[-1].error == pytest.approx(abs(fit.predict(XOR.x) - XOR.y).mean())
    assert result.averaged()[1] == pytest.approx(
        abs(result.runs.predict(XOR.x).mean(axis=0) - XOR.y).mean()
    )


def test_the_report_and_numbered_networks_are_saved(result, tmp_path):
    result.save(tmp_path, networks=True)
    assert TrialReport.load(tmp_path) == result.report
    assert jn.load(tmp_path / "network-3.safetensors").steps == result.report.tries[2].iterations
    (tmp_path / "report.json").write_text("[]")
    with pytest.raises(ValueError, match="not a trials report"):
        TrialReport.load(tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("way", ["share", "own rows", "zero weight"])
def test_held_out_figures_per_try_and_averaged(way, tmp_path):
    shuffled = IRIS.take(np.random.default_rng(0).permutation(150))
    held = shuffled.take(slice(120, None))
    data, validation = {
        "share": (shuffled, jn.Validation(0.2, last=True)),
        "own rows": (shuffled.take(slice(120)), held),
        "zero weight": (replace(shuffled, weight=np.arange(150) < 120), "zero_weight"),
    }[way]
    recipe = replace(plain_backprop(0.05), validation=validation, keep="last")
    result = jn.trials(IRIS_NET, data, recipe=recipe, max_tries=3, tolerance=0.3, iterations=40)

    def figures(outputs):
        errors = abs(outputs - np.eye(3)[held.y])
        return pytest.approx((100 * (errors.max(axis=1) <= 0.3).mean(), errors.mean()))

    outputs = result.runs.predict(held.x)
    for each, own in zip(result.report.tries, outputs, strict=True):
        assert (each.held_out_percent_right, each.held_out_error) == figures(own)
        assert f"{each.held_out_error:.5f}" in str(result)
    assert result.averaged(held_out=True) == figures(outputs.mean(axis=0)) != result.averaged()
    result.save(tmp_path)
    assert TrialReport.load(tmp_path) == result.report
    assert json.loads((tmp_path / "report.json").read_text())["format_version"] == 2


def test_held_out_figures_need_validation(result):
    assert "held-out" not in str(result)
    with pytest.raises(ValueError, match="recipe has validation"):
        result.averaged(held_out=True)


def test_the_command_scores_one_held_out_row_at_every_stage(jaxnn):
    options = "--validation 0.25 --max-tries 1 --tolerance 0 --iterations 20 --status-every 10"
    status, out, _ = jaxnn("trials", *options.split(), "--average")
    [only] = TrialReport.load("jaxnn-out").tries
    figures = f"{only.held_out_percent_right:.2f}% right, error {only.held_out_error:.5f}"
    assert status == 0
    assert only.held_out_error != only.error
    assert f"held-out rows, averaged outputs: {figures}" in out
    assert "; held out: " in out.splitlines()[0]
    assert f"mean of the tries: {figures}" in jaxnn("trials", "--show")[1]


def test_status_lines_are_watched_in_the_run_itself(compilations):
    watched = jn.trials(NET, XOR, max_tries=3, iterations=120, tolerance=0, status_every=25)
    compilations.clear()
    lines = list(watched.status(1))
    assert [line.iterations for line in lines] == [25, 50, 75, 100]
    assert list(watched.status(1, 50)) == lines[1::2] and not compilations
    fit = jn.fit(NET, XOR, recipe=replace(plain_backprop(), epochs=75), seed=1)
    assert lines[2].error == pytest.approx(abs(fit.predict(XOR.x) - XOR.y).mean())

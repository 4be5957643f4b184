"""Stop rules of the user's own, and several rules at once."""

from dataclasses import replace

import numpy as np
import pytest

import jaxnn as jn
from tests.helpers import IRIS, IRIS_NET, LINE, adam, cost_of, sgd

LINEAR = jn.LinearRegression()


class CostBelow(jn.StopRule):
    def __init__(self, limit, in_a_row=1):
        self.limit, self.in_a_row = limit, in_a_row

    def met(self, reading):
        return reading.cost < self.limit


def fit(stop, **more):
    return jn.fit(LINEAR, LINE, recipe=jn.Recipe(sgd(0.05), steps=500, stop=stop, **more))


@pytest.mark.parametrize("more", [{}, {"batch_size": 2, "scale": True}], ids=["whole", "batches"])
def test_a_rule_reads_the_true_cost_in_the_users_units(more):
    found = fit(CostBelow(0.01), **more)
    assert found.status == "target_met"
    assert found.history[-2] >= 0.01 > found.history[-1] == pytest.approx(cost_of(found, LINE))


def test_a_rule_counts_as_it_is_now():
    rule, steps = CostBelow(0.01), []
    for rule.limit, rule.in_a_row in [(0.01, 1), (0.001, 1), (0.01, 4)]:
        steps.append(fit(rule).steps)
    assert steps[1] > steps[0] + 3 == steps[2]


def test_traced_numbers_share_a_program_and_a_block(compilations):
    class Traced(CostBelow):
        traced = ("limit",)

    first = fit(Traced(0.1))
    compilations.clear()
    second = fit(Traced(0.01))
    assert second.steps > first.steps and not compilations
    runs = jn.fit_many(LINEAR, LINE, recipe=[first.recipe, second.recipe])
    assert runs.steps.ravel().tolist() == [first.steps, second.steps]


def test_a_streak_survives_a_file(tmp_path):
    rule = CostBelow(0.01, in_a_row=9)
    whole = fit(rule)
    part = jn.fit_many(LINEAR, LINE, recipe=replace(whole.recipe, steps=whole.steps - 4))[0]
    jn.save(part, tmp_path / "part")
    assert jn.resume(jn.load(tmp_path / "part", stop=rule), LINE, steps=99).steps == whole.steps


@pytest.mark.long
def test_each_patience_goes_by_its_own_tolerance():
    def steps(*stop):
        recipe = jn.Recipe(adam(), epochs=400, batch_size=50, validation=0.2, stop=stop)
        return jn.fit(IRIS_NET, IRIS, recipe=recipe).steps

    lax, strict = jn.Patience(300), jn.Patience(2, 0.05)
    assert steps(lax, strict) == steps(strict) < steps(lax)


def test_a_rule_cannot_claim_another_ending():
    rule = CostBelow(np.inf)
    rule.status = "diverged"
    with pytest.raises(ValueError, match=r"CostBelow\.status must be one of 'converged'"):
        fit(rule)

"""The step interface: all that the loop does to one member. All of it runs while tracing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jaxnn.data import Data
from jaxnn.models import Params
from jaxnn.models.sizes import initial
from jaxnn.models.state import parted
from jaxnn.runtime.trees import select
from jaxnn.shapes import Scalar
from jaxnn.training.loop.clock import Clock, quotient
from jaxnn.training.loop.objective import Objective, unpadded
from jaxnn.training.loop.spec import Inputs, Spec
from jaxnn.training.loop.state import COSTS, Point, State
from jaxnn.training.recipe.status import RUNNING, Status
from jaxnn.training.recipe.stepper import Stepper, steepest
from jaxnn.training.recipe.stopping import Reading

BLOW_UP = 1e30
"""A run stops once its cost is this many times its first, as it would have in float32."""


class Member:
    """`Spec` and `Inputs` explain each of their fields."""

    def __init__(self, spec: Spec, inputs: Inputs) -> None:
        self.spec, self.inputs, self.objective = spec, inputs, Objective(spec, inputs)

    @property
    def stepper(self) -> Stepper:
        """A new one each time, since what one branch of a `cond` traces cannot serve another."""
        return Stepper(self.inputs.optimizer.value())

    def drawn(self) -> Params:
        """The parameters that the seed gives."""
        spec = self.spec
        key = jax.random.key(self.inputs.seed)
        return initial(spec.model.value, key, spec.signature, spec.dtype)

    def start(self, params: Params) -> State:
        """The state before the first step."""
        spec, number = self.spec, partial(jnp.asarray, dtype=self.spec.dtype)
        start_cost = number(jnp.inf)  # An exact program checks its start anyway.
        if not spec.exact:
            start_cost = number(self._size(self.objective.on_sample(params)))
        return State(
            point=Point(params, self.stepper.init(self._parted(params)[0]), number(0)),
            cost=number(jnp.nan),
            gradient=jax.tree.map(jnp.zeros_like, params) if spec.stepwise else None,
            best=params if spec.keep_best else None,
            best_score=number(jnp.inf),
            streaks=tuple(jnp.int32(0) for _ in self.inputs.stop),
            start_cost=start_cost,
            status=jnp.int32(RUNNING),
            steps=jnp.int32(0),
        )

    def step(self, point: Point, batch: Data, n_real: Scalar, step: Scalar | None) -> Point:
        """One update on the first `n_real` rows of a batch. A training mode needs the `step`."""
        if not self.spec.mixes_rows:
            return self._step(point, batch, n_real, step)
        short = self.spec.n_rows % self.spec.batch_size
        return unpadded(lambda rows: self._step(point, rows, n_real, step), batch, n_real, short)

    def step_on_all(self, point: Point, cost: Scalar, gradient: Params) -> Point:
        """One update on all rows, from what a check has measured."""
        (params, optimizer, _), objective = point, self.objective
        moved = self.stepper.step(
            params, optimizer, cost, gradient, objective, objective.kinks(params)
        )
        return Point(*moved, point.loss_sum)

    def in_use(self, point: Point) -> Params:
        """The parameters to measure and keep."""
        trained, with_state = self._parted(point.params)
        return with_state(self.stepper.for_use(trained, point.optimizer))

    def check(self, state: State, clock: Clock) -> tuple[State, dict[str, Scalar]]:
        """Measure, keep the best weights and try the rules. It also gives the values to log."""
        objective, units, point = self.objective, self.inputs.units, state.point
        params = self.in_use(point)
        cost, gradient = self._measure(params, point, clock)
        score, values = cost, {"cost": cost * units.cost}
        if self.inputs.validation is not None:
            score = objective.slice_loss(params, jnp.maximum(clock.checks_by(clock.step) - 1, 0))
            values["validation_cost"] = score * units.cost

        reading = Reading(
            steps=state.steps,
            cost=values["cost"],
            previous_cost=state.cost * units.cost,
            score=score * units.cost,
            best_score=state.best_score * units.cost,
            scaled_gain=(state.best_score - score) * units.gain,
            _gradient=partial(self._slope, params, gradient),
            _errors=cache(lambda: objective.errors(params)),
        )
        status, streaks = self._try_rules(reading, state.streaks)
        start_cost = jnp.where(jnp.isfinite(state.start_cost), state.start_cost, self._size(cost))
        status = jnp.where(jnp.abs(cost) < BLOW_UP * start_cost, status, Status.diverged.code)

        improved = score < state.best_score
        if self.spec.stepwise and params is not point.params:
            gradient = objective.gradient(point.params)
        return state._replace(
            point=point._replace(loss_sum=jnp.zeros_like(point.loss_sum)),
            cost=cost,
            gradient=gradient,
            best=select(improved, params, state.best) if self.spec.keep_best else None,
            best_score=jnp.where(improved, score, state.best_score),
            streaks=streaks,
            start_cost=start_cost,
            status=status,
        ), values

    def finish(self, state: State) -> dict[str, Any]:
        """The first fields of an `Outcome`: the kept parameters, and costs on all rows."""
        objective, inputs = self.objective, self.inputs

        def costs(of: Objective, params: Params, cost: Scalar | None = None) -> list[Scalar]:
            """On the training rows, and on the held-out ones."""
            both = (of(params) if cost is None else cost, of.validation_loss(params))
            return [each * inputs.units.cost for each in both]

        params = self.in_use(state.point)
        last = kept = costs(objective, params, state.cost if self.spec.stepwise else None)
        if self.spec.keep_best:
            # A run can end between checks, so the last weights get their chance here.
            best, judge = costs(objective, state.best), 0 if inputs.validation is None else 1
            is_last = last[judge] < best[judge] * (
                1 if inputs.margin is None else 1 + inputs.margin
            )
            params, kept = select(is_last, (params, last), (state.best, best))
        if inputs.as_given is not None:
            kept = costs(objective.as_given, params)
        return {"params": params, **dict(zip(COSTS, (*kept, *last), strict=True))}

    def unfinished(self, state: State) -> dict[str, Any]:
        """A placeholder for what `finish` gives."""
        return {"params": state.point.params, **dict.fromkeys(COSTS, state.cost)}

    def blank_values(self) -> dict[str, Scalar]:
        """A placeholder for what `check` logs."""
        names = ["cost"] if self.inputs.validation is None else ["cost", "validation_cost"]
        return dict.fromkeys(names, jnp.zeros((), self.spec.dtype))

    def _step(self, point: Point, batch: Data, n_real: Scalar, step: Scalar | None) -> Point:
        objective = self.objective if step is None else replace(self.objective, key=self._key(step))
        trained, with_state = self._parted(point.params)

        def on_batch(at: Params) -> tuple[Scalar, Scalar]:
            return objective.on_batch(with_state(at), batch, n_real)

        (value, losses), gradient = jax.value_and_grad(on_batch, has_aux=True)(trained)
        loss_sum = point.loss_sum + losses
        trained, optimizer = self.stepper.step(
            trained,
            point.optimizer,
            value,
            gradient,
            lambda at: on_batch(at)[0],
            objective.kinks(point.params),
        )
        if step is not None:
            trained = self._parted(objective.next_state(point.params, batch))[1](trained)
        return Point(trained, optimizer, loss_sum)

    def _slope(self, params: Params, gradient: Params | None) -> Params:
        """What is zero at an optimum, even at one on a kink."""
        gradient = self.objective.gradient(params) if gradient is None else gradient
        if (kinks := self.objective.kinks(params)) is None:
            return gradient
        return jax.tree.map(steepest, gradient, self._parted(params)[0], kinks)

    def _key(self, step: Scalar) -> jax.Array:
        """A pure function of the seed and the step, as the order of rows is. The start's is 0."""
        return jax.random.wrap_key_data(jnp.stack([step.astype(jnp.uint32) + 1, self.inputs.seed]))

    def _parted(self, params: Params) -> tuple[Params, Callable[[Params], Params]]:
        return parted(self.spec.model.value, params)

    def _measure(self, params: Params, point: Point, clock: Clock) -> tuple[Scalar, Params | None]:
        """The training cost, and its gradient if the next step needs that."""
        spec, objective = self.spec, self.objective
        if spec.stepwise and spec.searches:
            # On the clock, which all members share: a `cond` on their own values would do both.
            found = tuple(optax.tree.get(point.optimizer, name) for name in ("value", "grad"))
            measure = partial(jax.value_and_grad(objective), params)
            return jax.lax.cond(clock.last_check < 0, measure, lambda: found)
        if spec.stepwise:
            return jax.value_and_grad(objective)(params)
        if spec.exact:
            return objective(params), None
        now, then = (
            quotient(jnp.maximum(step - clock.origin, 0), objective.per_epoch)
            for step in (clock.step, clock.last_check)
        )
        epochs, steps = ((a - b).astype(spec.dtype) for a, b in zip(now, then, strict=True))
        mean = point.loss_sum / (epochs * objective.n_rows + steps * spec.batch_size)
        if self.inputs.booked_share is None:  # Else each batch has booked its own penalty.
            mean += objective.penalty(params)
        return mean, None

    def _try_rules(
        self, reading: Reading, before: Sequence[Scalar]
    ) -> tuple[Scalar, tuple[Scalar, ...]]:
        """The status that the first rule to be met gives, and the new streaks."""
        rules, status = [rule.value() for rule in self.inputs.stop], jnp.int32(RUNNING)
        streaks = [
            jnp.where(rule.met(reading), n + 1, 0) for rule, n in zip(rules, before, strict=True)
        ]
        for rule, streak in reversed(list(zip(rules, streaks, strict=True))):
            status = jnp.where(streak >= rule.in_a_row, Status(rule.status).code, status)
        return status, tuple(streaks)

    def _size(self, start_cost: Scalar) -> Scalar:
        return jnp.maximum(jnp.abs(start_cost), self.inputs.least_start)

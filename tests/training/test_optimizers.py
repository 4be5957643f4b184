"""Each kind of Optax optimizer takes the steps of the loop that Optax documents for it."""

import jax
import numpy as np
import optax
import pytest
from optax import contrib

import jaxnn as jn
from jaxnn.testing import assert_close
from tests.helpers import IRIS, LINE, assert_same, cost_of, sgd

MODEL, COST, STEPS = jn.MLP((5,), "tanh", "softmax"), jn.CrossEntropy(), 6


def transposed(layers):
    return tuple(jn.Layer(layer.weight.T, layer.bias) for layer in layers)


def cost(params):
    """Of weights that are (inputs, outputs), as Optax takes them to be."""
    return COST(transposed(params), MODEL, IRIS)


def plain_loop(optimizer, params, trained=lambda params: params, **extras):
    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(cost)(trained(params)), state, params, **extras)
        return optax.apply_updates(params, updates), state

    state = optimizer.init(params)
    for _ in range(STEPS):
        params, state = step(params, state)
    return params, state


def as_usual(optimizer, params):
    return plain_loop(optimizer, params)[0]


def opaque_sam(optimizer, params):
    return plain_loop(optimizer, params, grad_fn=lambda point, _: jax.grad(cost)(point))[0]


def lookahead(optimizer, params):
    both = optax.LookaheadParams.init_synced(params)
    return plain_loop(optimizer, both, lambda params: params.fast)[0].slow


def schedule_free(optimizer, params):
    params, state = plain_loop(optimizer, params)
    return contrib.schedule_free_eval_params(state, params)


def sam(**settings):
    return contrib.sam(
        optax.sgd(0.1), optax.chain(contrib.normalize(), optax.sgd(0.05)), **settings
    )


CASES = {
    "sam": (sam(), as_usual),
    "opaque sam": (sam(opaque_mode=True), opaque_sam),
    "lookahead": (optax.lookahead(optax.adam(0.1), 4, 0.5), lookahead),
    "MultiSteps": (optax.MultiSteps(optax.sgd(0.1), 2), as_usual),
    "schedule-free": (contrib.schedule_free_adamw(0.1, warmup_steps=2), schedule_free),
    "muon": (contrib.muon(0.05), as_usual),
    "clipping": (optax.chain(optax.adaptive_grad_clip(0.02), optax.sgd(1.0)), as_usual),
}


@pytest.mark.long
@pytest.mark.parametrize("name", CASES)
def test_the_steps_are_those_that_optax_documents(name):
    optimizer, loop = CASES[name]
    with jax.enable_x64():
        start = MODEL.init(jax.random.key(0), 4, 3)
        expected = transposed(loop(optimizer, transposed(start)))
    fit = jn.fit(MODEL, IRIS, COST, jn.Recipe(optimizer, STEPS, dtype="float64"), init=start)
    assert_close(fit.params, expected, atol=1e-7)
    assert fit.cost == pytest.approx(cost_of(fit, IRIS))


def test_an_optimizer_with_a_random_key_saves_and_resumes(tmp_path):
    def fit(steps):
        noisy = jn.Optimizer(optax.noisy_sgd, learning_rate=0.01, key=3)
        return jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(noisy, steps))

    jn.save(fit(4), tmp_path / "fit")
    resumed = jn.resume(jn.load(tmp_path / "fit", optimizer=optax.noisy_sgd), LINE, steps=6)
    assert_same(resumed.params, fit(10).params)
    quiet = jn.fit(jn.LinearRegression(), LINE, recipe=jn.Recipe(sgd(0.01), 10))
    assert 1e-5 < abs(resumed.params.bias - quiet.params.bias) < 0.1


def test_a_line_search_that_is_not_last_leaves_no_stale_cost():
    data = jn.Data(np.column_stack([LINE.x, [1, 0, 3, 2, 5]]), [1, 4, 1, 5, 2])
    optimizer = optax.chain(optax.lbfgs(), optax.keep_params_nonnegative())
    fit = jn.fit(jn.LinearRegression(), data, recipe=jn.Recipe(optimizer, steps=20))
    assert fit.params.weight.min() == 0
    assert fit.cost == pytest.approx(cost_of(fit, data))

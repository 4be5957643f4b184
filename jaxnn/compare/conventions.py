"""Names the convention behind a gap between jaxnn and Keras, where the figures show one."""

import math
from typing import Any

import jax
import numpy as np

_RATIO_TOLERANCE = 2e-3


def explain_cost(
    ours: tuple[float, float], theirs: tuple[float, float], rows: int, n_outputs: int
) -> str:
    """Each pair is a batch's loss and its penalty."""
    hints = []
    (loss, penalty), (keras_loss, keras_penalty) = ours, theirs
    if loss and not _near(ratio := keras_loss / loss, 1):
        half = "jaxnn halves the squared error and Keras does not"
        mean = f"Keras averages over the {n_outputs} outputs where jaxnn sums"
        reasons = {
            2 / n_outputs: f"{half}, and {mean}",
            1 / n_outputs: mean,
            rows: f"Keras sums over the {rows} rows where jaxnn averages",
            2: f"a factor of 2, as when {half}",
        }
        hints += [
            f"Keras's loss is {factor:.4g} times jaxnn's: {reason}."
            for factor, reason in reasons.items()
            if _near(ratio, factor)
        ][-1:]
    if bool(penalty) != bool(keras_penalty):
        hints.append(f"Only {'jaxnn' if penalty else 'Keras'} has a penalty.")
    elif penalty and not _near(keras_penalty / penalty, 1):
        hints.append(
            f"The penalty's scale differs: Keras's is {keras_penalty / penalty:.4g} times jaxnn's. "
            "jaxnn's l2 on m rows is keras.regularizers.L2(l2 / (2 * m)) on the kernels."
        )
    return " ".join(hints)


def explain_gradient(ours: Any, theirs: Any) -> str:
    ratio = _common_ratio(ours, theirs)
    return "" if ratio is None else f"Keras's gradient is {ratio:.4g} times jaxnn's throughout."


def explain_update(ours: Any, theirs: Any, gradient: Any, optimizer: Any) -> str:
    """`ours` and `theirs` are the first changes to the weights; `optimizer` is Keras's."""
    if hasattr(optimizer, "beta_2") and hasattr(optimizer, "epsilon"):
        # Adam's first step is the rate times g / (|g| + epsilon), which is the rate if g is large.
        g, a, b = _flat(gradient), _flat(ours), _flat(theirs)
        epsilon = optimizer.epsilon / math.sqrt(1 - optimizer.beta_2)
        rate = float(optimizer.learning_rate)
        explains_keras = np.allclose(b, -rate * g / (abs(g) + epsilon), atol=0.01 * rate)
        if explains_keras and abs(abs(a).max() / rate - 1) < 0.02:
            return (
                "Adam's epsilon: Keras adds it before the bias correction and Optax after, so on "
                f"the first step Keras's {optimizer.epsilon:g} acts like {epsilon:.3g} in Optax. "
                "Make both tiny to compare the rest."
            )
    if (ratio := _common_ratio(ours, theirs)) is None:
        return ""
    cause = "the learning rates differ"
    if getattr(optimizer, "momentum", 0):
        cause += ", or only one side uses Nesterov momentum"
    return f"Keras's step is {ratio:.4g} times jaxnn's throughout: {cause}."


def explain_trajectory(optimizer: Any) -> str:
    what = "the betas, Adam's epsilon" if hasattr(optimizer, "beta_2") else "the momentum"
    return f"The first step agrees, so look at what acts later: {what} and any schedule."


def _flat(tree: Any) -> np.ndarray:
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]).astype(np.float64)


def _near(ratio: float, factor: float) -> bool:
    return math.isclose(ratio, factor, rel_tol=_RATIO_TOLERANCE)


def _common_ratio(ours: Any, theirs: Any) -> float | None:
    a, b = _flat(ours), _flat(theirs)
    ratio = float(a @ b / (a @ a)) if a.any() else math.nan
    return ratio if np.abs(b - ratio * a).max() <= 0.01 * np.abs(b).max() else None

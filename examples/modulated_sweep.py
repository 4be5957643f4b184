"""Which widths and rates let each kind of modulated network turn XOR into AND?

python examples/modulated_sweep.py [FOLDER_FOR_THE_FIGURE]
"""

import sys
from pathlib import Path

import optax

import jaxnn as jn
from jaxnn import plot

kinds, widths = (jn.UESMANN, jn.HInput, jn.OutputBlending), (2, 3, 4, 8)
recipes = [
    jn.Recipe(
        jn.Optimizer(optax.sgd, learning_rate=rate),
        epochs=5000,
        batch_size=1,
        shuffle="stride",
        stop=jn.MaxError(0.4),
    )
    for rate in (0.1, 0.3, 1.0, 3.0, 10.0)
]
models = [kind((width,)) for kind in kinds for width in widths]
pairing = jn.datasets.boolean_pairing("xor", "and")
runs = jn.fit_many(models, pairing, jn.SquaredError(), recipes, seeds=range(200))

frame = runs.to_frame().assign(solved=runs.succeeded.ravel())
print(frame.pivot_table("solved", ["model", "hidden"], "learning_rate").round(2))
print("UESMANN against h as input, 2 units, rate 1:")
print(runs[0, 2].compare(runs[4, 2], by=lambda part: part.succeeded))
figure = plot.heat_map(
    runs, "hidden", "learning_rate", lambda own: own.succeeded, panels="model", label="share solved"
)
figure.savefig(Path(*sys.argv[1:], "modulated_sweep.png"))

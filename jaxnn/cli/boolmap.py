"""`jaxnn boolmap`."""

import time
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

from jaxnn.cli import options
from jaxnn.cli.terminal import save_figures, say
from jaxnn.models import MODULATED
from jaxnn.population.boolean_map import PUBLISHED_EPOCHS, PUBLISHED_NETWORKS, boolean_map
from jaxnn.runtime.atomic import write_atomically


def boolmap(
    kind: Annotated[options.Modulated, Option(help="The kind of network.")] = "uesmann",
    networks: Annotated[int, Option(min=1, help="Networks per pairing.")] = 100,
    epochs: Annotated[int, Option(min=1, help="Passes over the eight rows.")] = PUBLISHED_EPOCHS,
    hidden: options.Hidden = "2",
    published: Annotated[
        bool, Option("--published", help="Run the published size: 1000 networks, 75,000 epochs.")
    ] = False,
    checkpoint: Annotated[Path | None, Option(help="A folder that keeps finished work.")] = None,
    out: options.Out = options.OUT,
) -> None:
    """Map how often a modulated network learns each pairing of two Boolean functions."""
    from jaxnn import plot

    if published:
        networks, epochs = PUBLISHED_NETWORKS, PUBLISHED_EPOCHS
    model = MODULATED[kind](hidden=options.layer_sizes(hidden))
    out.mkdir(parents=True, exist_ok=True)  # Fail before the work, not after it.
    started = time.perf_counter()
    shares = boolean_map(model, range(networks), epochs, checkpoint=checkpoint)
    seconds = time.perf_counter() - started

    rows = "".join(f"{a},{b},{share:g}\n" for (a, b), share in np.ndenumerate(shares))
    write_atomically(out / "boolean_map.csv", f"a,b,correct\n{rows}".encode())
    shape = "-".join(map(str, (2, *model.hidden, 1)))
    title = f"{type(model).__name__} {shape}: % of {networks:,} correct after {epochs:,} epochs"
    [figure] = save_figures({"boolean_map": plot.boolean_map(shares, title)}, out)
    say(
        f"Trained {256 * networks:,} networks for {8 * epochs:,} steps each in {seconds:.1f} s.",
        f"Correct: {shares.mean():.1%} in all, {shares[6, 1]:.1%} for XOR to AND, "
        f"{shares[1, 6]:.1%} for AND to XOR.",
        f"Wrote {out / 'boolean_map.csv'} and {figure}",
    )

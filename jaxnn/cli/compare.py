"""`jaxnn compare`."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from jaxnn.cli import options
from jaxnn.cli.terminal import complain, save_figures, say, show_table

if TYPE_CHECKING:
    from jaxnn.compare.three_way import Entry


def compare(
    table: Annotated[
        Path | None, Argument(help="Your table. By default, sets that scikit-learn bundles.")
    ] = None,
    out: options.Out = options.OUT,
    *,
    columns: options.Columns,
    reading: options.DialectOptions,
) -> None:
    """Fit the same objective in jaxnn, Keras and scikit-learn, and see whether they agree."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It prints a notice, and has no float64.
    from jaxnn.compare import three_way
    from jaxnn.compare.jobs import bundled_jobs, jobs_for

    if table is None:
        if columns.target is not None:
            raise ValueError("--target needs a table: jaxnn compare FILE.csv --target COLUMN")
        jobs = bundled_jobs()
    else:
        dataset = columns.of(table, reading)
        say(*dataset.notes)
        assert dataset.test is not None
        schema = dataset.schema
        jobs = jobs_for(table.name, dataset.train, dataset.test, schema.inputs, schema.classes)
    out.mkdir(parents=True, exist_ok=True)

    no_keras, differing = three_way.why_no_keras(), []
    figures = {}
    for job in jobs:
        fit, entries = three_way.run(job, with_keras=not no_keras)
        say(f"{job.title}: {len(job.train.x):,} training rows, {len(job.test.x):,} held out")
        score = "accuracy" if job.classes else "R²"
        header = ("library", "verdict", score, "largest\ndifference", "first fit", "later fit")
        show_table(header, (_row(name, entries.get(name)) for name in three_way.LIBRARIES), left=2)
        for name, entry in entries.items():
            if not entry.agrees:
                differing.append(f"{name} on {job.title!r}")
        stem = re.sub(r"\W+", "-", job.title.partition(" on ")[0].lower())
        for name, figure in three_way.figures(job, fit, entries).items():
            figures[f"{stem}-{name}"] = figure

    save_figures(figures, out)
    say(f"Scores are on held-out rows. Parameters must agree to {three_way.TOLERANCE:g}.")
    if no_keras:
        say(f"Keras was not run. {no_keras}")
    say(f"Wrote {len(figures)} figures to {out}")
    if differing:
        complain(f"error: jaxnn disagrees with {' and '.join(differing)}")
        raise typer.Exit(1)


def _row(name: str, entry: "Entry | None") -> tuple[str, ...]:
    if entry is None:
        return (name, "not run", "", "", "", "")
    verdict = "agrees" if entry.agrees else "DISAGREES"
    difference = f"{entry.difference:.1e}"
    if name == "jaxnn":
        verdict = difference = ""
    times = (f"{1000 * seconds:,.1f} ms" for seconds in (entry.first_seconds, entry.later_seconds))
    return (name, verdict, f"{entry.score:.4f}", difference, *times)

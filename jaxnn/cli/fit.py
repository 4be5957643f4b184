"""`jaxnn fit`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from jaxnn.cli import fit_report, options
from jaxnn.cli.terminal import save_figures, say, spreadsheet_text
from jaxnn.runtime.atomic import write_atomically

if TYPE_CHECKING:
    from jaxnn import Inference

_MODEL, _REPORT, _COEFFICIENTS = "model.safetensors", "report.json", fit_report.COEFFICIENTS
_FIGURES = ("cost", "confusion", "predictions", "threshold", "importance", "coefficients")


def fit(
    table: Annotated[
        Path, Argument(help="CSV or similar text, .gz, .parquet, .xlsx, or - for a pipe.")
    ],
    model: Annotated[
        Literal["auto", "linear", "logistic", "mlp", "uesmann", "blending", "hinput"] | None,
        Option(
            help="auto predicts best. By default a linear or logistic regression, or uesmann with "
            "--modulator."
        ),
    ] = None,
    hidden: options.Hidden = None,
    activation: Annotated[str | None, Option(help="relu, tanh, sigmoid, gelu and others.")] = None,
    l2: Annotated[
        str | None,
        Option(
            "--l2",
            metavar="NUMBER|cv",
            help="The penalty on weights, or cv to choose it by cross-validation. By default none.",
        ),
    ] = None,
    epochs: Annotated[int | None, Option(help="Passes over the rows, for a network.")] = None,
    rate: Annotated[float | None, Option(help="The starting learning rate, for a network.")] = None,
    batch_size: options.BatchSize = None,
    balanced: Annotated[bool, Option("--balanced", help="Make all classes count equally.")] = False,
    robust: Annotated[
        bool, Option("--robust", help="Standard errors that allow for unequal variances (HC0).")
    ] = False,
    holdout: Annotated[
        float | None, Option(help="The share of rows kept back for scoring. By default 0.2.")
    ] = None,
    test: Annotated[
        Path | None, Option(help="A table to score on. All rows of the first then train.")
    ] = None,
    seed: Annotated[
        int, Option(min=0, help="Picks the held-out rows and the starting weights.")
    ] = 0,
    progress: Annotated[
        bool | None, Option(help="Show how far the fit is. By default, in a terminal.")
    ] = None,
    out: options.Out = options.OUT,
    *,
    columns: options.Columns,
    modulator: Annotated[str | None, options.column(help="The column that holds h.")] = None,
    reading: options.DialectOptions,
) -> None:
    """Fit a model to a table, score it on held-out rows, and save it with a report and figures."""
    from jaxnn.tables.figures import figures
    from jaxnn.tables.model import TableModel
    from jaxnn.tables.plain import coefficients
    from jaxnn.tables.report import Report
    from jaxnn.tables.settings import Settings

    if test and holdout:
        raise ValueError("--test takes the place of --holdout; give one of them")
    sizes = None if hidden is None else options.layer_sizes(hidden)
    settings = Settings(
        model, sizes, activation, _penalty(l2), epochs, rate, batch_size, balanced, seed, progress
    )
    dataset = columns.of(
        table,
        reading,
        task={"linear": "regression", "logistic": "classification"}.get(model or ""),
        modulator=modulator,
        holdout=0.2 if holdout is None and not test else holdout or 0,
        seed=seed,
        for_auto=model == "auto",
    )
    dataset = dataset.tested_on(test, reading) if test else dataset
    settings = settings.settled(dataset.schema, dataset.option)
    if robust and settings.model not in ("linear", "logistic"):
        raise ValueError("--robust is for the standard errors of a regression")
    fit_report.show_dataset(dataset, with_inputs=model != "auto")

    out.mkdir(parents=True, exist_ok=True)
    fitted, notes = TableModel.fit(dataset, settings)
    _remove_earlier_results(out)
    fitted.save(
        out / _MODEL, settings=settings.for_estimator(), fitted={"notes_": dataset.notes + notes}
    )
    report, written = Report(fitted, dataset, seed), [_MODEL, _REPORT]
    notes = notes + (fitted.cautions(dataset.held_out) if dataset.held_out else [])
    say(*notes)
    fit_report.show_scores(report, balanced)
    more: dict[str, Any] = {"notes": dataset.notes + notes}
    if fitted.is_regression:
        estimates = coefficients(fitted.learner, dataset, balanced, robust)  # type: ignore[arg-type]
        fit_report.show_coefficients(estimates, dataset.schema)
        more["coefficients"] = _write_coefficients(estimates, out / _COEFFICIENTS)
        more["reference_categories"] = dataset.schema.references
        written.append(_COEFFICIENTS)
    fit_report.show_importance(report)
    text = json.dumps(report.to_json(**more), indent=1, ensure_ascii=False)
    write_atomically(out / _REPORT, text.encode())
    written += [path.name for path in save_figures(figures(report), out)]
    say(f"Wrote {', '.join(written)} to {out}")


def _penalty(text: str | None) -> float | str | None:
    if text is None or text.lower() == "cv":
        return text and "cv"
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"--l2 must be a number or cv, got {text!r}") from None


def _remove_earlier_results(out: Path) -> None:
    """They show the model that is about to be replaced."""
    if (out / _MODEL).exists():
        for name in (*(f"{figure}.png" for figure in _FIGURES), _COEFFICIENTS, _REPORT):
            (out / name).unlink(missing_ok=True)


def _write_coefficients(table: "Inference", path: Path) -> list[dict[str, Any]]:
    """It also gives the rows, for the report."""
    frame = table.to_frame().assign(note=table.reasons).reset_index()
    frame = frame.rename(columns={"output": "class"})
    safe = {name: frame[name].map(spreadsheet_text) for name in {"class", "term"} & set(frame)}
    write_atomically(path, frame.assign(**safe).to_csv(index=False).encode())
    return frame.to_dict("records")

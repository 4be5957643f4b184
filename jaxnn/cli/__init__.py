"""The `jaxnn` command. Each command has a file that parses, calls and prints."""

import gc
import sys
import warnings

import typer

from jaxnn.cli import boolmap, compare, fit, nn, predict, trials
from jaxnn.cli.options import with_groups
from jaxnn.cli.terminal import complain
from jaxnn.training.recipe.status import Diverged

app = typer.Typer(
    help="Fit regressions and small networks, and check them against Keras and scikit-learn.",
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    compare.compare,
    fit.fit,
    predict.predict,
    trials.trials,
    boolmap.boolmap,
    nn.nn,
    nn.nnoneof,
):
    app.command()(with_groups(command))


def main() -> None:
    status = run(sys.argv[1:] or ["--help"])
    gc.freeze()  # Else Python spends a third of a second looking for garbage as it exits.
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status. An error is a line or two on standard error, with no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        try:
            return app(arguments, prog_name="jaxnn", standalone_mode=False) or 0
        except (ValueError, Diverged, MemoryError) as error:
            complain(f"error: {str(error) or 'out of memory'}")
        except OSError as error:
            reason = f"{error.filename}: {error.strerror}" if error.filename else error
            complain(f"error: {reason}")
        except Exception as error:
            if not hasattr(error, "format_message"):  # Typer's own errors about the arguments.
                raise
            complain(f"error: {error.format_message()} See --help.")
            return 2
    return 1


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    complain(f"warning: {message}")

"""A progress bar that appears only on long work, and only where someone is watching."""

import sys
import time
from typing import Any, Self

_DELAY_SECONDS = 1.5


class ProgressBar:
    """Call it with the share that is done. `show` is True, False, or None to decide by itself."""

    def __init__(self, label: str, show: bool | None) -> None:
        self._label = label
        self._show = _is_watched() if show is None else show
        self._due = time.monotonic() + (0 if show else _DELAY_SECONDS)
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __call__(self, share: float) -> None:
        if self._bar is None:
            if not self._show or time.monotonic() < self._due:
                return
            self._bar = _rich_bar()
            self._task = self._bar.add_task(self._label, total=1.0, completed=share)
            self._bar.start()
        self._bar.update(self._task, completed=share, refresh=True)

    def __exit__(self, error_type: Any, *_: object) -> None:
        if self._bar is not None:
            if error_type is None:
                self(1.0)
            self._bar.stop()


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _rich_bar() -> Any:
    from rich import progress  # Late, so that `import jaxnn` stays light.
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )

"""Telling the user how far a long fit has come."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Literal

Progress = Callable[[str, float], object] | Literal[False] | None

_PATIENCE = 3.0  # Seconds before a bar appears.


@contextlib.contextmanager
def reporting(progress: Progress, stage: str) -> Iterator[Callable[[float], None]]:
    """A function that takes the share of the stage that is done."""
    started = time.monotonic()
    with contextlib.ExitStack() as stack:
        show = progress or None

        def report(share: float) -> None:
            nonlocal show
            is_long = progress is None and time.monotonic() - started > _PATIENCE
            if show is None and is_long and sys.stderr is not None and sys.stderr.isatty():
                show = stack.enter_context(_bar())
            if show is not None:
                show(stage, share)

        report(0.0)
        yield report
        report(1.0)


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[str, float], object]]:
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda stage, share: bar.update(task, description=stage, completed=share)

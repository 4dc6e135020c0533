"""Printing. Users' text stays text: no markup is read in it and no control code gets through."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL_CODES = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_OPTIONS = {"next_cases": "--next", "day_first": "--day-first or --month-first"}


def printable(text: object) -> str:
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], str(text))


def say(text: object = "") -> None:
    """Print a result on standard output."""
    print(printable(text))


def note(text: object) -> None:
    """Print progress, a warning or an error on standard error."""
    print(printable(text), file=sys.stderr)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, the first to the left. No cell is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[printable(cell).replace("\n", "\\n") for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        right = [gap + cell for gap, cell in zip(gaps[1:], line[1:], strict=True)]
        print("  ".join([line[0] + gaps[0], *right]).rstrip())


def print_frame(frame: Any) -> None:
    def shown(cell: object) -> object:
        if cell is None or cell != cell:
            return "-"
        return f"{cell:.4g}" if isinstance(cell, float) else cell

    print_table(list(frame), ([shown(it) for it in row] for row in frame.itertuples(index=False)))


def as_option(field: str, value: object) -> str:
    """What the command line calls an argument."""
    flag = _OPTIONS.get(field, "--" + field.replace("_", "-"))
    return f"{flag} {value}" if isinstance(value, str) else flag


def print_json(value: object) -> None:
    """Print strict JSON: a number that is not finite becomes null."""
    print(json.dumps(_finite(value), indent=2, allow_nan=False))


def _finite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value

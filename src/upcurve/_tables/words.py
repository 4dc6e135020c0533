"""Outcomes written as words."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from upcurve._tables.cells import NO_VALUE, Cell, Parsed, listed, name_key
from upcurve._tables.writer import unguarded

# With the words that German, French, Spanish, Italian, Portuguese and Dutch spreadsheets write.
_YES = "1 yes y true t ja wahr oui vrai sí si sì verdadero vero sim verdadeiro waar ✓ ✔"
_NO = "0 no n false f nein falsch non faux falso não nee onwaar ✗ ✘"
YES_OR_NO = dict.fromkeys(_YES.split(), 1) | dict.fromkeys(_NO.split(), 0)
_TRUTH = {word: str(value) for word, value in YES_OR_NO.items()}


def word_key(cell: object) -> str:
    """Like `name_key`, but every way to say yes is "1" and every way to say no is "0"."""
    key = name_key(unguarded(str(cell)))
    return _TRUTH.get(key.removesuffix("."), key)


def parse_words(cells: Sequence[Cell], successes: Collection[str] = ()) -> Parsed:
    """Yes and no; or, given the keys of the successes, those and any other word as a failure."""
    keys = [word_key(cell) for cell in cells]
    is_blank = np.array([key in NO_VALUE for key in keys], dtype=bool)
    is_one = np.array([key in (successes or ["1"]) for key in keys], dtype=bool)
    is_zero = ~is_one & ~is_blank & np.array([bool(successes) or key == "0" for key in keys])
    notes = []
    for meaning, chosen in ("1", is_one), ("0", is_zero), ("blank", is_blank & ~is_one):
        if words := {str(cell) for cell in compress(cells, chosen)} - {"", meaning}:
            notes.append(f"{listed(sorted(words))} read as {meaning}")
    values = np.select([is_one, is_zero], [1.0, 0.0], np.nan)
    bad = np.isnan(values) & ~is_blank
    return Parsed(values, bad, "expected yes or no, or a blank", tuple(notes))

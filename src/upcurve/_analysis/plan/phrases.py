"""Figures and lists as they are written in a sentence."""

import math


def chance(probability: float) -> str:
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def rounded(value: float, digits: int = 2) -> str:
    """To this many significant digits, written out in full."""
    if abs(value) < 1e-12:
        return "0"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}".replace("-", "−")


def case_count(cases: float) -> str:
    if math.isinf(cases):
        return "never"
    return f"{cases:.0f}" if cases < 1000 else rounded(cases, 3)


def in_words(names: list[str], most: int = 5) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))

"""Users' names, shortened for a chart so that they can still be told apart."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(" ", str(text))


def shortened(text: str, longest: int) -> str:
    """Both ends are kept."""
    if len(text) <= longest:
        return text
    tail = longest // 3
    return f"{text[: longest - tail - 1]}…{text[-tail:]}"


def short_labels(names: Iterable[object], longest: int = 40) -> list[str]:
    """A different label for each name. Where the ends are alike, the part that differs is kept."""
    texts = list(map(printable, names))
    labels = [shortened(text, longest) for text in texts]
    alike = defaultdict(list)
    for index, label in enumerate(labels):
        alike[label].append(index)
    for group in alike.values():
        if len(group) > 1 and len(texts[group[0]]) > longest:
            shared = os.path.commonprefix([texts[index] for index in group])  # noqa: RUF071
            head = longest // 4
            start = max(shared.rfind(" ") + 1, len(shared) - head, head)
            for index in group:
                rest, room = texts[index][start:], longest - head - 2
                labels[index] = f"{shared[:head]}…{rest[:room]}{'…' * (len(rest) > room)}"
    counts, seen = Counter(labels), Counter[str]()
    for index, label in enumerate(labels):
        if counts[label] > 1:
            seen[label] += 1
            labels[index] = f"{label} ({seen[label]})"
    return labels

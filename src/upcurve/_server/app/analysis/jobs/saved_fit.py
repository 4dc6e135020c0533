"""A fit as JSON and arrays, so that another process can plan from it.

Nothing is pickled: reading makes only the fit's own classes, and runs none of their code.
"""

import functools
import hashlib
import json
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

import upcurve
from upcurve._analysis.fit.fit import Fit
from upcurve._model.families import FAMILIES

_SOURCES = "_analysis/fit", "_model", "_tables"
_PACKAGES = tuple(f"upcurve.{folder.replace('/', '.')}." for folder in _SOURCES)


def write(fit: Fit, file: IO[bytes]) -> None:
    writer = _Writer()
    writer.add(fit)
    text = json.dumps(writer.objects).encode()
    arrays: dict[str, Any] = {"code": _code(), "objects": np.frombuffer(text, np.uint8)}
    np.savez(file, **arrays, **writer.arrays)


def read(path: Path) -> Fit | None:
    """None if other code wrote it, whose classes may differ."""
    with np.load(path, allow_pickle=False) as arrays:
        if arrays["code"].item() != _code():
            return None
        made: list[Any] = []
        for kind, content in json.loads(arrays["objects"].tobytes()):
            made.append(arrays[content] if kind == "array" else _made(kind, content, made))
    fit: Fit = made[-1]
    return fit


class _Writer:
    """Each object is listed once, after its parts, and names them by their places."""

    def __init__(self) -> None:
        self.objects: list[tuple[str, Any]] = []
        self.arrays: dict[str, Any] = {}
        # Holding the objects keeps their ids from being used again.
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, value: object) -> int:
        if id(value) not in self._seen:
            self.objects.append(self._described(value))
            self._seen[id(value)] = len(self.objects) - 1, value
        return self._seen[id(value)][0]

    def _described(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        if isinstance(value, np.generic):
            return "scalar", [self.add(np.asarray(value))]
        if value is None or kind in (bool, int, float, str):
            return "plain", value
        if kind is np.ndarray and value.dtype != object:
            self.arrays[name := str(len(self.arrays))] = value
            return "array", name
        if any(value is family for family in FAMILIES.values()):
            return "family", value.name
        name, parts = _parts(value)
        return name, list(map(self.add, parts))


def _parts(value: Any) -> tuple[str, list[Any]]:
    kind = type(value)
    if kind in (list, tuple):
        return kind.__name__, list(value)
    if kind is dict:
        return "dict", [list(value), list(value.values())]
    if isinstance(value, pd.Index):
        return "index", [value.to_numpy(), list(value.names)]
    if kind is np.ndarray:
        return "objects", list(value)
    if kind is pd.Series:
        return "series", [value.to_numpy(), value.index, value.name]
    if kind is pd.DataFrame:
        return "frame", [{name: value[name].to_numpy() for name in value}, value.index]
    if not kind.__module__.startswith(_PACKAGES):
        raise TypeError(f"a fit holds a {kind.__name__}, which cannot be saved")
    parts = list(value) if isinstance(value, tuple) else [value.__getstate__() or {}]
    return f"{kind.__module__}:{kind.__name__}", parts


def _made(kind: str, content: Any, made: list[Any]) -> Any:
    if kind in ("plain", "family"):
        return content if kind == "plain" else FAMILIES[content]
    parts = [made[place] for place in content]
    match kind:
        case "scalar":
            return parts[0][()]
        case "list":
            return parts
        case "tuple":
            return tuple(parts)
        case "dict":
            return dict(zip(*parts, strict=True))
        case "index":
            if len(names := parts[1]) > 1:
                return pd.MultiIndex.from_tuples(parts[0], names=names)
            return pd.Index(parts[0], name=names[0])
        case "objects":
            return np.fromiter(parts, object)
        case "series":
            return pd.Series(parts[0], parts[1], name=parts[2])
        case "frame":
            return pd.DataFrame(*parts)
    module, _, name = kind.partition(":")
    own = getattr(sys.modules.get(module), name, None)
    if not isinstance(own, type) or not own.__module__.startswith(_PACKAGES):
        raise TypeError(f"a saved fit names {kind!r}, which is no part of a fit")
    if issubclass(own, tuple):
        return tuple.__new__(own, parts)
    found: object = object.__new__(own)
    vars(found).update(parts[0])
    return found


@functools.cache
def _code() -> str:
    root, digest = Path(upcurve.__file__).parent, hashlib.sha256(Path(__file__).read_bytes())
    for path in sorted(path for folder in _SOURCES for path in (root / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()

"""A caller's values as JSON."""

import base64
import datetime
import decimal
import enum
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from upcurve._descriptions import Description, brief
from upcurve._errors import InputError
from upcurve._limits import MAX_UPLOAD_BYTES
from upcurve._live.values import checked_number, is_missing


def as_json(body: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(body, default=_plain).encode()
    except TypeError as error:
        raise InputError(f"this cannot be sent to the service: {error}") from None


def context_of(context: Any) -> Any:
    """JSON has no numbers for keys, and no names for an array's columns."""
    if hasattr(context, "iloc") and context.ndim == 1:
        context = context.to_dict()
    rows = context.values() if isinstance(context, Mapping) else [context]
    if any(hasattr(row, "iloc") for row in rows):
        raise InputError(
            "the service cannot match an array context's columns by name; send plain rows of "
            "numbers, always in one order"
        )
    if isinstance(context, Mapping) and not all(isinstance(key, str) for key in context):
        return list(context.items())
    return dict(context) if isinstance(context, Mapping) else context


def table_of(source: Any) -> dict[str, Any]:
    """A file goes as it is, so that the service reads it as `Bandit` would."""
    if hasattr(source, "read") or isinstance(source, str | os.PathLike):
        return {"file": base64.b64encode(_content(source)).decode()}
    if isinstance(source, list):
        import pandas as pd

        source = pd.DataFrame(source, dtype=object)
    if any(getattr(getattr(source, "index", None), "names", ())):
        source = source.reset_index()
    names = list(source if isinstance(source, Mapping) else getattr(source, "columns", ()))
    if not names:
        raise InputError(
            f"a table is a path, an open file, a frame or a mapping of columns, not {brief(source)}"
        )
    if len(set(map(str, names))) < len(names):
        raise InputError("two of the table's columns have the same name")
    return {"table": {str(name): list(source[name]) for name in names}}


def _content(source: Any) -> bytes:
    try:
        if hasattr(source, "read"):
            content = source.read(MAX_UPLOAD_BYTES + 1)
        else:
            with Path(source).expanduser().open("rb") as file:
                content = file.read(MAX_UPLOAD_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {brief(str(source))}: {error.strerror}") from None
    if len(content) > MAX_UPLOAD_BYTES:
        raise InputError(f"a file that is sent may have {MAX_UPLOAD_BYTES:,} bytes at most")
    return content.encode() if isinstance(content, str) else bytes(content)


def _plain(value: Any) -> Any:
    if is_missing(value):
        return None
    if isinstance(value, datetime.timedelta | np.timedelta64 | decimal.Decimal):
        return checked_number(value, "a value")
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()
    if isinstance(value, datetime.date):
        # A time with no zone is local here, wherever the service is.
        clock = value.timetz() if isinstance(value, datetime.datetime) else datetime.time()
        return datetime.datetime.combine(value, clock).astimezone().isoformat()
    if isinstance(value, Description):
        return value.to_dict()
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return list(value)
    raise TypeError(brief(value))

"""Tables saved as text: separated values, and JSON records."""

import csv
import io
import itertools
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from upcurve._descriptions import counted
from upcurve._errors import InputError, option
from upcurve._limits import MAX_TABLE_BYTES
from upcurve._tables.cells import Integers, Sheet, check_size, listed, shown
from upcurve._tables.frames import read_records
from upcurve._tables.layout import HEAD_ROWS, Wanted, header_row, matches, read_grid

# In order of preference: a comma also turns up inside the numbers of the other three.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n"])"?(?=[\r\n])', re.IGNORECASE)
_CODE_FENCE = re.compile(r"\s*```\w*")
_JSON_START = re.compile(r'\s*(?:(?:#|//)[^\r\n]*+\s*){0,100}(\[\s*)?\{\s*["}]')
_SAMPLE_CHARACTERS, _CELLS_AT_ONCE = 200_000, 2_000


def read_text(label: str, data: bytes, wanted: Wanted, encoding: str | None) -> Sheet:
    text, used = _decode(label, data, encoding)
    text = text.replace("\x00", "").replace("\ufeff", "").removesuffix("\x1a")
    if fence := _CODE_FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    if _JSON_START.match(text):
        sheet, form = read_records(label, _json_records(label, text)), "JSON records"
    else:
        sheet = _read_separated(label, text, wanted)
        form = f"text separated by {_SEPARATORS.get(sheet.separator or '', repr(sheet.separator))}"
    sheet.notes.insert(0, f"{label} is {form}, in the encoding {used}.")
    if encoding is None and used == "cp1252" and not text.isascii():
        sheet.warnings.append(
            f"{label} is not UTF-8, so it was read as Western European (cp1252). If names look "
            f"garbled, give its encoding with {option('encoding')}, such as cp1251."
        )
    return sheet


def _decode(label: str, data: bytes, encoding: str | None) -> tuple[str, str]:
    advice = f"Name its encoding with {option('encoding')}, or save it as CSV UTF-8."
    if encoding is not None:
        try:
            return data.decode(encoding), encoding
        except LookupError:
            raise InputError(f"{encoding!r} is not an encoding; try utf-8 or cp1252.") from None
        except ValueError as error:
            raise InputError(f"{label} is not in {encoding}: {error}. {advice}") from None
    # Judged by one byte, the text is in the first of these that can decode it. By more, a few
    # signs among digits make even good UTF-8 look like something else.
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise InputError(f"{label} is not text, an xlsx workbook or a Parquet file. {advice}")
    return str(match), match.encoding.replace("_", "-")


def _read_separated(label: str, text: str, wanted: Wanted) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TABLE_BYTES))  # it has no other setting
    if declared := _SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        sample = text[:_SAMPLE_CHARACTERS]
        separator = max(_SEPARATORS, key=lambda each: _fitness(sample, each, wanted.names))
    data = text.encode(errors="replace")
    rows = _rows(label, data, separator)
    head = list(itertools.islice(rows, HEAD_ROWS))
    top = head[: header_row(label, head, wanted) + 1]
    width = len(top[-1])
    lines = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n" if "\n" in text else "\r"))
    check_size(label, int(lines) - HEAD_ROWS, width)

    rest = itertools.chain(head[len(top) :], rows)
    body, short = _split(label, rest, separator, len(top), width)
    columns = {index: pd.array(column, dtype=str) for index, column in enumerate(body)}
    sheet = read_grid(label, top, pd.DataFrame(columns, copy=False))
    sheet.separator = separator
    if (short := short[np.isin(short, sheet.rows)]).size:
        sheet.warnings.append(
            f"{label} has {counted(short.size, 'row')} with fewer cells than the header "
            f"(row {listed(short.tolist())}); the missing cells are read as blank."
        )
    return sheet


def _split(
    label: str, rows: Iterator[list[str]], separator: str, skip: int, width: int
) -> tuple[list[pa.Array], Integers]:
    """The columns, and the numbers of the rows that had to be padded."""
    short, parts = [], []
    # As objects, cells take far more memory, so they are packed a few rows at a time.
    while part := list(itertools.islice(rows, _CELLS_AT_ONCE // width + 1)):
        if set(map(len, part)) != {width}:
            for number, row in enumerate(part, skip + 1):
                if 0 < len(row) < width:
                    short.append(number)
                elif extra := next(filter(str.strip, row[width:]), None):
                    raise InputError(
                        f"{label}, row {number}: {len(row)} cells under "
                        f"{counted(width, 'column name')}, so {shown(extra)} has no column. Put a "
                        f"value that holds {separator!r} in double quotes."
                    )
                row[width:] = [""] * (width - len(row))
        parts.append(pa.array(list(itertools.chain.from_iterable(part)), pa.large_string()))
        skip += len(part)
    cells = pa.chunked_array(parts, pa.large_string()).combine_chunks()
    return [cells[index::width] for index in range(width)], np.array(short, dtype=np.int64)


def _fitness(sample: str, separator: str, wanted: Sequence[str]) -> tuple[int, int, bool]:
    """Names found, then rows of the same width. Text with no separator counts as commas."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator, skipinitialspace=True)
    head = list(itertools.islice(reader, HEAD_ROWS))
    widths = Counter(len(row) for row in head if len(row) > 1)
    return (
        max((matches(row, wanted) for row in head), default=0),
        max(widths.values(), default=0),
        separator == "," and not widths,
    )


def _rows(label: str, data: bytes, separator: str) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
    number = 0
    try:
        # Strict, since a quote left open would take the rest of the file for one cell.
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            number += 1
            yield row
    except csv.Error as error:
        raise InputError(
            f"{label}, row {number + 1}: a double quote is out of place or never closed ({error}). "
            'Write a quote inside a value as in "Al ""Doc"" Lee".'
        ) from None


def _json_records(label: str, text: str) -> Iterator[tuple[int, object]]:
    check_size(label, text.count("\n") - HEAD_ROWS)  # before seconds of parsing
    is_array = text.lstrip().startswith("[")
    number = 1
    try:
        if is_array:
            yield from enumerate(json.loads(text), 1)
        else:
            for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
                if line.strip() and not line.lstrip().startswith(("#", "//")):
                    yield number, json.loads(line)
    except (ValueError, RecursionError) as error:
        line_number = getattr(error, "lineno", 1) if is_array else number
        raise InputError(
            f"{label}, line {line_number}: not valid JSON ({getattr(error, 'msg', error)}). "
            "Expected one record on each line, or one array of records."
        ) from None

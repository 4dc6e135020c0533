"""When two spellings are one name, in a table or in a case's context."""

import re
import unicodedata

_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
PLAIN_LETTERS = {**_INVISIBLE, **_FULL_WIDTH}
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)\.0+")


def name_key(cell: object) -> str:
    """What two spellings of one name have in common."""
    text = unicodedata.normalize("NFC", str(cell)).translate(PLAIN_LETTERS)
    text = " ".join(text.casefold().split())
    whole = _WHOLE_WITH_POINT.fullmatch(text)
    return whole[1] if whole else text

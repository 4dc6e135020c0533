"""What an xlsx file says of its cells and calamine does not pass on."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from upcurve._tables.cells import check_size

_TAG = rb"<(?:\w+:)?"
_FILLED_CELL = _TAG + rb'c [^>]*?\br="([A-Z]+)%s"[^>]*(?<!/)>'
_FORMULA = rb"\s*" + _TAG + rb"f\b[^>]*(?:/>|>[^<]*</[\w:]+>)"
IS_ERROR = b' t="e"'
HAS_FORMULA = b">" + _TAG + b"f[ >]"
_CLOCK_FORMATS = {"18": "h:mm", "20": "h:mm", "32": "h:mm"} | dict.fromkeys(
    ["19", "21", "33", "45", "46", "47"], "h:mm:ss"
)


class Package:
    def __init__(self, label: str, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        check_size(label, size=sum(member.file_size for member in self._archive.infolist()))
        self._members = {name.lower(): name for name in self._archive.namelist()}
        book = self._tree("workbook.xml")
        links = {e.get("Id"): e.attrib["Target"] for e in self._tree("_rels/workbook.xml.rels")}
        self._paths = {
            sheet.get("name"): links.get(value, "")
            for sheet in book.iterfind(".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        on = {key for part in book for key, value in part.items() if value in ("1", "true")}
        self.counts_days_from_1904 = "date1904" in on
        self.awaits_calculation = "fullCalcOnLoad" in on

    def sheet(self, name: str) -> bytes:
        return self._read(self._paths[name])

    def clock_styles(self) -> dict[bytes, bool]:
        """The styles that show a time with no date, and whether each shows its seconds."""
        if "xl/styles.xml" not in self._members:
            return {}
        styles = self._tree("styles.xml")
        formats = _CLOCK_FORMATS | {
            each.attrib["numFmtId"]: each.attrib["formatCode"].lower()
            for each in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        found = {}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            code = formats.get(style.get("numFmtId", ""), "")
            letters = set(re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]', "", code))
            if letters & set("hs") and not letters & set("dy"):
                found[b"%d" % index] = "s" in letters
        return found

    def _read(self, path: str) -> bytes:
        return self._archive.read(self._members["xl/" + path.lower().rpartition("xl/")[2]])

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(path))


def extent(xml: bytes) -> tuple[int, int]:
    """The rows and columns up to the last value. The size that a sheet states is often wrong."""
    last = re.match(rb"(?s).*" + _FILLED_CELL % rb"(\d+)", xml)
    columns = set(re.findall(_FILLED_CELL % rb"\d+", xml))
    return int(last[2]) if last else 0, max(map(_column_number, columns), default=0)


def hidden_rows(xml: bytes) -> list[int]:
    if b" hidden=" not in xml:
        return []
    rows = re.findall(_TAG + rb'row(?=[^>]* hidden="(?:1|true)")[^>]* r="(\d+)"', xml)
    return list(map(int, rows))


def cells(xml: bytes, having: bytes) -> Iterator[tuple[int, int, bytes, bytes]]:
    """The row and column from 0, attributes and saved value of each cell that starts so."""
    start = _TAG + rb'c(?=[^>]*%s)(?=[^>]* r="([A-Z]+)(\d+)")([^>]*)(?<!/)>' % having
    pattern = start + rb"(?:%s)?\s*(?:%sv>([^<]*))?" % (_FORMULA, _TAG)
    if re.search(having, xml):
        for letters, row, attributes, value in re.findall(pattern, xml):
            yield int(row) - 1, _column_number(letters) - 1, attributes, value


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))

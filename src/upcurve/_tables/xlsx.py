"""What an xlsx file says of its cells and calamine does not pass on."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook

from upcurve._tables.cells import check_size

# Patterns, since an XML parser would take several times as long as calamine does.
_TAG = rb"<(?:\w+:)?"
_FILLED_CELL = _TAG + rb'c [^>]*?\br="(%s)%s"[^>]*(?<!/)>'
_FORMULA = rb"\s*" + _TAG + rb"f\b[^>]*(?:/>|>[^<]*</[\w:]+>)"
IS_ERROR = rb""" t=["']e["']"""
HAS_FORMULA = rb">\s*" + _TAG + b"f[ >]"
_CLOCK_FORMATS = {"18": "h:mm", "20": "h:mm", "32": "h:mm"} | dict.fromkeys(
    ["19", "21", "33", "45", "46", "47"], "h:mm:ss"
)
_MOST_DAYS_BEFORE, _MOST_DAYS = 693_000, 2_957_000  # from the year 1 to 9999
_WIDEST_GAP = 500  # empty columns, beyond which a value is no part of the table


class Package:
    def __init__(self, label: str, data: bytes) -> None:
        self._label = label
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
        self.book = CalamineWorkbook.from_filelike(io.BytesIO(data))

    def sheet(self, name: str) -> tuple[CalamineSheet, bytes]:
        """With its XML. calamine makes room for every cell between the outermost values."""
        book, member = self.book, self._member(self._paths[name])
        saved = self._archive.read(member)
        xml = _without_impossible_dates(saved)
        letters = set(re.findall(_FILLED_CELL % (b"[A-Z]+", rb"\d+"), xml))
        used = sorted(map(_column_number, letters)) or [1]
        end = next((a for a, b in itertools.pairwise(used) if b - a > _WIDEST_GAP), used[-1])
        if strays := b"|".join(each for each in letters if _column_number(each) > end):
            xml = re.sub(_FILLED_CELL % (strays, rb"\d+") + rb"(?s:.*?)</(?:\w+:)?c>", b"", xml)
        if xml != saved:
            with zipfile.ZipFile(copy := io.BytesIO(), "w") as archive:
                for each in self._members.values():
                    archive.writestr(each, xml if each == member else self._archive.read(each))
            book = CalamineWorkbook.from_filelike(io.BytesIO(copy.getvalue()))
        last = re.match(rb"(?s).*" + _FILLED_CELL % (b"[A-Z]+", rb"(\d+)"), xml)
        rows = int(last[2]) if last else 0
        check_size(f"The sheet {name!r} of {self._label}", rows, end - used[0] + 1)
        return book.get_sheet_by_name(name), xml

    def clock_styles(self) -> dict[bytes, bool]:
        """The styles that show a time with no date, and whether each ends with the minutes."""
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
                found[b"%d" % index] = "m" in letters and "s" not in letters
        return found

    def _member(self, path: str) -> str:
        return self._members["xl/" + path.lower().rpartition("xl/")[2]]

    def _tree(self, path: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._archive.read(self._member(path)))


def _without_impossible_dates(xml: bytes) -> bytes:
    """calamine fails on a date or a duration past the calendar's ends, so it loses its style."""

    def plain(cell: re.Match[bytes]) -> bytes:
        return cell[0] if -_MOST_DAYS_BEFORE < float(cell[2]) < _MOST_DAYS else cell[1]

    large = rb"-?(?:\d{6,}(?:\.\d*)?|[\d.]+[eE]\+?\d+)"
    if not re.search(b"v>%s<" % large, xml):
        return xml
    return re.sub(rb' s="\d+"([^<>]*>(?:%s)?\s*%sv>(%s)<)' % (_FORMULA, _TAG, large), plain, xml)


def hidden_rows(xml: bytes) -> list[int]:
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

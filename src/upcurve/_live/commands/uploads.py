"""Erasing from the rest of a store: the files of the analyses that a bandit was made from."""

import html
import io
import json
from typing import Any

from upcurve._errors import ConflictError
from upcurve._live.ledger.base import Ledger
from upcurve._live.ledger.stored import StoredLedger
from upcurve._model.labels import name_key
from upcurve._storage import analyses
from upcurve._storage.store import Store


def scrub(ledger: Ledger, kind: str, name: str | int) -> None:
    assert isinstance(ledger, StoredLedger)
    store = ledger.store
    for row in analyses.read(store, analyses.Rows.all) if kind != "person" else ():
        detail = json.loads(row.detail)
        if ledger.stored.name in (detail.get("bandit"), *detail.get("earlier_bandits", ())):
            _erase_from(store, row, detail, kind, str(name))
    store.backend.scrub()


def _erase_from(store: Store, row: analyses.Row, detail: Any, kind: str, name: str) -> None:
    """The file loses those rows, and all that was made from it is queued to be made again."""
    from upcurve._tables.redacting import READING, without_cases  # Loads pandas.

    fitted, log = detail["fitted"] or detail["columns"], detail["files"]["log"]
    content = io.BytesIO(b"".join(analyses.file_parts(store, row.key, log)))
    reading = {key: fitted.get(key) for key in READING}
    segment = detail.get("live_segment") or fitted["segment"]
    columns = {"segment": segment, "id": fitted.get("reference")}
    found = without_cases(content, reading, kind, name, columns)
    # A newer file that has no report may be unreadable, so it goes whole.
    is_stale = bool(found) or "newer" in detail["files"]
    naming = [] if found else _reports_naming(store, row.key, detail["files"], name)
    is_stale |= bool(naming)
    new = found and analyses.add_file(store, row.key, io.BytesIO(found[0]))

    def swap(rows: analyses.Rows) -> dict[str, str]:
        now = rows.find(row.key)
        if now is None or (detail := json.loads(now.detail))["files"]["log"] != log:
            raise ConflictError("an analysis was changed during the erasure; repeat it")
        detail |= {"columns": fitted, "job": {"kind": "fit"}, "problem": "", "warnings": []}
        if found:
            where = [it for it in fitted["where"] if name_key(it[2]) != name_key(name)]
            detail["columns"] = detail["fitted"] = fitted | found[1] | {"where": where}
            detail |= {"files": {"log": new}, "headline": "", "earlier": []}
        gone = "newer", "preview", *naming
        files = {key: it for key, it in detail["files"].items() if key not in gone}
        rows.change(now._replace(state="waiting", detail=json.dumps(detail | {"files": files})))
        return files

    # With no preview, an earlier erasure may have been cut off before this point.
    if is_stale or "preview" not in detail["files"]:
        kept = (analyses.write(store, swap) if is_stale else detail["files"]).values()
        parts = analyses.read(store, lambda rows: rows.parts_of(row.key))
        analyses.drop_parts(store, (it for it in parts if it.file not in kept))


def _reports_naming(store: Store, key: str, files: dict[str, str], name: str) -> list[str]:
    """An earlier file may have had the name. Its report may quote it, or list it as a category."""
    text = html.escape(name, quote=False).casefold()
    forms = f"'{text}'", f"<bdi>{text}</bdi>"

    def names_it(file: str) -> bool:
        page = b"".join(analyses.file_parts(store, key, file)).decode().casefold()
        return any(it in page.replace("&#39;", "'").replace("&#34;", '"') for it in forms)

    return [it for it in files if it.startswith("report-") and names_it(files[it])]

"""The file of `upcurve app FILE`."""

import contextlib
import io
from pathlib import Path

from upcurve._errors import InputError
from upcurve._limits import MAX_UPLOAD_BYTES
from upcurve._server.app.analysis.keeping import Analyses
from upcurve._server.refusals import RefusedError
from upcurve._storage.store import Store


def add_own_file(location: str, path: Path) -> str:
    """The analysis's address. A file that was given before, and is unchanged, has the same one."""
    try:
        with path.expanduser().open("rb") as file:
            content = file.read(MAX_UPLOAD_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {str(path)[:200]}: {reason}") from None
    if len(content) > MAX_UPLOAD_BYTES:
        raise InputError(
            f"the app takes a file of {MAX_UPLOAD_BYTES:,} bytes at most; upcurve plan takes more"
        )
    with contextlib.closing(Store(location, create=True)) as store:
        try:
            return Analyses(store).add(path.name, io.BytesIO(content), "").address()
        except RefusedError as refusal:
            raise InputError(refusal.detail) from None

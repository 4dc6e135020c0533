"""Which code is running, so that what it compiled or learned is never taken for other code's."""

import functools
import hashlib
import time
from pathlib import Path

import upcurve


@functools.cache
def source_digest() -> bytes:
    """Of all the package's source. Raises `OSError` if that is not what was imported."""
    digest, paths = hashlib.sha256(), sorted(Path(upcurve.__file__).parent.rglob("*.py"))
    if not paths:
        raise FileNotFoundError("the package was installed without its source")
    for path in paths:
        status = path.stat()
        # A date in the future comes from another machine's clock, and not from an edit.
        if any(
            upcurve._imported_at < it <= time.time() for it in (status.st_mtime, status.st_ctime)
        ):
            raise OSError(f"{path} changed while the program ran")
        digest.update(path.read_bytes())
    return digest.digest()

"""Which code is running, so that what it compiled or learned is never taken for other code's."""

import functools
import hashlib
import time
from pathlib import Path

import upcurve

# These cannot reach compiled code or learned state: the layers of imports keep them above both.
_ABOVE = "_analysis", "_cli", "_client", "_reports", "_server", "_service", "_storage", "_tables"
_NEVER_RUN = *_ABOVE, "bounds", "_model/sampled", "_live/commands", "_live/queries", "_live/tables"
_NOT_COMPILED = *_NEVER_RUN, "_live/ledger", "_live/bandit.py", "__init__.py"
_NOT_LEARNED = *_NOT_COMPILED, "_simulation", "worlds", "_compile"


def compiled_digest() -> bytes:
    return _digest(_NOT_COMPILED)


def learning_digest() -> bytes:
    return _digest(_NOT_LEARNED)


@functools.cache
def _digest(left_out: tuple[str, ...]) -> bytes:
    """Of the rest of the package's source. Raises `OSError` if that is not what was imported."""
    digest, root = hashlib.sha256(), Path(upcurve.__file__).parent
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    if not names:
        raise FileNotFoundError("the package was installed without its source")
    for path in (root / name for name in names if not name.startswith(left_out)):
        status = path.stat()
        # A date in the future comes from another machine's clock, and not from an edit.
        if any(
            upcurve._imported_at < it <= time.time() for it in (status.st_mtime, status.st_ctime)
        ):
            raise OSError(f"{path} changed while the program ran")
        digest.update(path.read_bytes())
    return digest.digest()

"""A segment's learned state as bytes. It is only a shortcut: any doubt means a replay.

A snapshot is a digest and the state's compressed arrays. The digest covers those arrays, the code
that made them, and the place in the ledger where they belong.
"""

import functools
import hashlib
import secrets
import sys
import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np
import scipy

import upcurve
from upcurve._arrays import arrays_in
from upcurve._compile.hooks import Interpreted
from upcurve._descriptions import is_ours
from upcurve._engine.protocol import SERIAL
from upcurve._live.roster import Roster
from upcurve._live.segment import Segment

# A large state is saved less often, so that saving stays a small part of the work.
_LEAST_EVENTS, _BYTES_PER_EVENT = 256, 2_048
_DIGEST_SIZE = hashlib.sha256().digest_size


def suit(segment: Segment, roster: Roster) -> bool:
    """Not with a user's policy or curve, as no change of their code could be noticed."""
    parts = [segment.policy, *(arm.curve for arm in roster.arms if arm.curve is not None)]
    return not isinstance(segment.run.state, Interpreted) and all(
        is_ours(type(part)) for part in parts
    )


def is_due(segment: Segment) -> bool:
    return segment.unsaved >= _LEAST_EVENTS + segment.bytes // _BYTES_PER_EVENT


def taken_of(segment: Segment, place: object) -> bytes:
    arrays = _lasting_arrays(segment)
    packed = zlib.compress(b"".join(array.tobytes() for array in arrays), 1)
    return _digest(arrays, place, packed) + packed


def restore(segment: Segment, place: object, snapshot: object) -> bool:
    """Fill a new segment, unless the snapshot is damaged or outdated."""
    arrays = _lasting_arrays(segment)
    if not isinstance(snapshot, bytes):
        return False
    digest, packed = snapshot[:_DIGEST_SIZE], snapshot[_DIGEST_SIZE:]
    if digest != _digest(arrays, place, packed):
        return False
    content, start = zlib.decompress(packed), 0
    for array in arrays:
        array[...] = np.frombuffer(content, array.dtype, array.size, start).reshape(array.shape)
        start += array.nbytes
    segment.serial = int(segment.run.tally.clock[SERIAL])
    return True


def _lasting_arrays(segment: Segment) -> list[Any]:
    return list(arrays_in((segment.run.state, segment.run.tally, segment.books), skip="cache"))


def _digest(arrays: list[Any], place: object, packed: bytes) -> bytes:
    layout = [(array.dtype.str, array.shape) for array in arrays]
    return hashlib.sha256(code_digest() + repr((place, layout)).encode() + packed).digest()


@functools.cache
def code_digest() -> bytes:
    versions = upcurve.__version__, np.__version__, numba.__version__, scipy.__version__
    digest = hashlib.sha256(repr((versions, sys.byteorder)).encode())
    try:
        for path in sorted(Path(upcurve.__file__).parent.rglob("*.py")):
            status = path.stat()
            if max(status.st_mtime, status.st_ctime) > upcurve._imported_at:
                raise OSError(f"{path} changed while the program ran")
            digest.update(path.read_bytes())
    except OSError:
        # The running code is unknown, so no other process may trust what it saves.
        return secrets.token_bytes(_DIGEST_SIZE)
    return digest.digest()

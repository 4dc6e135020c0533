"""A learner's state as bytes. It is only a shortcut: any doubt means a replay.

A snapshot is a digest and the state's compressed arrays. The digest covers those arrays, the code
that made them, and the place in the ledger where they belong.
"""

import functools
import hashlib
import json
import secrets
import struct
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, get_args

import numpy as np

from upcurve._arrays import arrays_in, with_arrays
from upcurve._compile.hooks import Interpreted
from upcurve._compile.sources import learning_digest
from upcurve._descriptions import is_ours
from upcurve._engine.families import Family
from upcurve._live.learning.learner import Learner
from upcurve._live.ledger.events import EVERY, Scope, as_key

# A large state is saved less often, so that saving stays a small part of the work.
_LEAST_EVENTS, _BYTES_PER_EVENT = 256, 2_048
_DIGEST_SIZE = hashlib.sha256().digest_size
# The digest makes zlib's own checksum needless.
_NO_CHECKSUM = -zlib.MAX_WBITS
_LENGTH = struct.Struct("<q")
# Neither database holds a value of a gigabyte.
_MOST_BYTES = 500_000_000
# No name as JSON starts with either.
_POOL, _SHADOW = "*", "~"


def key_of(learner: Learner) -> str:
    return _key(learner.roster.shadow_family, learner.scope)


def keys_of(scope: Scope) -> list[str]:
    """Of every snapshot that has taken in these cases."""
    return [_key(family, scope) for family in ("", *get_args(Family))]


def scopes_in(keys: Iterable[str]) -> list[Scope]:
    """Those of the bandit's own policy."""
    return [EVERY if key == _POOL else json.loads(key) for key in keys if key[0] != _SHADOW]


def is_due(learner: Learner) -> bool:
    size = learner.bytes + (learner.pool.nbytes if learner.pool else 0)
    return learner.unsaved >= _LEAST_EVENTS + size // _BYTES_PER_EVENT


def taken_of(learner: Learner, ledger: bytes) -> bytes | None:
    """None where there is to be no snapshot. `ledger` tells the bandit from any other."""
    learner.unsaved = 0
    if not suits(learner):
        return None
    arrays = _lasting_arrays(learner)
    parts: list[Any] = [
        json.dumps([part.shape for part in arrays]).encode(),
        learner.rederived_seqs.tobytes(),
        learner.rederived,
        as_key(learner.name).encode(),
        *(np.ravel(part).view(np.uint8) for part in arrays),
        *(learner.pool.parts() if learner.pool else ()),
    ]
    # Part by part, so that a large state is not copied.
    packer = zlib.compressobj(1, wbits=_NO_CHECKSUM)
    packed = b"".join(
        packer.compress(it) for part in parts for it in (_LENGTH.pack(len(part)), part)
    )
    packed += packer.flush()
    digest = _digest(arrays, _place(learner, ledger, learner.seq), packed)
    return digest + packed if len(packed) <= _MOST_BYTES else None


def restore(learner: Learner, ledger: bytes, seq: int, snapshot: object) -> None:
    """Fill a new learner, unless the snapshot is damaged or outdated."""
    if not isinstance(snapshot, bytes) or not suits(learner):
        return
    arrays, packed = _lasting_arrays(learner), snapshot[_DIGEST_SIZE:]
    if snapshot[:_DIGEST_SIZE] != _digest(arrays, _place(learner, ledger, seq), packed):
        return
    parts, resized = _parts(zlib.decompress(packed, _NO_CHECKSUM)), {}
    shapes, seqs, rederived, name = (next(parts) for _ in range(4))
    for old, shape in zip(arrays, map(tuple, json.loads(shapes)), strict=True):
        # The arrays of cases, and of a fit, have grown since the start.
        part = resized[id(old)] = old if old.shape == shape else np.empty(shape, old.dtype)
        part[...] = np.frombuffer(next(parts), part.dtype).reshape(shape)
    learner.hold(with_arrays(learner.run.state, lambda old: resized[id(old)], skip="cache"))
    learner.rederived_seqs.frombytes(seqs)
    learner.rederived += rederived
    if learner.pool:
        learner.pool.load(*parts)
    learner.take_in_hand(json.loads(name))
    learner.seq = seq


def _key(family: str, scope: Scope) -> str:
    return (family and f"{_SHADOW}{family} ") + (_POOL if scope is EVERY else as_key(scope))


def suits(learner: Learner) -> bool:
    """Not with a user's policy or curve, as no change of their code could be noticed."""
    parts = [learner.policy, *(arm.curve for arm in learner.roster.arms if arm.curve is not None)]
    is_compiled = not isinstance(learner.run.state, Interpreted)
    return is_compiled and not learner.misfits and all(is_ours(type(part)) for part in parts)


def _place(learner: Learner, ledger: bytes, seq: int) -> object:
    return ledger, key_of(learner), seq, learner.edition


def _parts(content: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(content):
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(content, end)[0]
        yield content[start:end]


def _lasting_arrays(learner: Learner) -> list[Any]:
    held = learner.run.state, learner.run.tally, learner.books, learner.non_binary
    return list(arrays_in(held, skip="cache"))


def _digest(arrays: list[Any], place: object, packed: bytes) -> bytes:
    layout = [(array.dtype.str, array.ndim) for array in arrays]
    return hashlib.sha256(code_digest() + repr((place, layout)).encode() + packed).digest()


@functools.cache
def code_digest() -> bytes:
    """Another version of a library may round otherwise, but it means the same by each number."""
    digest = hashlib.sha256(sys.byteorder.encode())
    try:
        digest.update(learning_digest())
    except OSError:
        # The running code is unknown, so no other process may trust what it saves.
        return secrets.token_bytes(_DIGEST_SIZE)
    return digest.digest()

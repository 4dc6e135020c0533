"""Addressed random draws: what a decision draws depends only on a key and its number.

So nothing is saved for a restart, and writers in other processes agree.
"""

import hashlib
import secrets
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from upcurve._compile.decorators import kernel
from upcurve._compile.extensions import reinterpreting
from upcurve._descriptions import checked

Position = NDArray[np.uint64]

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_BITS_OF_ONE = np.uint64(0x3FF << 52)
_from_bits = reinterpreting(np.uint64, np.float64)


def new_position() -> Position:
    return np.zeros(1, np.uint64)


def settled_seed(seed: object) -> int:
    """The seed as given, or a new one, short enough for any JSON reader."""
    return secrets.randbits(48) if seed is None else int(checked(seed, int, "seed"))


def key_for(*address: object) -> int:
    """A 63-bit key for an address made of numbers and text."""
    digest = hashlib.blake2b(repr(address).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


def keys_for(start: tuple[object, ...], names: Iterable[object]) -> NDArray[np.int64]:
    """`key_for(*start, (name,))` for each name. What they share is hashed once."""
    shared, digests = hashlib.blake2b(repr((*start, ()))[:-2].encode(), digest_size=8), []
    for name in names:
        (whole := shared.copy()).update(f"{name!r},))".encode())
        digests.append(whole.digest())
    return np.asarray(np.frombuffer(b"".join(digests), ">u8") >> 1, np.int64)


@kernel
def mix(word: Any) -> Any:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014), of a word or a vector of them."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def seek(position: Position, key: int, number: int) -> None:
    position[0] = mix(np.uint64(key) + np.uint64(number) * GOLDEN_GAMMA)


@kernel
def subkey(key: int, number: int) -> int:
    """The key of one of many independent parts, such as an arm."""
    return int(
        np.int64(mix(np.uint64(key) ^ mix(np.uint64(number) + GOLDEN_GAMMA)) >> np.uint64(1))
    )


@kernel
def ahead(place: Any, draws: int) -> Any:
    """Where a stream is after this many more draws."""
    return place + np.uint64(draws) * GOLDEN_GAMMA


@kernel
def bits(position: Position) -> np.uint64:
    position[0] = ahead(position[0], 1)
    word: np.uint64 = mix(position[0])
    return word


@kernel
def unit(word: Any) -> Any:
    """The top 52 bits as a number in the open interval (0, 1).

    They become the digits of a number from 1 to 2: AVX2 cannot convert 64-bit integers.
    """
    return _from_bits(word >> np.uint64(12) | _BITS_OF_ONE) - (1 - 2.0**-53)

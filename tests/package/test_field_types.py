"""Fields are declared as what users pass, and stored frozen."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
import pytest
from pydantic import Field

from upcurve._descriptions import CheckedAs, Described, Description, Number, checked
from upcurve._errors import InputError
from upcurve.curves import Curve, Flat


class Sample(Description):
    rows: Sequence[Sequence[Number]] = ()
    spread: Number | Annotated[Sequence[Number], Field(min_length=1)] | None = None
    by_name: Mapping[str, Sequence[int]] | None = None
    curve: Described[Curve] | None = None
    either: Annotated[Sequence[float] | np.ndarray, CheckedAs(Sequence[Number])] = ()


def test_sequences_are_stored_as_tuples_at_any_depth():
    sample = Sample([[1, 2], range(2)], (x for x in [3]), {"a": [1]}, "flat", np.ones(1))
    assert sample.rows == ((1, 2), (0, 1))
    assert (sample.spread, sample.by_name, sample.either) == ((3,), {"a": (1,)}, (1,))
    assert sample.curve == Flat()
    assert hash(Sample.from_dict(sample.to_dict())) == hash(sample)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rows": [[1, "x"]]}, r"rows\[0\]\[1\] must be a valid number, not 'x'"),
        ({"rows": "abc"}, "rows must be a list, not 'abc'"),
        ({"spread": []}, r"spread must have at least 1 item, not \[\]"),
        ({"spread": [1, np.nan]}, r"spread\[1\] must be a finite number"),
        ({"either": [np.inf]}, r"either\[0\] must be a finite number"),
        ({"rows": [range(10**30)]}, r"rows\[0\]: there are more than 5,000,000 items"),
        ({"spread": range(10**9)}, "spread: there are more than 5,000,000 items"),
        ({"either": itertools.repeat(1)}, "either: there are more than 5,000,000 items"),
    ],
)
def test_a_bad_sequence_is_refused_by_name(fields, message):
    with pytest.raises(InputError, match=message):
        Sample(**fields)


def test_checking_stops_at_the_first_wrong_item():
    class Counted:
        reads = 0

        def __float__(self):
            Counted.reads += 1
            return np.nan

    with pytest.raises(InputError, match=r"values\[0\]"):
        checked([Counted()] * 1000, tuple[Number, ...], "values")
    assert Counted.reads == 1

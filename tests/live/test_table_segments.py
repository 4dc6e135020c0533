"""Customers' numbers, as different programs save them."""

import io
import warnings

import pandas as pd
import pytest

import upcurve as uc
from upcurve.policies import UCB


def file_of(*customers):
    return io.BytesIO("\n".join(["n\tcustomer", *(f"1\t{it}" for it in customers)]).encode())


def decided(bandit, table):
    """The segments that the table's rows got, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = len(bandit.decide_table(table, segment="customer"))
    segments = bandit.history(all_segments=True).segment.tolist()[-rows:]
    return segments, [str(it.message) for it in caught]


@pytest.fixture
def knowing(make):
    def knowing(*segments):
        bandit = make(policy=UCB())
        for segment in segments:
            bandit.decide(segment=segment)
        return bandit

    return knowing


def test_a_known_number_written_with_a_point_is_the_same_customer(knowing):
    bandit = knowing(1001, "1002", 3, "3.0")
    table = file_of("1001.0", "1002.0", "3.0", "4.0", "1001.5")
    assert decided(bandit, table) == ([1001, "1002", "3.0", "4.0", "1001.5"], [])


@pytest.mark.parametrize("spelling", ["1,003", "1.003", "1 003", "1'003"])
def test_a_known_number_with_its_thousands_marked_is_warned_of(knowing, spelling):
    segments, (warning,) = decided(knowing(1003), file_of(spelling, "ann"))
    assert segments == [spelling, "ann"]
    assert f"{spelling!r}, which is kept apart from 1003" in warning


@pytest.mark.parametrize(("known", "spelling"), [("00123", "123"), ("123", "00123")])
def test_a_known_number_with_leading_zeros_lost_or_added_is_warned_of(knowing, known, spelling):
    _, (warning,) = decided(knowing(known), file_of(spelling))
    assert f"{spelling!r}, which is kept apart from {known!r}" in warning


def test_a_file_that_has_both_spellings_keeps_them_apart(knowing):
    segments, (warning,) = decided(knowing(1), file_of("1", "1.0"))
    assert segments == [1, "1.0"]
    assert "'1.0', which is kept apart from 1" in warning


def test_a_frames_number_that_a_file_gave_as_text_is_warned_of(knowing):
    bandit = knowing()
    assert decided(bandit, file_of(9001)) == (["9001"], [])
    with pytest.raises(uc.ConflictError, match="which is '9001' and not 9001"):
        bandit.decide(id=bandit.history(segment="9001").id[0], segment=9001)
    segments, (warning,) = decided(bandit, pd.DataFrame({"customer": [9001]}))
    assert segments == [9001]
    assert "9001, which is kept apart from '9001'" in warning


def test_rows_with_no_customer_are_warned_of(knowing):
    _, (warning,) = decided(knowing(), file_of("ann", "", ""))
    assert "row 3" in warning
    assert "All such rows (2) count as one segment" in warning

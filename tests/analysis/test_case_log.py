import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from upcurve._analysis.fit.case_log import read_log
from upcurve._analysis.fit.outcomes import Words
from upcurve._analysis.fit.roles import Roles
from upcurve._model.families import guess_family
from upcurve._tables import read_table

LOG = {
    "who": ["b10", "b2", "b10", "b2", "b10"],
    "day": [5, 1, 3, 2, 4],
    "won": [1, 0, None, 1, 0],
    "before": [7, None, 7, None, None],
    "count": [12, 3, 10, 4, 11],
}


def read(table=LOG, order=None, experience=None, prior=None):
    roles = Roles("who", "won", order, experience, prior, ())
    return read_log(read_table(table), roles, Words(), None, False)


@pytest.mark.parametrize(
    ("options", "rows", "experience", "now"),
    [
        ({}, [0, 1, 2, 3, 4], [0, 0, 1, 1, 2], [2, 3]),
        ({"order": "day"}, [1, 3, 2, 4, 0], [0, 1, 0, 1, 2], [2, 3]),
        ({"order": "day", "prior": "before"}, [1, 3, 2, 4, 0], [0, 1, 7, 8, 9], [2, 10]),
        ({"prior": {"B2 ": 5}}, [0, 1, 2, 3, 4], [0, 5, 1, 6, 2], [7, 3]),
        ({"experience": "count"}, [0, 1, 2, 3, 4], [12, 3, 10, 4, 11], [5, 13]),
    ],
)
def test_experience_counts_earlier_cases_pending_ones_included(options, rows, experience, now):
    log = read(**options)
    assert log.names == ["b2", "b10"]
    assert (log.rows - log.rows.min()).tolist() == rows
    assert log.experience.tolist() == experience
    assert log.experience_now().tolist() == now


def test_row_order_plays_no_part_even_among_cases_of_one_day():
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.integers(4, size=(200, 3)), columns=["who", "day", "won"])
    with pytest.warns(UserWarning, match="learning among those ties cannot be seen"):
        first, second = read(table, "day"), read(table.sample(frac=1, random_state=1), "day")
    for field in ("arm", "experience", "outcome", "recent"):
        assert (getattr(first, field) == getattr(second, field)).all()
    # Nor does settling the ties sort a day's outcomes, which would look like learning.
    assert 0.3 < (np.diff(first.outcome[first.arm == 0]) < 0).mean() < 0.5


@pytest.mark.parametrize(
    ("outcomes", "family"),
    [
        ([0, 1, 1], "bernoulli"),
        ([0, 0, 1, 1, 2, 5], "poisson"),
        ([0, 1.5, 2, 3, 4, 30], "exponential"),
        ([-1, 0, 0, 30], "gaussian"),
        ([60, 70, 80], "gaussian"),
        ([7, 7], "gaussian"),
    ],
)
def test_the_family_is_told_from_the_outcomes(outcomes, family):
    assert guess_family(np.array(outcomes, dtype=float)).name == family


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"outcome": "wins"}, "no column 'wins'.*'who', 'day'"),
        ({}, {"outcome": "WHO"}, "already the arm"),
        ({}, {"adjust_for": ["won"]}, "already the outcome"),
        ({}, {"adjust_for": map(str, range(21))}, "limit is 20"),
        ({}, {"experience": "count", "prior_experience": "before"}, "not both"),
        ({}, {"prior_experience": "count"}, "one number for each arm"),
        ({}, {"prior_experience": {"b3": 1}}, "'b3'.*not in the log"),
        ({}, {"prior_experience": {"b2": float("nan")}}, "must be a number of cases"),
        ({}, {"prior_experience": 5}, "a column's name or a mapping"),
        ({"count": [1, 2, -3, 4, 5]}, {"experience": "count"}, "column 'count': found '-3'"),
        ({"won": [None] * 5}, {}, "no outcome yet"),
        ({"won": [1, 2, 1e300, 0, 0]}, {}, "limit is ±1e"),
        ({"won": [1, 2, 0, 0, 0]}, {"family": "bernoulli"}, "0 or 1"),
        ({"won": [1, -2, 0, 0, 0]}, {"family": "exponential"}, "never negative"),
        ({}, {"family": "normal"}, "'gaussian'"),
        ({}, {"lower_is_better": "no"}, "True or False"),
        ({}, {"where": "day=1"}, "give a mapping"),
    ],
)
def test_bad_input_is_named(changes, options, message):
    with pytest.raises(uc.InputError, match=message):
        uc.fit(LOG | changes, **{"arm": "who", "outcome": "won"} | options)


def test_a_column_of_ids_is_refused_as_arms_and_as_case_mix():
    table = {"id": [f"c{n}" for n in range(1001)], "who": ["a"] * 1001, "won": [1] * 1001}
    with pytest.raises(uc.InputError, match="limit is 1,000 arms"):
        uc.fit(table, arm="id", outcome="won")
    with pytest.raises(uc.InputError, match="1,001 categories"):
        uc.fit(table, arm="who", outcome="won", adjust_for="id")


def test_names_that_look_alike_are_kept_apart_and_pointed_out():
    alike = ["Dr. Lee", "Dr Lee", "Müller", "Muller", "T-1", "t 1", "east", "east."]
    unlike = ["A+", "A-", "A", "1.5", "15", "-3", "3", "1-2", "12"]
    with pytest.warns(UserWarning, match="look alike but were kept apart") as caught:
        assert len(read({"who": alike + unlike, "won": [1] * 17}).names) == 17
    assert str(caught[0].message).endswith(
        "'Dr. Lee' and 'Dr Lee'; 'Müller' and 'Muller'; 'T-1' and 't 1'; 'east' and 'east.'. "
        "If they are the same, spell them the same."
    )


@pytest.mark.parametrize(
    ("dates", "unsorted"),
    [
        ({"date": ["2024-01-04", "2024-01-03", "2024-01-02", "2024-01-01"]}, "date"),
        ({"date": ["14/01/2024", "13/01/2024", "02/01/2024", ""]}, "date"),
        ({"date": ["02/01/2024", "05/01/2024", "01/02/2024", "01/03/2024"]}, None),
        ({"date": ["2024-01-03", "2024-01-01", "2024-01-04", "2024-01-02"]}, None),
        ({"ticket": ["T4", "T3", "T2", "T1"], "risk": [4, 3, 2, 1]}, None),
        (
            {"born": ["1990-01-01"] * 2 + ["1950-01-01"] * 2, "on": ["2024-01"] * 3 + ["2024-02"]},
            None,
        ),
    ],
)
def test_dates_are_noticed_if_no_column_of_them_follows_each_arms_rows(dates, unsorted):
    table = read_table({"who": [*"abab"], "won": [1, 0, 1, 1], **dates})
    log = read_log(table, Roles("who", "won", None, None, None, ()), Words(), None, False)
    assert log.unsorted_dates == unsorted

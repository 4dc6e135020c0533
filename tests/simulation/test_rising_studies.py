import pytest

import upcurve as uc
from upcurve._simulation.study import bundled_names

NAMES = [name for name in bundled_names() if name.startswith(("example", "non", "liver", "market"))]


@pytest.mark.parametrize("name", NAMES)
def test_each_study_is_what_its_name_says(name):
    study = uc.study(name)
    assert study.note.startswith("Synthetic")
    assert bool(study.floors) == ("fair" in name or "variety" in name)
    accuracy = study.delay and study.delay.accuracy
    assert accuracy == (0.85 if "85" in name else 0.6 if "delay" in name else None)
    result = study.run(policies=["L-UCB"], trials=1, workers=1)
    assert result.summary()["told_shapes"].all()
    assert (result.price_of_fairness > 0) == bool(study.floors)


@pytest.mark.parametrize("name", ["example-1", "example-3"])
def test_l_ucb_beats_ucb(name):
    summary = uc.study(name).run(policies=["L-UCB", "UCB"], trials=30, workers=1).summary()
    assert summary.loc["UCB", "behind_best_low"] > 0

"""Liu's bundled studies, their charts, and the published tables."""

import csv
import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import upcurve as uc
from upcurve import bounds

REFERENCE = Path(__file__).parents[3] / "shared/reference/published_regret.csv"
FAMILIES = ("bernoulli", "gaussian", "exponential")
NAMES = [f"bmle-{family}-{number}" for family in FAMILIES for number in (1, 2, 3)]


@pytest.fixture(scope="module")
def result():
    return uc.study(NAMES[0]).run(policies=["BMLE", "KL-UCB"], horizon=400, trials=3, workers=1)


@pytest.mark.slow
@pytest.mark.skipif(not REFERENCE.exists(), reason="the published figures are not in ../shared")
@pytest.mark.parametrize(("table", "name"), list(enumerate(NAMES, start=2)))
def test_each_study_is_its_published_table(table, name):
    with REFERENCE.open(encoding="utf-8") as file:
        cells = {row["policy"]: row for row in csv.DictReader(file) if row["table"] == f"2.{table}"}
    study = uc.study(name)
    assert study.world.means == tuple(map(float, cells["BMLE"]["means"].split()))
    assert len(study.policies) == len(cells)
    gaussian = {"Bayes-UCB": "BUCB", "GP-UCB": "GPUCB"}
    for label, column in (gaussian if "GPUCB" in cells else {"KL-UCB": "KLUCB"}).items():
        ours = study.run(policies=[label], trials=10, workers=1).summary().iloc[0]
        allowed = 4 * math.hypot(ours["se"], float(cells[column]["sd"]) / 10)
        assert ours["mean"] == pytest.approx(float(cells[column]["mean"]), abs=allowed)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_time_studies_cover_four_numbers_of_arms(family, tmp_path):
    result = uc.study(f"bmle-time-{family}").run(policies=["BMLE"], horizon=100, workers=1)
    times, overall = result.time_by_arms["BMLE"], result.summary()["microseconds"]["BMLE"]
    assert list(times.index) == [10, 30, 50, 70]
    assert times.min() <= overall <= times.max()
    result.save(tmp_path / "report.html")
    assert "<th>70 arms</th>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_bounds_are_lines_on_the_plot(result):
    world, axes = uc.study(NAMES[0]).world, Figure().subplots()
    result.plot(axes, bounds={"root": math.sqrt})
    line = next(line for line in axes.lines if line.get_label() == "root")
    np.testing.assert_allclose(line.get_ydata(), np.sqrt(result.regret.index))
    assert axes.get_yscale() == "linear"
    result.plot(axes, bounds={"Proposition 2": partial(bounds.bmle, world)})
    assert axes.get_yscale() == "symlog"


@pytest.mark.parametrize("given", [{"line": 3}, [math.sqrt], {"line": lambda _: None}])
def test_a_bound_is_a_function_of_the_horizon(result, given):
    with pytest.raises(uc.InputError, match="bound"):
        result.plot(Figure().subplots(), bounds=given)


def test_time_is_drawn_against_regret(result):
    axes = Figure().subplots()
    result.plot_time(axes)
    points = [bars.lines[0].get_xydata()[0] for bars in axes.containers]
    np.testing.assert_allclose(points, result.summary()[["microseconds", "mean"]])

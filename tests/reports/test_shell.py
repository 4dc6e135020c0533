import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest

from upcurve import InputError
from upcurve._reports.charts import literal, to_svg
from upcurve._reports.labels import short_labels
from upcurve._reports.page import render, write_page
from upcurve._reports.plots import Mark, plot

NAMES = ["$5 or $\\frac", "<script>alert(1)</script>", "_first", "王医生", "a\\$b"]


def draw_names(figure):
    axes = figure.subplots()
    for name in NAMES:
        axes.plot([0, 1], [0, 1], label=literal(name))
    axes.legend()


def test_names_in_a_chart_stay_text():
    svg = to_svg(draw_names, 'a "quoted" <description>')
    root = ET.fromstring(svg.replace("xlink:href", "href"))
    assert root.get("aria-label") == 'a "quoted" <description>'
    assert set(NAMES) <= {text.text.lstrip("\u200b") for text in root.iter("text")}


def test_a_chart_is_the_same_whatever_the_users_settings():
    first = to_svg(draw_names, "lines")
    with matplotlib.rc_context({"lines.linewidth": 9, "text.usetex": True}):
        assert to_svg(draw_names, "lines") == first
        assert matplotlib.rcParams["lines.linewidth"] == 9


def test_a_long_name_keeps_both_ends():
    assert literal("Northern General Hospital 12", longest=12) == "Norther…l 12"


def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [
        f"Northern General Hospital, {ward} wing, day surgery team" for ward in ("East", "West")
    ]
    assert short_labels([*names, "Al"], 20) == [
        "North…East wing, da…",
        "North…West wing, da…",
        "Al",
    ]
    alike = [f"{'x' * 30}{a}{'y' * 30}{b}{'z' * 30}" for a in "12" for b in "12"]
    assert len(set(short_labels(alike, 16))) == 4


def test_a_plot_puts_a_value_on_its_tick_and_keeps_names_as_text():
    dots = Mark("dots", np.array([0.0, 20, 40]), np.array([1.0, 2, 3]), names=NAMES[:3])
    root = ET.fromstring(plot([dots], "dots", "cases", title=NAMES[1]))
    middle = list(root.iter("circle"))[1]
    ticks = {text.text: text for text in root.iter("text")}
    assert (middle.get("cx"), middle.get("cy")) == (ticks["20"].get("x"), ticks["2"].get("y"))
    assert [title.text for title in root.iter("title")] == NAMES[:3]
    assert root.find("figcaption/bdi").text == NAMES[1]


def test_a_page_replaces_an_older_one_and_leaves_nothing_else(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("old")
    write_page(path, render("base.html"))
    assert path.read_text().startswith("<!doctype html>")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["missing/report.html", ".", "a\0b"])
def test_a_path_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(InputError, match="cannot write the report to"):
        write_page(tmp_path / name, "page")

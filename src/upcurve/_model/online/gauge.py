"""What continuous outcomes are like: their scale, whether most are 0, and which ones are wild.

The first few are held until they can say so. After that only the wild ones are listed, so that
taking one back removes what was counted for it.
"""

import math
from typing import NamedTuple

import numpy as np

from upcurve._arrays import Floats
from upcurve._compile.by_reference import by_reference
from upcurve._compile.decorators import routine
from upcurve._model.online.records import Heard, Record, Records
from upcurve._model.priors import TUNING

HELD = 16
WAITING, WHOLE, TWO_PARTS = range(3)


class Reading(Record):
    mode: int
    """In `TWO_PARTS` an outcome is the chance of any amount, times its size."""
    listed: int
    count: float
    centre: float
    """The mean of all outcomes; with two parts, only its sign matters."""
    variance: float
    zero_share: float
    negatives: float
    positives: float
    mostly_zero: float
    """The share of 0s from which outcomes are taken in two parts."""


class Listed(Record):
    arm: int
    pull: int
    case_type: int
    position: int
    experience: float
    value: float
    counted: float
    """What the curves' sums hold for it."""


@by_reference
class Gauge(NamedTuple):
    readings: Records
    listed: Records
    rows: Floats
    """The features of the outcomes that are held."""


def new_gauge(features: int, continuous: bool, mostly_zero: float) -> Gauge:
    readings = Reading.zeros(1)
    readings["mode"] = WAITING if continuous else WHOLE
    readings["mostly_zero"] = mostly_zero
    room = 2 * HELD * continuous
    return Gauge(readings, Listed.zeros(room), np.zeros((room, features)))


@routine(inner=True)
def tamed(reading: Reading, value: float) -> float:
    """The value, unless it is many times both the spread and the size of the others."""
    sd, gap = math.sqrt(reading.variance), value - reading.centre
    if reading.mode == WHOLE and abs(gap) > TUNING.wild_ratio * max(sd, abs(reading.centre)) > 0:
        return reading.centre + math.copysign(TUNING.tamed_sds * sd, gap)
    return value


@routine(inner=True)
def _note(reading: Reading, value: float) -> None:
    """A wild value widens the spread, so that ones which keep coming are soon believed."""
    reading.count = min(reading.count + 1, TUNING.noise_memory)
    reach = TUNING.wild_ratio / 3 * max(math.sqrt(reading.variance), abs(reading.centre))
    gap = value - reading.centre
    gap = min(max(gap, -reach), reach) if reach else gap
    reading.centre += gap / reading.count
    reading.variance += (gap * gap * (1 - 1 / reading.count) - reading.variance) / reading.count
    reading.zero_share += ((value == 0) - reading.zero_share) / reading.count
    reading.negatives += ((value < 0) - reading.negatives) / reading.count
    reading.positives += ((value > 0) - reading.positives) / reading.count


@routine(inner=True)
def screen(gauge: Gauge, case: Heard, features: Floats) -> float:
    """Hear an outcome or its take-back, and return what the curves should count for it."""
    reading: Reading = gauge.readings[0]
    value, counted = case.value, tamed(reading, case.value)
    if case.weight < 0:
        for place in range(min(reading.listed, len(gauge.listed))):
            entry: Listed = gauge.listed[place]
            if entry.arm == case.arm and entry.pull == case.pull and entry.value == value:
                entry.value = math.nan
                return entry.counted
        # It was counted as it stood, unless the list has overflowed since.
        return counted if reading.listed > len(gauge.listed) else value
    if reading.mode == WAITING or counted != value:
        place = reading.listed % len(gauge.listed)
        for free in range(min(reading.listed, len(gauge.listed))):
            place = free if math.isnan(gauge.listed[free].value) else place
        entry = gauge.listed[place]
        reading.listed += not math.isnan(entry.value)
        entry.arm, entry.pull, entry.case_type = case.arm, case.pull, case.case_type
        entry.position, entry.experience = case.position, case.experience
        entry.value, entry.counted = value, counted
        for feature in range(len(features)):
            gauge.rows[place, feature] = features[feature]
    if reading.mode != WAITING:
        _note(reading, value)
    return counted


@routine(inner=True)
def _median(listed: Records, around: float, distances: bool) -> float:
    """The mean of the two middle values held, or of their distances from `around`."""
    total = 0.0
    for i in range(HELD):
        rank, own = 0, abs(listed[i].value - around) if distances else listed[i].value
        for j in range(HELD):
            other = abs(listed[j].value - around) if distances else listed[j].value
            rank += other < own or (other == own and j < i)
        total += own / 2 if HELD // 2 - 1 <= rank <= HELD // 2 else 0.0
    return total


@routine(inner=True)
def is_lopsided(reading: Reading, zeros: float) -> bool:
    """Whether at least this share are 0, and nearly all the rest have one sign."""
    fewer, more = (
        min(reading.negatives, reading.positives),
        max(reading.negatives, reading.positives),
    )
    return reading.zero_share >= zeros and fewer <= TUNING.contrary_share * more


@routine(inner=True)
def settle(gauge: Gauge) -> bool:
    """Once enough outcomes are held, take the reading from those that are not wild."""
    reading: Reading = gauge.readings[0]
    if reading.mode != WAITING or reading.listed < HELD:
        return False
    median = _median(gauge.listed, 0.0, False)
    reach = TUNING.wild_ratio * max(_median(gauge.listed, median, True), abs(median))
    reading.count, reading.centre, reading.variance = 0, median, 0
    for place in range(HELD):
        value = gauge.listed[place].value
        if abs(value - median) <= reach or reach == 0:
            reading.variance += (reach / TUNING.wild_ratio) ** 2 * (reading.count == 0)
            _note(reading, value)
    reading.mode = TWO_PARTS if is_lopsided(reading, reading.mostly_zero) else WHOLE
    return True

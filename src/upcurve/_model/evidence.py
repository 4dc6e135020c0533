"""What the cases say at one moment, as the data of up to three regressions.

A rate is a chance. Any other outcome is an amount, or, where most cases have one usual value such
as 0, the chance of another value times its amount. Leaving is a chance too.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.records import Records
from upcurve._model.cases import EXPIRED, FINAL, PROVISIONAL, Frame
from upcurve._model.extremes import TAIL, Extremes
from upcurve._model.families import BERNOULLI, COUNTS, DURATIONS, GAUSSIAN, Family
from upcurve._model.late import durations, provisional
from upcurve._model.late.clock import Waits, waits_of
from upcurve._model.late.silence import ALIKE, Silence, reading_chances, says_nothing, silence_of
from upcurve._model.priors import PRIORS

CHANCE, AMOUNT, LEAVING = range(3)
# From pending cases' means and states: the expected outcomes, and their slopes in the mean.
Expect = Callable[[Floats, Integers], tuple[Floats, Floats]]
# Log odds that leave no doubt.
_SURE = 14.0
_BOUND_STEPS = 256


class Part(NamedTuple):
    """The data of one regression. The first four have an entry for each case that it uses."""

    places: Integers
    outcomes: Floats
    """Less `centre` and over `scale`; 0 for a pending case."""
    weights: Floats
    states: Integers
    """0 for a known outcome. Pending cases in one state say the same."""
    family: Family = BERNOULLI
    centre: float = 0.0
    scale: float = 1.0
    sd: float = 1.0
    """Of the scaled outcomes, but for a chance."""
    by_state: Floats = np.zeros(1)
    """Log odds for a chance, and a log bound for an amount."""
    silence: Silence | None = None
    early: Floats = np.zeros(3)
    """The log odds that no provisional value gives, and a 0, and a 1."""
    blur: float = 0.0

    @property
    def unit(self) -> float:
        """A difference on the link scale that is as large as one in log odds.

        That is half a standard deviation. Ratios are not expected to be small for little noise.
        """
        return 1.0 if self.family is BERNOULLI else min(max(self.sd, 1), 2) / 2

    def odds_given(self, silence: Floats) -> Floats:
        """`by_state`, under another draw of `silence`."""
        table = self.by_state.copy()
        table[1 : 1 + 3 * len(silence)] = (silence[:, None] + self.early).ravel()
        return table


def by_odds(log_odds: Floats) -> Expect:
    def expect(means: Floats, states: Integers) -> tuple[Floats, Floats]:
        chances = expit(logit(means) + log_odds[states])
        return chances, chances * (1 - chances) / (means * (1 - means))

    return expect


class Evidence:
    """`rows` are the cases that were not cancelled, and `numbers` their places among all."""

    def __init__(self, frame: Frame, rows: Records, numbers: Integers, now: float) -> None:
        self.frame, self.rows, self.parts = frame, rows, dict[int, Part]()
        self.arms, status = rows["arm"].astype(np.int64), rows["status"].copy()
        self.outcomes, self.is_open = rows["outcome"].copy(), status < FINAL
        if not math.isnan(frame.default):
            is_mature = self.is_open & (rows["at"] <= now - frame.matures)
            self.outcomes[is_mature], self.is_open[is_mature] = frame.default, False
        awaits_final = self.is_open.copy()
        # What an outcome that is never reported is known to be, or NaN.
        self.silent = frame.default
        if math.isnan(self.silent) and (is_expired := status == EXPIRED).any():
            self.silent = float(np.quantile(self.outcomes[is_expired], 0.5, method="lower"))
        self.ones_if, self.early = self._take_provisional(status)
        self.waits: Waits | None = None
        if awaits_final.any():
            self.waits = waits_of(rows, numbers, now, frame.matures)
        # By case, how much is yet to be learned from it.
        self.awaited = self.is_open.astype(float)
        # The value of a case without an amount, and the bounds past which an amount is wild.
        self.usual, self.limits, self.lost = 0.0, (-math.inf, math.inf), 0.0
        self.extremes = Extremes()
        if frame.family is BERNOULLI:
            silent = None if math.isnan(self.silent) else round(self.silent)
            self.parts[CHANCE] = self._chance(
                self.outcomes, self.is_open, self.waits, silent, False
            )
        else:
            self._take_amounts()
        if rows["left"].any():
            waits = self.waits
            if waits and rows["timed"].any():
                # Word of who left may be sent apart from the outcomes, and later.
                waits = waits_of(rows, numbers, now, frame.matures, rows["left"])
                is_early = np.isnan(waits.delays) & (status[waits.places] == FINAL)
                awaits_final[waits.places] |= is_early
            self.parts[LEAVING] = self._chance(rows["left"] * 1.0, awaits_final, waits, 0, None)

    def unexplained(self) -> float:
        """The share of cases that will never be reported, if it is in doubt what they were."""
        silence = self.parts[CHANCE].silence if CHANCE in self.parts else None
        if silence is None or np.bincount(silence.readings, silence.weights).max() > 0.95:
            return 0.0
        # The least that the draws agree on, so that slow news is not taken for lost.
        order = np.argsort(silence.lost)
        return float(silence.lost[order[np.searchsorted(np.cumsum(silence.weights[order]), 0.05)]])

    def _take_provisional(self, status: Integers) -> tuple[Floats, Integers]:
        """A 0 or 1 shifts the odds of a rate. Any other value stands in for the outcome.

        Return the chances of a provisional 1, and each case's value plus 1, or 0 for none.
        """
        early, is_current = self.rows["provisional"], self.is_open & (status == PROVISIONAL)
        finals = np.where(status >= FINAL, self.outcomes, np.nan)
        is_other = (early * (1 - early) != 0) | (self.frame.family is not BERNOULLI)
        is_placeholder = provisional.is_placeholder(early, is_other & (np.abs(finals - early) > 0))
        is_noisy = is_current & ~is_other
        if (stands := is_current & ~is_noisy).any():
            if not is_placeholder:
                self.outcomes[stands], self.is_open[stands] = early[stands], False
            elif math.isnan(self.silent):
                self.silent = float(early[stands][0])
        chances = provisional.chances_of_a_one(early, finals, self.frame.accuracy)
        # Whether a provisional value says enough to be counted before the next fit.
        self.takes_provisional = not is_placeholder and abs(chances[1] - chances[0]) > 0.1
        return chances, np.where(is_noisy, early + 1, 0).astype(np.int64)

    def _chance(
        self,
        outcomes: Floats,
        is_open: Booleans,
        waits: Waits | None,
        silent: int | None,
        is_amount: bool | None,
    ) -> Part:
        """`is_amount` is None for leaving, of which provisional values say nothing."""
        states, silence = np.zeros(len(outcomes), np.int64), None
        is_one, odds = outcomes > 0.5, np.zeros(0)
        if waits and not says_nothing(waits, is_open[waits.places]):
            at, chances = waits.places, reading_chances(silent, bool(is_amount))
            silence = silence_of(waits, self.arms[at], is_one[at], is_open[at], chances)
            odds, reading, lost = silence.likeliest()
            states[waits.places] = silence.states + 2
            if is_amount is not None:
                self.lost = lost * (reading != ALIKE)
                self.awaited[waits.places] *= silence.awaited[silence.states]
        # Of cases recorded with no times, only a kind that never appears can be told.
        is_timeless = np.full(len(outcomes), waits is not None)
        is_timeless[waits.places if waits else []] = False
        known, timeless_odds = is_one[is_timeless & ~is_open], 0.0
        if len(known) >= 1 / PRIORS.silent_kinds[1] and known.all() == known.any() != silent:
            states[is_timeless], timeless_odds = 1, _SURE * (1 - 2 * known[0])
            self.awaited[is_timeless] = 0
            self.lost = max(self.lost, float(is_open[is_timeless].mean()) * bool(is_amount))
        ones = self.ones_if.clip(1e-6, 1 - 1e-6)
        early = np.log([1, (1 - ones[1]) / (1 - ones[0]), ones[1] / ones[0]])
        given = self.early * (is_amount is not None)
        places = np.flatnonzero(~is_open | (states + given > 0))
        # The last two states of silence are that of no information, and the timeless one.
        states = np.where(is_open, 1 + 3 * ((states - 2) % (len(odds) + 2)) + given, 0)
        table = np.append(0, np.append(odds, [0, timeless_odds])[:, None] + early)
        known_outcomes = np.where(is_open, 0, outcomes)[places]
        part = Part(places, known_outcomes, np.ones(len(places)), states[places])
        return part._replace(by_state=table, silence=silence, early=early)

    def _take_amounts(self) -> None:
        outcomes, is_open, is_known = self.outcomes, self.is_open, ~self.is_open
        is_declared = not math.isnan(self.silent) and bool(is_open.any())
        usual = self.silent if is_declared else 0.0
        is_other = is_known & (outcomes != usual)
        bounds = self._bounds(is_other)
        chance = self._chance(is_other * 1.0, is_open, self.waits, 0 if is_declared else None, True)
        # Natural counts are often 0, and a mean of amounts needs them to be of one sign.
        most = PRIORS.mostly_zero[self.frame.family is COUNTS]
        others = outcomes[is_other]
        is_lopsided = abs(np.sign(others).sum()) > 0.8 * len(others) > 0
        is_mostly_usual = len(others) <= (1 - most) * np.count_nonzero(is_known)
        is_silent = self.lost > (0.02 if is_declared else most if bounds is None else 1)
        family, weights = self.frame.family, np.ones(len(outcomes))
        if len(others) and (is_silent or (is_mostly_usual and is_lopsided)):
            self.parts[CHANCE], self.usual, is_known = chance, usual, is_other
            family = DURATIONS if is_lopsided else GAUSSIAN
            rate = (len(others) + 1) / (len(others) + 2) * (1 - self.lost)
            rate *= 1 if is_silent else len(others) / np.count_nonzero(~is_open)
            pending = chance.states > 0
            odds = chance.by_state[chance.states[pending]]
            weights[chance.places[pending]] = expit(logit(rate) + odds)
        states, table = np.zeros(len(outcomes), np.int64), np.zeros(1)
        centre, scale, sd, values = self._scaled(outcomes[is_known], family)
        given, outcomes[is_known] = outcomes[~is_open], values
        self.extremes = Extremes.of(given, outcomes[~is_open], self.arms[~is_open])
        if bounds is not None and self.waits:
            logs, waiting = bounds.logs, self.waits.places[is_open[self.waits.places]]
            spaced = np.linspace(logs.min(), logs.max(), _BOUND_STEPS)
            states[waiting] = 1 + np.searchsorted(spaced, logs)
            table = np.append(0, spaced - (spaced[1] - spaced[0]) / 2)
        places = np.flatnonzero(is_known | (states > 0))
        scaled = np.where(is_known, (outcomes - centre) / scale, 0)[places]
        self.parts[AMOUNT] = Part(
            *(places, scaled, weights[places], states[places], family, centre, scale, sd, table),
            blur=bounds.blur if bounds else 0.0,
        )

    def _bounds(self, is_reported: Booleans) -> durations.Bounds | None:
        waits = self.waits
        if waits is None or says_nothing(waits, is_open := self.is_open[waits.places]):
            return None
        outcomes = np.where(is_reported, self.outcomes, np.nan)[waits.places]
        arms = self.arms[waits.places]
        return durations.bounds_of(
            outcomes, arms, waits.delays, waits.ages, np.flatnonzero(is_open)
        )

    def _scaled(self, values: Floats, family: Family) -> tuple[float, float, float, Floats]:
        """The centre, scale and scaled spread, and the values with any typo brought into range."""
        if len(values) > 8:
            cut = math.ceil(PRIORS.extreme_share * len(values))
            low, high = np.partition(values, (cut, -1 - cut))[[cut, -1 - cut]]
            reach = PRIORS.wild_ratio * max(high - low, min(abs(low), abs(high)))
            self.limits = low - reach, high + reach
            for is_far in values < low - reach, values > high + reach:
                if reach > 0 and np.count_nonzero(is_far) < TAIL:
                    values[is_far] = values[is_far].clip(low, high)
        frame, typical = self.frame, values
        if frame.baseline is not None and CHANCE not in self.parts:
            typical = np.append(
                values, frame.baseline.mean() + frame.baseline_sd * np.array([-1, 1])
            )
        centre, sd = (typical.mean(), typical.std()) if len(typical) else (0.0, 0.0)
        if sd <= max(1e-14 * abs(centre), 1e-140):
            sd = 1e-3 * (abs(centre) if abs(centre) > 1e-137 else 1)
        if family is GAUSSIAN:
            return centre, sd, 1.0, values
        scale = centre if abs(centre) > 1e-140 else sd
        return 0.0, scale, sd / abs(scale), values

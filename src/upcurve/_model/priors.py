"""The constants that were chosen, not derived: the priors, and Foresight's tuning."""

import math
from typing import NamedTuple

NOISE_PRIOR_CASES = 8.0
"""How many cases a first guess at a noise or a rate is worth: about as many as show one roughly."""


class FitPriors(NamedTuple):
    """`fit`'s priors, on the link scale.

    `benchmarks/fit_coverage.py` and `fit_false_learning.py` measure what they give. A pair is the
    mean and the standard deviation of a normal distribution, unless it says otherwise. How the
    curves' and the regression's were chosen is unknown; the others were set by judgement.
    """

    typical_gain: float = 1.2
    """The median distance from start to plateau, in log odds or in standard deviations."""
    typical_log_gain: float = 0.45
    """The same for durations and counts, in their logarithm."""
    gain_sd: float = 0.7
    """The doubt about the logarithm of either."""
    lean: tuple[float, float] = (0.1, 0.25)
    """How much an arm's log gain rises with its standardised level."""
    tilt: tuple[float, float] = (0.0, 0.15)
    """The same for its log half-life."""
    log_gain_spread: tuple[float, float] = (math.log(0.35), 0.6)
    """The logarithm of the spread of arms' log gains."""
    log_pace_spread: tuple[float, float] = (math.log(0.5), 0.6)
    """The same for their log half-lives."""
    pace_range_sds: float = 3.3
    """The standard deviations from a half-life of 2 cases to one of twice an arm's cases."""
    gain_to_level_spread: float = 3.0
    """Arms' levels are expected to spread by the typical gain over this."""
    level_spread_sd: float = 1.0
    """The doubt about the logarithm of that spread."""
    centre_sd: float = 3.0
    """How far the centre of levels may lie from the median arm's, beyond the arms' own spread."""
    rate_centre: tuple[float, float] = (3.0, 1.8)
    """A rate's centre is expected up to this much nearer to even odds than the median arm, with
    this doubt. Like a uniform prior, that adds about one event and one non-event."""
    flat_share: tuple[float, float] = (0.4, 1.0)
    """A beta distribution. The rest is split among the rising shapes uniformly at random."""

    # The calendar. Each part has sizes in typical gains over the whole log, with their weights.
    calendar_still: float = 0.5
    """The chance that nothing moves with time."""
    calendar_trend: tuple[tuple[float, float], ...] = ((0, 0.4), (0.3, 0.2), (1.5, 0.4))
    calendar_walk: tuple[tuple[float, float], ...] = (
        (0, 0.5),
        (0.15, 0.15),
        (0.5, 0.2),
        (1.5, 0.15),
    )
    calendar_season: tuple[tuple[float, float], ...] = ((0, 0.8), (0.12, 0.1), (0.5, 0.1))
    calendar_step: tuple[tuple[float, float], ...] = ((0, 0.9), (1.2, 0.1))
    """For each step. The weight is low because its date was picked from many."""

    # An arm's own ups and downs. Sizes are in one outcome's standard deviations.
    steady: float = 0.6
    """The chance that outcomes are independent, given the rest of the model."""
    streak_lengths: tuple[float, ...] = (1.5, 4.0, 12.0)
    """The cases over which a streak fades to 1 / e."""
    streak_sizes: tuple[float, ...] = (0.25, 0.5, 1.0, 2.0, 4.0)
    drift_lengths: tuple[tuple[float, float], ...] = ((30.0, 0.125), (100.0, 1.0))
    """The same for a drift: this many cases, or this share of an arm's if that is more."""
    drift_sizes: tuple[float, ...] = (0.05, 0.15, 0.4, 1.0, 2.5)
    drift_weight: float = 0.4
    """The odds of a drift's setting against a streak's."""
    discrete_noise: float = 0.35
    """What stands for that standard deviation in rates and counts, in typical gains."""

    # A lasting change in one arm.
    setback_chance: float = 0.04
    break_chance: float = 0.4
    """That of one on coming back from a long break."""
    wear_out_chance: float = 0.25
    """That of one where experience is a customer's exposures."""
    setback_size: tuple[float, float] = (1.0, 1.0)
    """For the worse, in typical gains. About one in six is for the better."""
    wear_out_size: tuple[float, float] = (1.0, 0.5)
    """Hardly ever for the better: an early rise is the curve's."""

    skill_spreads: tuple[tuple[float, float], ...] = (
        (0, 0.4),
        (0.05, 0.1),
        (0.12, 0.15),
        (0.25, 0.15),
        (0.5, 0.12),
        (1.2, 0.08),
    )
    """The spread of an arm's skill over case types, in typical gains, with weights."""
    stretch_spreads: tuple[tuple[float, float], ...] = (
        (0, 0.8),
        (0.1, 0.1),
        (0.3, 0.07),
        (1, 0.03),
    )
    """The spread over arms of the log of amounts' mean over their geometric mean, with weights."""
    rough_skills: float = 0.1
    """Along an adjusted number, the share of the skills' variance that is not a straight line."""

    # A second learner. Sizes are in typical gains.
    paces: tuple[float, ...] = (1 / 48, 1 / 24, 1 / 12, 1 / 6, 1 / 3, 2 / 3)
    """The half-lives of which its curve is made, as shares of its cases."""
    group_curves: tuple[float, float, float] = (0.5, 0.375, 0.125)
    """The chances that groups do not learn, learn mainly at one pace, or learn at all paces."""
    group_gain: tuple[float, float] = (1.2, 0.35)
    """The gain at the main pace; and that at the paces beside it, and a group's own."""
    group_level: float = 0.7
    """Groups are expected to differ twice as much as arms do."""

    # The standard deviations in the regression that finds the case mix.
    effect_sd: float = 2.0
    """Of a column's effect, and of the bend in experience that arms share."""
    intercept_sd: float = 10.0
    arm_sd: float = 2.0
    """Of an arm's level, at the least."""
    trend_sd: float = 0.5
    """Of an arm's own slope in log experience."""
    knot_sd: float = 0.3
    """Of the calendar about its trend, in typical gains."""


class Priors(NamedTuple):
    """The priors of the model that Foresight and `beliefs` share.

    Sizes are in log odds, or in half standard deviations. The first eleven were compared on
    the streams of `benchmarks/field_peers.py`, `late_outcomes.py` and `beliefs_coverage.py`, with
    seeds from 100 up. The rest were set for the reason given.
    """

    # Each term's chance of being absent, and its typical size where it is not.
    level: tuple[float, float] = (0.2, 0.35)
    """Arms are often alike, and looking again and again must not find a winner among equals."""
    practice: tuple[float, float] = (0.62, 0.35)
    """Most arms are messages or offers, which do not learn."""
    own_practice: tuple[float, float] = (0.8, 0.15)
    """One arm seldom learns where the others do not."""
    calendar: tuple[float, float] = (0.7, 0.55)
    """Over 1,000 cases. A slight calendar changes no choice, so it is expected to be large."""
    drift: tuple[float, float] = (0.64, 0.26)
    """Over 1,000 cases. It sets how often a beaten arm is tried again, until drift is ruled out."""
    effects: tuple[float, float] = (0.1, 0.35)
    """Features are named because they are thought to matter."""
    own_effects: tuple[float, float] = (0.15, 0.6)
    """And because they are thought to tell arms apart, which takes more cases to find."""
    curved: tuple[float, float] = (0.1, 0.6)
    """A curved term is fitted only once it shows, so it is seldom absent or slight."""
    traits: tuple[float, float] = (0.15, 0.25)
    """An arm's features are named because they are thought to matter, as a case's are."""
    curved_odds: float = 0.1
    """That a kind of curved term is there. Lower odds wait longer, and higher ones cost time."""
    size_doubt: float = 0.75
    """Of each size's logarithm: a term is seldom more than three times its typical size."""
    jump: tuple[float, float] = (0.004, 1.0)
    """An arm's chance of a sudden change in a history, and its size. Drift covers frequent ones."""
    practice_varies: float = 0.25
    """Arms that learn differ by at least this share of the variance of what they learn together."""
    practice_helps: float = 2.0
    """The gain expected of practice, in its own standard deviations: it seldom does harm."""
    wide_cells: float = 1.5
    """The spread of the labels that suit an arm far better or worse: from 0.3 to 0.7, and more."""
    taste_sd: float = 0.55
    """Of a customer's liking for one arm, until that is learned: about as much as a feature's."""
    widest_feature: float = 3.0
    """A scaled number is cut off here, so that a typo cannot decide a case."""
    extreme_share: float = 0.005
    """A feature's or an outcome's range leaves out this share at each end, which may be typos."""
    wild_ratio: float = 10.0
    """An outcome this many ranges beyond that is one: a slip of the point gives a factor of 10."""
    extremes_real: float = 0.25
    """The chance that one or two such outcomes are real."""
    mostly_zero: tuple[float, float] = (0.45, 0.7)
    """The share of 0s from which an amount has two parts; and for counts, where 0s are natural."""
    silent_kinds: tuple[float, float] = (0.3, 0.2)
    """The chances that unreported cases are 0s, and 1s. Purchases are commoner than survival."""
    delay_doubt: float = 1.5
    """Of the log of the median delay, about that seen so far, which can be several times short."""
    prompt_odds: float = 4.0
    """That no news is late, where none has been: most scripts and uploads report all they have."""


class Tuning(NamedTuple):
    """The priors of Foresight's curves, and the constants of its choices.

    They were set by comparing regret on the worlds of `benchmarks/rising.py` and `field_peers.py`,
    with seeds from 100 up. Levels are in log odds, or in half standard deviations. Paces are
    half-lives in log cases.
    """

    # The prior on starts and plateaus.
    level_spreads: tuple[tuple[float, int], ...] = (
        (0.15, 60),
        (0.3, 32),
        (0.55, 18),
        (1.0, 11),
        (1.8, 7),
    )
    """The spreads of arms that are tried, each with enough centres to cover the range."""
    likeliest_spreads: tuple[float, float] = (0.55, 0.95)
    """Of starts, and of plateaus: novices are more alike than experts."""
    spread_sd: float = 0.5
    """The doubt about the logarithm of each, which lets a few arms move it by one step."""
    start_sd: float = 2.4
    """How far the centre of starts may lie from the typical outcome: some start at nothing."""
    plateau_sd: float = 0.6
    """The same for plateaus, near which most cases are."""
    good_rate: float = 1.15
    """Novices' rate says nothing of plateaus, so those are expected at least here."""
    modest_weight: float = 0.05
    """The odds that they centre on the typical rate all the same, as click rates do."""
    scale_bin_cases: float = 4.0
    """The most that a bin counts towards the unit, lest the arm in use set it."""

    # The prior on shapes.
    pace_spreads: tuple[tuple[float, int, float], ...] = (
        (0.6, 14, 1.0),
        (1.3, 8, 1.0),
        (2.5, 3, 0.9),
    )
    """The spreads of paces that are tried, each with its number of centres and its weight."""
    likeliest_pace: float = 2.5
    """Where paces are expected to centre: a dozen cases, as in Tang et al.'s studies."""
    pace_sd: float = 2.2
    """How far from there they may centre, which reaches a thousand cases."""
    shape_mixes: tuple[tuple[float, float, float, float], ...] = (
        (0.02, 0.87, 0.09, 0.02),
        (0.02, 0.06, 0.86, 0.06),
        (0.01, 0.01, 0.04, 0.94),
        (0.02, 0.25, 0.33, 0.40),
        (0.40, 0.20, 0.20, 0.20),
    )
    """Shares of flat, power, exponential and sigmoid arms: mostly one kind, or a mixture."""
    nobody_learns: float = 0.2
    """The chance that all arms are flat. It is low, since missing a learner costs most."""
    continuous_flat_odds: float = 5.0
    """What multiplies its odds for amounts, where a few outcomes would show any learning."""
    exceptions: float = 0.1
    """The share of arms that are unlike the rest, so that no arm is judged by the others alone."""
    tempering: tuple[float, float, float] = (0.65, 0.55, 0.7)
    """The power on an arm's marginal likelihood for starts, plateaus and shapes. The three are
    treated as independent and are not, so at 1 the population would be too sure."""

    # The index.
    watched_share: float = 0.6
    """An arm is kept or dropped by this last part of a trial, in which it has learned most."""
    patience: float = 28.0
    """The extra weight on the cases after a trial, which wins more than its plan says: it can
    stop early, and it teaches about the other arms."""
    continuous_patience: float = 6.0
    """The same for amounts, each of which tells more."""
    patience_outcomes: float = 500.0
    """That weight has halved once this many outcomes are seen, as less is left to teach."""
    patience_remaining: float = 7000.0
    """It is also halved where this many cases remain, which make a plan patient enough."""
    patience_trial_power: float = 0.25
    """It falls as this power of the trial's length, since a long trial already averages luck."""
    known_curve_doubt: float = 0.1
    """Patience lapses where an arm's doubt is below this share of its rise ahead, so that a known
    late bloomer is not chosen at too short a horizon."""
    optimism: float = 0.08
    """The share of its standard deviation that the index gains: one test undervalues an arm that
    is partly tried, beside one whose rise is still all ahead."""
    caution: float = 0.04
    """The share of an uncertain rise that it loses, for the same reason."""

    # Forced and pending cases.
    least_lookahead: int = 1000
    """The fewest cases planned for where there is no horizon: enough to repay most training."""
    cases_to_a_first_look: int = 100
    """Every arm gets a first case if that takes at most one case in this many."""
    looks_to_a_doubling: int = 3
    """With no horizon, every arm's cases each time the total doubles, so no bad luck is final."""
    crowding: tuple[float, float] = (0.55, 0.15)
    """How far pending cases lower a score, in its standard deviations, which spreads a burst: for
    the curves, and for the regression, whose bonus allows for them too."""

    # The curves against the regression. Each pair is where a change starts and where it is whole.
    curves_behind: tuple[float, float] = (4.0, 8.0)
    """The log likelihood by which the curves must be worse: they explore better."""
    flat: tuple[float, float] = (0.17, 0.37)
    """The chance that nobody learns, past which the curves' hopes cost more than they win."""
    well_tried: tuple[float, float] = (45.0, 100.0)
    """The harmonic mean of arms' cases, before which a slow learner could still be hidden."""

    # The regression's bonus for doubt.
    boldness: tuple[float, float, float] = (0.88, 0.25, 0.55)
    """Its factor for an arm's level; for its own effects, which varied cases explore unasked; and
    for one customer's taste."""
    retests: float = 48.0
    """An arm's tests for a sudden gain, in as many cases as there have been, times the number of
    arms squared: the more arms, the dearer the tests and the less one arm's gain would add."""
    information_worth: float = 0.1
    """The share of the cases ahead that one test is expected to serve."""

    # The schedule, which trades time against regret.
    arm_bits: int = 4
    """An arm is digested at counts with only this many significant bits. 3 adds up to 6% to the
    regret."""
    population_bits: int = 2
    """All arms are digested, and the model is refitted, at totals with only this many."""
    first_fit: int = 16
    """The outcomes before the first such fit: fewer say nothing of noise or of features."""
    late_growth: float = 0.1
    """The share of reports that may wait uncounted, and so about the share of knowledge lost."""
    least_growth: float = 0.06
    """The events between fits, as a share of the cases, which bounds the work for each case."""
    surprise: tuple[float, float] = (150.0, 3.0)
    """A fit is out of date once about this many of an arm's outcomes miss it by this many standard
    deviations. Chance does that about once between fits."""


FIT_PRIORS, PRIORS, TUNING = FitPriors(), Priors(), Tuning()

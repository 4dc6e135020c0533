"""The constants that were chosen, not derived: both engines' priors, and Foresight's tuning."""

import math
from typing import NamedTuple

NOISE_PRIOR_CASES = 8.0
"""How many of an arm's own cases the noise of all arms is worth. How it was chosen is unknown."""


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

    skill_spreads: tuple[tuple[float, float], ...] = (
        (0, 0.4),
        (0.05, 0.1),
        (0.12, 0.15),
        (0.25, 0.15),
        (0.5, 0.12),
        (1.2, 0.08),
    )
    """The spread of an arm's skill over case types, in typical gains, with weights."""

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


class Tuning(NamedTuple):
    """Foresight's constants. Each says how it was chosen.

    Searched: last set in a search that perturbed the constants and compared regret on
    `benchmarks/rising.py`, with seeds from 100 up. It used the ten worlds of the first table in
    `docs/foresight.md`, with a little weight on four of the last table's.

    Compared: the best of a few values tried by hand on those worlds and on the streams of
    `benchmarks/field_peers.py`, with seeds 11 and from 100 up.

    Judged: set by judgement of what is plausible, and kept because nothing spoke against it.

    Unrecorded: how it was chosen is unknown.

    Levels are in log odds, or in half standard deviations. Paces are half-lives in log cases.
    """

    # The prior on starts and plateaus.
    level_spreads: tuple[tuple[float, int], ...] = (
        (0.15, 60),
        (0.3, 32),
        (0.55, 18),
        (1.0, 11),
        (1.8, 7),
    )
    """The spreads of arms that are tried, each with its number of centres. Unrecorded."""
    likeliest_spreads: tuple[float, float] = (0.55, 0.95)
    """Of starts, and of plateaus, about their centres. Searched."""
    spread_sd: float = 0.5
    """The doubt about the logarithm of each. Searched."""
    start_sd: float = 2.4
    """How far the centre of starts may lie from the typical outcome. Searched."""
    plateau_shift: float = -0.2
    """Where plateaus are expected to centre, from the typical outcome. Unrecorded."""
    plateau_sd: float = 0.6
    """How far from there they may centre. Unrecorded."""
    good_rate: float = 1.15
    """Novices' rate says nothing of plateaus, so those are expected at least here. Searched."""
    modest_weight: float = 0.05
    """The odds that they centre on the typical rate all the same. Searched."""
    far_weight: float = 1e-5
    """The odds of a centre far from where it is expected. Unrecorded."""
    typical_rate_cases: float = 8.0
    """The successes, and as many failures, that steady the typical rate. Unrecorded."""
    scale_bin_cases: float = 4.0
    """The most that a bin counts towards the unit, lest the arm in use set it. Unrecorded."""

    # The prior on shapes.
    pace_spreads: tuple[tuple[float, int, float], ...] = (
        (0.6, 14, 1.0),
        (1.3, 8, 1.0),
        (2.5, 3, 0.9),
    )
    """Spread, number of centres and weight. The last weight was searched; the rest unrecorded."""
    likeliest_pace: float = 2.5
    """Where paces are expected to centre. Searched."""
    pace_sd: float = 2.2
    """How far from there they may centre. Searched."""
    shape_mixes: tuple[tuple[float, float, float, float], ...] = (
        (0.02, 0.87, 0.09, 0.02),
        (0.02, 0.06, 0.86, 0.06),
        (0.01, 0.01, 0.04, 0.94),
        (0.02, 0.25, 0.33, 0.40),
        (0.40, 0.20, 0.20, 0.20),
    )
    """The shares of flat, power, exponential and sigmoid arms that are tried. Unrecorded."""
    nobody_learns: float = 0.2
    """The chance that all arms are flat. Unrecorded."""
    continuous_flat_odds: float = 5.0
    """What multiplies its odds for outcomes other than rates. Compared."""

    # Learning from other arms.
    exceptions: float = 0.1
    """The share of arms that are unlike the rest. Searched."""
    tempering: tuple[float, float, float] = (0.65, 0.55, 0.7)
    """The power on an arm's marginal likelihood for starts, plateaus and shapes. The three are
    treated as independent and are not, so at 1 the population would be too sure. Searched."""

    # The index.
    shortest_trial: int = 8
    """The shortest trial compared is the arm's experience over this. Unrecorded."""
    trial_growth: int = 3
    """Each next trial is this many times as long. Unrecorded."""
    bars: int = 5
    """The number of bars compared. Unrecorded."""
    bar_step: float = 0.7
    """Their spacing, in standard deviations above the outcome expected. Unrecorded."""
    watched_share: float = 0.6
    """The last part of a trial, by which the arm is kept or dropped. Searched."""
    watched_noise: float = 1.2
    """How much noisier that part is than the whole. Searched."""
    patience: float = 28.0
    """The extra weight on the cases after a trial, which wins more than its plan says: it can
    stop early, and it teaches about the other arms. Searched, then compared."""
    continuous_patience: float = 6.0
    """The same for outcomes other than rates, each of which tells more. Compared."""
    patience_outcomes: float = 500.0
    """That weight has halved once this many outcomes are seen. Searched."""
    patience_remaining: float = 7000.0
    """It is also halved where this many cases remain. Searched."""
    patience_trial_power: float = 0.25
    """It falls as this power of the trial's length. Unrecorded."""
    known_curve_doubt: float = 0.1
    """Patience lapses where an arm's doubt is below this share of its rise ahead. Added so that
    a known late bloomer is not chosen at too short a horizon; the value is unrecorded."""
    optimism: float = 0.08
    """The share of its standard deviation that the index gains: one test undervalues an arm that
    is partly tried, beside one whose rise is still all ahead. Searched."""
    caution: float = 0.04
    """The share of an uncertain rise that it loses, for the same reason. Searched."""

    # Forced and pending cases.
    least_lookahead: int = 1000
    """The fewest cases planned for where there is no horizon. Unrecorded."""
    cases_to_a_first_look: int = 100
    """Every arm gets a first case if that takes at most one case in this many. Unrecorded."""
    looks_to_a_doubling: int = 3
    """With no horizon, the cases that every arm gets each time the total doubles. Unrecorded."""
    outcomes_for_a_scale: int = 8
    """Continuous outcomes have no scale until there are this many. Unrecorded."""
    crowding: float = 1.0
    """How far pending cases lower a score, in standard deviations of its value. Unrecorded."""
    trusted_provisionals: float = 2.0
    """The right provisional values that each final value starts with. Unrecorded."""

    # The schedule.
    arm_bits: int = 4
    """An arm is digested at counts with only this many significant bits. Compared: 3 saves a
    fifth of the time, and adds up to 6% to the regret."""
    population_bits: int = 2
    """All arms are digested at totals with only this many. Unrecorded."""
    smallest_batch: int = 4
    """All are also digested when a batch of at least this many is all in. Unrecorded."""
    stray_scatter: float = 0.25
    """A withdrawn value is dropped at once if it alone scatters as much as this share of the
    others together. Unrecorded."""

    # The regression's hypotheses.
    hypotheses: tuple[tuple[float, ...], ...] = (
        (2.0, 0, 0, 0, 0, 0.15),
        (3.0, 0, 0, 0, 0, 0.4),
        (2.0, 0, 0, 0, 0, 1.0),
        (1.0, 0, 0, 0.6, 0.5, 0.4),
        (1.0, 0, 0, 1.2, 0.5, 0.5),
        (1.0, 0, 0, 2.5, 1.2, 0.7),
        (0.3, 5e-5, 0, 0, 0, 0.3),
        (0.6, 6e-4, 0, 0, 0, 0.3),
        (0.2, 4e-3, 0, 0, 0, 0.4),
        (0.3, 1e-4, 0, 1.5, 0.6, 0.5),
        (0.05, 6e-4, 0, 1.2, 0.5, 0.5),
        (0.2, 1e-5, 1.5e-5, 0, 0, 0.3),
        (0.2, 0, 1e-4, 0, 0, 0.4),
        (0.05, 0, 1e-3, 0, 0, 0.6),
        (0.1, 6e-4, 5e-5, 0, 0, 0.4),
        (0.2, 5e-5, 1e-4, 1.2, 0.4, 0.5),
    )
    """Each is a prior weight; the variance that an outcome adds to the calendar, and to every
    arm's level; the size of the gain from practice that arms share, and of each one's own; and the
    spread of levels. Compared."""
    pooled_hypotheses: tuple[tuple[float, ...], ...] = (
        (2.0, 0, 0, 0, 0, 0.15),
        (3.0, 0, 0, 0, 0, 0.5),
        (2.0, 0, 0, 0.4, 0, 0.2),
        (2.0, 0, 0, 0.4, 0, 0.6),
        (2.0, 0, 0, 1.5, 0, 0.3),
        (2.0, 0, 0, 1.5, 0, 1.0),
        (0.3, 1e-5, 0, 0, 0, 0.3),
        (0.3, 3e-4, 0, 0, 0, 0.3),
        (0.1, 4e-3, 0, 1.0, 0, 0.4),
        (0.3, 1e-5, 0, 1.0, 0, 0.5),
        (0.3, 3e-4, 0, 1.0, 0, 0.5),
        (0.2, 1e-5, 1e-5, 1.0, 0, 0.4),
        (0.2, 0, 1e-4, 1.0, 0, 0.4),
        (0.05, 0, 1e-3, 1.0, 0, 0.6),
        (0.1, 3e-4, 5e-5, 1.0, 0, 0.4),
        (0.2, 0, 5e-5, 0, 0, 0.4),
    )
    """The same where segments are pooled, and the curve is in a customer's exposures. Judged."""
    least_weight: float = 1e-3
    """The share of its prior weight that a hypothesis always keeps. Judged."""

    # The regression's priors.
    practice_knots: tuple[int, ...] = (0, 3, 8, 20, 45, 100, 220, 500, 1200, 3000)
    """The shared curve is straight between these cases. Judged."""
    exposure_knots: tuple[int, ...] = (0, 1, 2, 3, 5, 7, 10, 15, 30, 100)
    """The same in a customer's exposures. Judged."""
    practice_scale: float = 30.0
    """The shared gain is expected to come as 1 - (1 + cases / this) ** -0.5. Judged."""
    own_practice_scale: float = 50.0
    """The same for an arm's own gain. Judged."""
    expected_gain: float = 0.6
    """The mean of the shared gain, as a share of its size. Judged."""
    curve_bend: float = 0.7
    """How far the shared curve may leave that shape, as a share of its size. Judged."""
    curve_smoothness: float = 0.6
    """The correlation of such bends between neighbouring knots. Judged."""
    centre_sd: float = 2.0
    """How far the level common to all arms may lie from the typical outcome. Judged."""
    prior_centre_sd: float = 0.5
    """The same from where a fit puts it. Judged."""
    segment_level_scale: float = 2.5
    """How much more widely one segment's levels spread about a fit's. Judged."""
    shared_effect_sd: float = 0.6
    """Of a column's effect on all arms. Judged."""
    own_effect_sd: float = 0.5
    """Of its further effect on one arm, until that spread is learned. Judged."""
    own_exposure_sd: float = 0.3
    """The same for an arm's novelty and wear. Judged."""
    own_spread_prior: float = 2.0
    """How many known effects that first spread is worth. Judged."""
    feature_spread_prior: float = 4.0
    """How many the spread over all features is worth, for one feature's. Judged."""
    refit_growth: float = 1.15
    """The spreads are estimated again when outcomes have grown by this factor. Judged."""
    widest_feature: float = 2.5
    """A scaled number is cut off here, so that a typo cannot decide a case. Judged."""
    label_size: float = 0.7
    """What a label's column holds, beside scaled numbers. Judged."""
    position_sd: float = 0.7
    """Of the effect of a slate's positions. Judged."""
    leaving_effect_sd: float = 2.0
    """Of the effects of an outcome, and of a taste, on the log odds of leaving. Judged."""

    # Customers' tastes.
    taste_sd: float = 0.6
    """Of a customer's liking for one arm, until that is learned. Judged."""
    shared_taste_sd: float = 0.4
    """Of their liking for all arms alike. Judged."""
    taste_pair_sd: float = 0.3
    """Of the covariance of tastes for two arms. Judged."""
    taste_gain: float = 1.5
    """The steps that learn those are this many times a Newton step's share. Judged."""
    taste_lead: float = 10.0
    """The information that the first two are worth. Judged."""
    known_taste: float = 10.0
    """The precision at which a taste is half known: about 40 yes-or-no outcomes. Compared."""
    least_own_taste: float = 0.05
    """The share of a taste's variance that other tastes can never explain. Judged."""

    # The curves against the regression.
    curves_chance: float = 0.8
    """The prior chance that the curves alone describe the outcomes. Judged."""
    known_curves_chance: float = 0.99
    """The same where an arm's curve is given. Judged."""
    segment_curves_chance: float = 0.04
    """The same for one segment that starts from a fit, and must soon overrule it. Judged."""
    least_rival: float = 1e-3
    """The share of its prior chance that either side always keeps. Judged."""
    rival_after_jump: float = 1e-5
    """What multiplies the curves' odds after a jump that they did not foresee. Compared."""
    curves_ignored_below: float = 0.002
    """At this chance the curves have no part in a score. Compared."""
    curves_alone_above: float = 0.06
    """At this they have all of it: they explore better, so they must be clearly wrong. Compared."""
    flat_from: float = 0.7
    """The curves start to give way at this chance that nobody learns. Compared."""
    flat_until: float = 0.95
    """They have given way at this. Compared."""
    tried_from: float = 60.0
    """They can start to once the harmonic mean of arms' cases is this. Compared."""
    tried_until: float = 200.0
    """They can in full at this. Compared."""
    well_tried: float = 150.0
    """Past this mean, the odds that nobody learns grow in proportion to it. Compared."""
    moving_from: float = 0.2
    """At this chance that the calendar moves, the curves start to stop paying for training.
    Compared."""
    moving_until: float = 0.5
    """At this they have stopped. Compared."""
    case_spread: float = 0.5
    """`beliefs` halves the curves' weight where case effects have this variance. Judged."""

    # Sudden changes in one arm.
    jump_size: float = 1.7
    """The change that is watched for. Compared."""
    jump_chance: float = 0.5
    """So many jumps are expected in `jump_lead` outcomes, until some are seen. Judged."""
    jump_lead: float = 2000.0
    """See `jump_chance`. Judged."""
    jump_odds: float = 10.0
    """The odds at which a jump is believed. Compared."""
    jump_step: float = 0.3
    """The share of `jump_size` by which the arm's level then moves. Judged."""
    jump_doubt: float = 0.5
    """The share of it that is added to the level's doubt. Judged."""
    jump_patience: float = 60.0
    """The weight on the odds that an arm has jumped up unwatched. Compared."""
    jump_horizon: float = 1000.0
    """That weight is halved where this many cases remain. Judged."""

    # The regression's bonus for doubt.
    boldness: float = 0.9
    """Its factor for the doubt about an arm's level beside the leader's. Compared."""
    own_boldness: float = 0.3
    """The same for an arm's own effects, which varied cases explore unasked. Compared."""
    taste_boldness: float = 0.5
    """The same for one customer's taste. Compared."""
    leaving_boldness: float = 1.0
    """The standard deviations by which an arm's risk of leaving is taken hopefully. Judged."""
    information_worth: float = 0.1
    """The share of the cases ahead that one test is expected to serve. Compared."""
    drift_memory: float = 3.0
    """What is learned serves until drift has added this many times the doubt. Judged."""

    # Outcomes other than rates.
    wild_ratio: float = 20.0
    """A value this many times the usual size, or spread, is wild. Judged."""
    tamed_sds: float = 4.0
    """It counts as one this many standard deviations out. Judged."""
    wild_sds: float = 4.5
    """No value moves the regression more than one this far out. Judged."""
    noise_lead: float = 8.0
    """The outcomes that the first estimate of the noise is worth. Judged."""
    noise_memory: float = 1000.0
    """The most outcomes over which the noise is averaged. Judged."""
    mostly_zero: float = 0.45
    """At this share of zeros, amounts become a chance of any times a size. Judged."""
    mostly_zero_counts: float = 0.7
    """The same for counts, where zeros are natural. Judged."""
    contrary_share: float = 0.1
    """That needs amounts of one sign: at most this many of the other, such as refunds. Judged."""
    size_unit: float = 0.4
    """The regression's unit for the logarithm of a size. Judged."""
    size_shape_cases: float = 20.0
    """The sizes that the log-normal shape is worth, against an arm's own mean. Judged."""

    # Late outcomes.
    fair_bias: float = 0.05
    """Hypotheses are not judged while provisional values bias the model by more. Judged."""
    improbable_run: float = 1e-3
    """A run of one value with less chance than this is taken to have come early. Judged."""
    smallest_backlog: int = 10
    """That needs so many pending cases. Judged."""
    early_odds: float = 8.0
    """The surplus that is watched for, as a factor on the odds of a value. Judged."""
    belying_run: int = 20
    """The shortest run that has a first batch heard again. Judged."""
    first_notes: int = 50
    """The outcomes before a first batch that are noted with it. Judged."""
    fair_lateness: float = 0.12
    """Hypotheses are not judged while outcomes correlate more with being late. Judged."""


FIT_PRIORS, TUNING = FitPriors(), Tuning()

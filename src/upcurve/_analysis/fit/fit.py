"""`fit`: every arm's learning curve, from a log of cases."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from upcurve._analysis.fit.backtest import Backtest
from upcurve._analysis.fit.case_log import CaseLog, read_log
from upcurve._analysis.fit.exports import with_export_roles
from upcurve._analysis.fit.findings import Findings
from upcurve._analysis.fit.guardrail import Rule, fit_guardrail
from upcurve._analysis.fit.outcomes import Words
from upcurve._analysis.fit.prediction import predict
from upcurve._analysis.fit.progress import Progress
from upcurve._analysis.fit.roles import PriorExperience, Roles
from upcurve._analysis.plan.plan import Plan, Split, make_plan
from upcurve._errors import InputError, option
from upcurve._model.sampled.carry_over import CarryOver
from upcurve._model.sampled.diagnostics import Diagnostics
from upcurve._tables import Source, Table, read_table
from upcurve._warnings import warn

if TYPE_CHECKING:
    from upcurve._fairness import Caps, Floors
    from upcurve._live.bandit import Bandit
    from upcurve.policies import Policy


class Fit:
    """What a log says about each arm's learning curve. Made by `upcurve.fit`.

    Attributes
    ----------
    arms : DataFrame
        Each arm's present level and plateau, with intervals.
    learning_probability : float
        The probability that any arm improves with practice.
    family : str
        The kind of outcome, as given or as told from the log.
    lower_is_better : bool
        As given.
    """

    def __init__(self, log: CaseLog, progress: Progress = False) -> None:
        self._findings = Findings(log, progress)

    @property
    def arms(self) -> pd.DataFrame:
        """A row for each arm. Estimates are medians; `_low` and `_high` bound 90% intervals.

        `cases`, `pending` (without an outcome), `experience` (now), `observed` (the plain mean
        outcome); `current` and `plateau` (today, for the log's average case mix, with any
        setback); `cases_to_plateau` (until 90% of the way from start to plateau); `p_learning`;
        `p_best` (by plateau); `p_best_now`; `p_setback` (that it has got worse).
        """
        return self._findings.arms.copy()

    @property
    def learning_probability(self) -> float:
        """The probability that any arm improves with practice. It is about ½ before any data."""
        return self._findings.posterior.learning_probability

    @property
    def separable(self) -> bool | None:
        """Whether practice can be told from the calendar and a group's; None for want of dates."""
        return self._findings.separable

    @property
    def calendar_probability(self) -> float | None:
        """The probability that time moves all arms together. None for a log without dates."""
        return self._findings.calendar_probability

    @property
    def streak_probability(self) -> float:
        """The probability that arms have streaks or drifts of their own."""
        return self._findings.streak_probability

    @property
    def change(self) -> pd.DataFrame:
        """How the average arm's outcome changed from its first case to its last, and with what.

        The rows are "practice", "group" (with one), "calendar" (with dates), "case mix" (with
        adjusted columns), "other" (setbacks and drifts) and their "total". `change` is the mean,
        in the outcome's units; `change_low` and `change_high` bound a 90% interval.
        """
        return self._findings.change.copy()

    @property
    def calendar(self) -> pd.DataFrame | None:
        """By date, with practice and case mix held still: the `mean` outcome, `low` and `high`."""
        return _copy(self._findings.calendar)

    @property
    def effects(self) -> pd.DataFrame:
        """Each adjusted `column` at a `value` `against` another: `effect`, with a 90% interval.

        A category is set against the commonest, and a number's upper quartile against its lower.
        The `measure` is an odds ratio, a ratio or a difference. An amount that is mostly zero has
        both an odds ratio, for there being any, and a ratio, for its size. With times to an
        event they are Cox's hazard ratios: of each arm too, and for each 1 more of a number.
        """
        return self._findings.effects.copy()

    @property
    def survival(self) -> pd.DataFrame | None:
        """With times to an event, by arm: `events`, the number `expected` of an average arm on
        the same cases, and `kaplan_meier`, the share that had it within `matures`."""
        return _copy(self._findings.survival)

    @property
    def guardrail(self) -> pd.DataFrame | None:
        """By arm, the second outcome: `current` with its interval, and `p_past`, the chance that
        it is past the limit."""
        found = self._findings.guardrail
        return None if found is None else found.arms.copy()

    @property
    def skills(self) -> pd.DataFrame | None:
        """By arm and `case_type`: `cases`, `current` with its interval, and `p_best_now`."""
        return _copy(self._findings.skills)

    @property
    def carry_over(self) -> CarryOver | None:
        """With `case_type`: the `share` of a case's worth as practice that counts at other types,
        from 0 to 1, with a 90% interval from `low` to `high`."""
        return self._findings.carry_over

    @property
    def groups(self) -> pd.DataFrame | None:
        """By `group`: `cases`, and an average arm's level there at the group's `start`, now
        (`current`) and at its `plateau`, each with a 90% interval."""
        return _copy(self._findings.groups)

    @property
    def diagnostics(self) -> Diagnostics:
        """The sampler's `r_hat`, `effective_size` and `draws`, and whether it `converged`."""
        return self._findings.diagnostics

    @property
    def backtest(self) -> Backtest | None:
        """The log's last fifth, forecast from the rest; None if that is under six cases.

        It has `cases`, `errors`, `held`, `intervals`, `worse_than` and a `verdict` in words. The
        first use runs a second, shorter fit.
        """
        return self._findings.backtest

    @property
    def family(self) -> str:
        """The outcomes' family, as given or as found."""
        return self._findings.log.family.name

    @property
    def lower_is_better(self) -> bool:
        """Whether a lower outcome counts as the better one."""
        return self._findings.log.lower_is_better

    def predict(
        self, arm: str | int, experience: ArrayLike, context: Mapping[str, object] | None = None
    ) -> pd.DataFrame:
        """An arm's expected outcome at each experience: `mean`, and its interval `low` to `high`.

        Parameters
        ----------
        arm : str or int
            Its name in the log.
        experience : number or array
            Numbers of earlier cases. They index the frame that is returned.
        context : mapping, optional
            For each adjusted column a value, or one value for each experience. By default the
            log's average case mix. A category that the log does not hold counts as average, with
            a warning.
        """
        return predict(self._findings, arm, experience, context)

    def plan(
        self,
        next_cases: int = 100,
        *,
        horizon: int | None = None,
        floors: "Floors | None" = None,
        cap: "float | Literal['auto'] | Caps | Split | None" = "auto",
        eligible: Iterable[str | int] | None = None,
        exclude: Iterable[str | int] | None = None,
        roster: Source | None = None,
        target: float | None = None,
        compare: Split | None = None,
        since: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    ) -> Plan:
        """Split the next cases for the best total over the horizon, as far as the evidence goes.

        Parameters
        ----------
        next_cases : int
            The number of cases to split.
        horizon : int, optional
            The cases that remain, the next ones included. By default the log's length.
        floors : Floors, optional
            Each arm's least share.
        cap : float, "auto", None, Caps or mapping
            The largest share for one arm. "auto" is the larger of twice its recent share and an
            even share, and None is no limit. A mapping caps the arms that it names, and leaves
            the others at "auto".
        eligible : iterable of names, optional
            The arms that may get cases; by default all but leavers. The others inform the fit.
        exclude : iterable of names, optional
            Arms that get no cases.
        roster : path, file, data frame, or mapping of columns, optional
            A row for each arm that may get cases, under the log's heading or "name". A name that
            the log lacks is a new hire. Optional columns: `available` (yes or no), `least` and
            `most` (of the next cases), and a new hire's `experience`.
        target : float, optional
            The level of the outcome that counts as competent, for `Plan.competence`.
        compare : mapping, optional
            Your own split, as for `Plan.compare`. It joins `Plan.gains` and the report.
        since : path or mapping, optional
            The JSON that the command printed for an earlier plan, for `Plan.changes`.
        """
        return make_plan(
            self._findings,
            next_cases,
            horizon=horizon,
            floors=floors,
            cap=cap,
            eligible=eligible,
            exclude=exclude,
            roster=roster,
            target=target,
            compare=compare,
            since=since,
        )

    def bandit(self, policy: "Policy | None" = None, **settings: Any) -> "Bandit":
        """Carry on live: a bandit that holds the whole log, and takes `Bandit`'s keywords.

        The adjusted columns become its `features`, to give as each case's `context`, and the
        log's segments are pooled. The log's cases have the ids `row-N`, by their row in the table.

        Parameters
        ----------
        policy : Policy, optional
            By default Foresight, with this fit's family and case mix. Only a log with no adjusted
            column can go to another policy.
        **settings
            `Bandit`'s keywords, but for `arms`, `prior` and `case_types`. As in `plan`, `horizon`
            counts the cases still to come, but in each segment. `features` adds to the log's.
        """
        from upcurve._analysis.fit import handover  # Loads Numba.

        return handover.continued(self._findings, policy, settings)

    def _as_prior(self, policy: "Policy | None", names: Sequence[str | int] = ()) -> "Policy":
        """The policy of `Bandit(names, policy, prior=self)`."""
        from upcurve._analysis.fit import handover

        return handover.with_prior(self._findings, policy, names)

    def __repr__(self) -> str:
        shown = self.arms[["cases", "observed", "current", "plateau", "p_best"]]
        caveat = ", separable=False" if self.separable is False else ""
        return (
            f"Fit(learning_probability={self.learning_probability:.2f}{caveat})\n{shown.round(3)}"
        )


def fit(
    table: Source,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    order: str | Sequence[str] | None = None,
    adjust_for: str | Iterable[str] | None = (),
    lower_is_better: bool = False,
    experience: str | None = None,
    prior_experience: PriorExperience = None,
    where: Mapping[str, object] | None = None,
    success: object = None,
    family: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    category: str | Iterable[str] | None = (),
    case_type: str | None = None,
    segment: str | None = None,
    matures: float | None = None,
    follow_up: str | None = None,
    outcome_at: str | None = None,
    out_of: str | None = None,
    exposure: str | None = None,
    grades: str | Sequence[object] | None = None,
    failure: object = None,
    pending: object = None,
    arm_column: Iterable[str] | None = None,
    guardrail: str | None = None,
    group: str | None = None,
    header_row: int | None = None,
    progress: Progress = None,
) -> Fit:
    """Fit each arm's learning curve to a table with a row for each case.

    The same input gives the same fit. What could mislead in the log raises a warning.

    Parameters
    ----------
    table : path, file, data frame, or mapping of columns
        The log.
    arm : str, optional
        The column of who had the case. Without it the log is one arm's, named "all".
    outcome : str
        The column of yes or no, or of numbers. A blank is a pending case.
    order : str or sequence of str, optional
        A column of dates or numbers that sorts the cases, then any that settle its ties. By
        default the rows' order. Dates let the fit tell practice from the calendar.
    adjust_for : str or iterable of str
        The columns that make a case easy or hard.
    lower_is_better : bool
        For durations, costs and complications.
    experience : str, optional
        The column of the arm's earlier cases. By default they are counted in the log.
    prior_experience : str or mapping, optional
        Each arm's cases before the log began: a column, or a mapping from arm to cases.
    where : mapping, optional
        Keeps only the rows with these values in these columns.
    success : optional
        The outcome that counts as 1, where the column is not plainly yes or no.
    family : {"bernoulli", "gaussian", "exponential", "poisson"}, optional
        Told from the outcomes unless given.
    sheet : str, optional
        A workbook's sheet.
    encoding : str, optional
        A text file's encoding.
    decimal : {".", ","}, optional
        The decimal mark.
    day_first : bool, optional
        Whether 03/04 is the third of April. These four are told from the table unless given.
    category : str or iterable of str
        Columns to adjust for as categories, though they hold numbers, such as procedure codes.
    case_type : str, optional
        The column of the kind of case. It is adjusted for, and each arm gets a skill at each kind.
    segment : str, optional
        The column of the customer. Experience is then counted within each, as exposures.
    matures : float, optional
        The days after which an outcome is complete. Cases that are younger at the log's last date
        count as experience, and their outcomes are set aside.
    follow_up : str, optional
        The column of days to the event or to the last contact, or of the date of either. `outcome`
        then says whether it happened, and levels are its chance within `matures` days.
    outcome_at : str, optional
        The column of the date of a yes, which is blank until then. It can stand in for `outcome`.
    out_of, exposure : str, optional
        For rows of totals, the column of how many cases, or of how much time. `outcome` is then
        the successes or their rate, or the events.
    grades : str or sequence, optional
        The words of an ordered outcome, worst first. They are scored 0, 1, 2 and so on.
    failure, pending : optional
        Beside `success`, the words that count as 0 ("*" is all others), and those that mean no
        result yet.
    arm_column : iterable of str, optional
        In place of `arm` and `outcome`, a column of outcomes for each arm.
    guardrail : str, optional
        A second outcome and its limit, such as "complication<=5%". In a plan, an arm that is
        probably past it gets no more than its floor.
    group : str, optional
        The column of a second learner, such as the hospital, with a level and a curve of its own.
    header_row : int, optional
        The row of a file that holds the column names, from 1. By default it is found.
    progress : function or False, optional
        Called with a stage's name and the share of it that is done. By default a long fit draws
        a bar on a terminal, and with False it does not.

    Returns
    -------
    Fit

    Examples
    --------
    A synthetic log, in which Al learns and Bo does not:

    >>> import upcurve as uc
    >>> won = [0] * 20 + [1] * 40 + [0, 1] * 30
    >>> found = uc.fit({"who": ["Al"] * 60 + ["Bo"] * 60, "won": won}, arm="who", outcome="won")
    >>> found.learning_probability > 0.95, found.arms["plateau"].idxmax()
    (True, 'Al')
    >>> found.plan(10, floors=uc.Floors(each=0.2)).arms["next_cases"].to_dict()
    {'Al': 8, 'Bo': 2}
    """
    if not isinstance(lower_is_better, bool | np.bool_):
        raise InputError(f"lower_is_better is {lower_is_better!r}; it must be True or False.")
    if where is not None and not isinstance(where, Mapping):
        raise InputError(f"where is {where!r}; give a mapping such as {{'site': 'north'}}.")
    if not (progress is None or progress is False or callable(progress)):
        raise InputError(f"progress is {progress!r}; give a function of stage and share, or False.")
    if isinstance(outcome, list | tuple):
        raise InputError(
            f"Name one outcome. For a second, use {option('guardrail')}. For a column for each "
            f"arm, use {option('arm_column')}.",
            field="outcome",
        )
    wide, rule = _columns(arm_column), None if guardrail is None else Rule.of(guardrail)
    if wide and (arm or outcome):
        raise InputError(f"{option('arm_column')} takes the place of the arm and the outcome.")
    arm, outcome = ("arm", "outcome") if wide else (arm, outcome or outcome_at)
    if outcome is None:
        raise InputError(f"Name the column of outcomes with {option('outcome')}.", field="outcome")
    if grades is not None and lower_is_better:
        raise InputError(f"Grades go worst first, so leave out {option('lower_is_better', True)}.")
    first, *then_by = _columns(order) or [None]
    roles = Roles(
        arm,
        outcome,
        first,
        experience,
        prior_experience,
        _columns(adjust_for),
        tuple(map(str, then_by)),
        _columns(category),
        segment,
        case_type,
        follow_up,
        outcome_at,
        out_of,
        exposure,
        group,
    )
    found = read_table(
        table,
        columns=[*roles.columns, *(where or ()), *wide, rule and rule.column],
        sheet=sheet,
        encoding=encoding,
        decimal=decimal,
        day_first=day_first,
        header_row=header_row,
    )
    found = _stacked(found.where(where), wide, roles) if wide else found.where(where)
    if rule is not None:
        found.expect(rule.column)
    roles, words = with_export_roles(found, roles), Words(success, failure, pending, grades)
    result = Fit(read_log(found, roles, words, family, bool(lower_is_better), matures), progress)
    result._findings.guardrail = rule and fit_guardrail(found, roles, rule, progress)
    for caution in result._findings.cautions:
        warn(caution)
    return result


def _stacked(table: Table, arms: tuple[str, ...], roles: Roles) -> Table:
    """A row for each filled cell of the arms' columns."""
    others = [name for name in roles.columns[2:] if name is not None]
    names = list(map(table.expect, arms))
    columns: dict[str, Any] = {
        name: np.repeat(np.array(table.text(name), object), len(arms)) for name in others
    }
    columns["arm"] = names * len(table)
    columns["outcome"] = np.column_stack([table.outcomes(name) for name in names]).ravel()
    return read_table(pd.DataFrame(columns).dropna(subset="outcome"))


def _columns(given: object) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (str(given),)
    return tuple(map(str, given))


def _copy(table: pd.DataFrame | None) -> pd.DataFrame | None:
    return None if table is None else table.copy()

"""What happens to a running policy, live or in simulation."""

from upcurve._arrays import Booleans, Floats
from upcurve._compile import hooks
from upcurve._compile.decorators import kernel, shared
from upcurve._engine.caps import find_open_arms
from upcurve._engine.lazy import promote, touch
from upcurve._engine.lottery import draw_within_caps, draw_within_floors
from upcurve._engine.protocol import NO_ARM, SERIAL, STEP, Ask, Case, PolicyRun, Rules, Tally
from upcurve._engine.selection import break_tie, find_best, is_warming_up, rank_all
from upcurve._engine.stream import seek


@shared
def asking(
    tally: Tally, eligible: Booleans, case_type: int, context: Floats, threshold: float
) -> Ask:
    step = tally.clock[STEP]
    return Ask(step, eligible, case_type, context, threshold, tally.pulls, tally.experience)


@shared
def choose(run: PolicyRun, ask: Ask, key: int, number: int) -> tuple[int, int]:
    """Return an arm, and how many arms in `work.tied` had an equal chance.

    Where that count is 0, `work.chances` holds every arm's chance instead. The arm is `NO_ARM` if
    the policy's scores were unusable. Nothing changes but caches.
    """
    state, tally, rules, work = run
    position = work.stream.position
    seek(position, key, number)
    if rules.lazy:
        ties = hooks.leaders(state, tally, rules, work.bounds, ask, work.tied)
    else:
        capped, eligible = len(rules.caps) > 0, ask.eligible
        if capped and find_open_arms(eligible, rules.caps, work.open_arms):
            eligible = work.open_arms
        narrowed = Ask(
            ask.step, eligible, ask.case_type, ask.context, ask.threshold, ask.pulls, ask.experience
        )
        hooks.score(state, narrowed, work.scores, work.stream)
        if capped:
            ranks = rules.gives_distribution and hooks.merits(state, narrowed, work.merits)
            merits = work.merits if ranks else work.merits[:0]
            given = work.scores, merits, eligible, rules, tally.pulls
            return draw_within_caps(*given, work.tied, work.chances, position), 0
        weights = rules.gives_distribution and not is_warming_up(
            tally.pulls, ask.eligible, rules.warm_up
        )
        rank_all(work.scores, rules.bonus, tally.pulls, 0 if weights else rules.warm_up)
        if weights or rules.floored:
            offer = work.scores, ask.eligible, rules.floors, rules.rank_floors, weights
            return draw_within_floors(*offer, work.tied, work.chances, position), 0
        ties = find_best(work.scores, ask.eligible, work.tied)
    if ties == 0:
        return NO_ARM, 0
    return break_tie(work.tied, ties, position), ties


@shared
def score_all(run: PolicyRun, ask: Ask, key: int, number: int, out: Floats) -> None:
    """What each eligible arm is ranked by, or its weight, before floors and caps."""
    state, tally, rules, work = run
    seek(work.stream.position, key, number)
    hooks.score(state, ask, out, work.stream)
    rank_all(out, rules.bonus, tally.pulls, rules.warm_up)


@kernel
def _count(tally: Tally, rules: Rules, arm: int, change: int) -> None:
    tally.pulls[arm] += change
    tally.clock[STEP] += change
    if len(rules.sharing):
        for other in range(len(tally.experience)):
            gained = tally.experience[other] + change * rules.sharing[arm, other]
            tally.experience[other] = max(gained, 0.0)
    else:
        tally.experience[arm] += change


@shared
def next_case(
    run: PolicyRun, arm: int, case_type: int, features: Floats, newcomer: bool, position: int = 0
) -> Case:
    """The case that this arm would be given now."""
    pull, experience = run.tally.issued[arm], run.tally.experience[arm]
    case = Case(arm, pull, experience, case_type, features, newcomer, 0, position)
    mark = hooks.mark(run.state, case)
    return Case(arm, pull, experience, case_type, features, newcomer, mark, position)


@shared
def take(run: PolicyRun, case: Case) -> None:
    """Give a case to its arm. Experience advances now, not when the outcome comes."""
    state, tally, rules, work = run
    arm = case.arm
    hooks.use(state, case, 1.0)
    _count(tally, rules, arm, 1)
    tally.issued[arm] += 1
    tally.clock[SERIAL] += 1
    if rules.lazy:
        promote(work.bounds, arm)


@shared
def withdraw(run: PolicyRun, case: Case) -> None:
    """Take back a case that has no outcome."""
    state, tally, rules, work = run
    hooks.use(state, case, -1.0)
    _count(tally, rules, case.arm, -1)
    if rules.lazy:
        touch(work.bounds, case.arm)


@shared
def hear(run: PolicyRun, case: Case, outcome: float, provisional: bool, weight: float) -> None:
    """Count an outcome (`weight` 1) or take it back (−1)."""
    state, tally, rules, work = run
    hooks.learn(state, case, outcome, provisional, weight)
    tally.outcomes[case.arm] += int(weight)
    if rules.lazy:
        touch(work.bounds, case.arm)

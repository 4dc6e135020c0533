"""Drawing an arm under floors, caps or a policy's weights: compiled only for runs that have any."""

from upcurve._arrays import Booleans, Floats, Integers
from upcurve._compile.separate_compilation import deferred, link
from upcurve._engine.caps import allocate_within_caps
from upcurve._engine.protocol import NO_ARM, PolicyRun, Rules
from upcurve._engine.samplers import uniform
from upcurve._engine.selection import allocate, pick, rank_all
from upcurve._engine.stream import Position


@deferred
def draw_within_floors(
    values: Floats,
    eligible: Booleans,
    floors: Floats,
    rank_floors: Floats,
    are_weights: bool,
    scratch: Integers,
    chances: Floats,
    position: Position,
) -> int:
    usable = allocate(values, eligible, floors, rank_floors, are_weights, scratch, chances)
    return pick(chances, uniform(position)) if usable else NO_ARM


@deferred
def draw_within_caps(
    scores: Floats,
    merits: Floats,
    eligible: Booleans,
    rules: Rules,
    pulls: Integers,
    scratch: Integers,
    chances: Floats,
    position: Position,
) -> int:
    rank_all(scores, rules.bonus, pulls, rules.warm_up)
    usable = allocate_within_caps(
        scores, merits, eligible, rules, pulls, rules.gives_distribution, scratch, chances
    )
    return pick(chances, uniform(position)) if usable else NO_ARM


def link_lottery(run: PolicyRun) -> None:
    _, tally, rules, work = run
    scores, eligible, scratch = work.scores, work.open_arms, (work.tied, work.chances)
    position, floors = work.stream.position, (rules.floors, rules.rank_floors)
    if len(rules.caps):
        link(draw_within_caps, scores, scores, eligible, rules, tally.pulls, *scratch, position)
    elif rules.floored or rules.gives_distribution:
        link(draw_within_floors, scores, eligible, *floors, True, *scratch, position)

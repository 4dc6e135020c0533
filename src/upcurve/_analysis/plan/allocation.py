"""The best split of whole cases when each arm's total is convex in its share.

Practice makes an arm's later cases worth at least as much as its earlier ones. So some best split
has every arm but one at its least or its most: a knapsack, with one arm left over for the rest.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from upcurve._arrays import Floats, Integers

Total = Callable[[int, Floats], Floats]
"""What an arm earns in all from each of these numbers of cases."""


def best_split(total: Total, least: Integers, most: Integers, cases: int) -> Integers:
    """Requires least ≤ most, and least.sum() ≤ cases ≤ most.sum()."""
    spare = cases - int(least.sum())
    room = np.minimum(most - least, spare)
    arms = range(len(least))

    def extra(arm: int, more: Integers) -> Floats:
        totals = total(arm, least[arm] + np.append(0.0, more))
        return np.asarray(totals[1:] - totals[0])

    worth = [float(extra(arm, room[[arm]])[0]) for arm in arms]

    def offer(best: Floats, arm: int) -> Floats:
        """`best[n]` is the most that n spare cases can earn; now this arm may be filled too."""
        filled = best.copy()
        size = int(room[arm])
        np.maximum(best[size:], best[: len(best) - size] + worth[arm], out=filled[size:])
        return filled

    def without_each(best: Floats, group: Sequence[int]) -> Iterator[tuple[int, Floats]]:
        if len(group) == 1:
            yield group[0], best
            return
        first, second = group[: len(group) // 2], group[len(group) // 2 :]
        for kept_out, others in ((first, second), (second, first)):
            filled = best
            for arm in others:
                filled = offer(filled, arm)
            yield from without_each(filled, kept_out)

    nothing = np.full(spare + 1, -np.inf)
    nothing[0] = 0
    record, partial, taken = -np.inf, 0, 0
    for arm, best in without_each(nothing, arms):
        more = np.arange(room[arm] + 1)
        earned = best[spare - more] + extra(arm, more)
        if earned.max() > record:
            record, partial, taken = earned.max(), arm, int(earned.argmax())

    split, left = least.copy(), spare - taken
    split[partial] += taken
    best, choices = nothing[: left + 1], []
    for arm in arms:
        if arm != partial and room[arm] <= left:
            filled = offer(best, arm)
            choices.append((arm, filled > best))
            best = filled
    for arm, chosen in reversed(choices):
        if chosen[left]:
            split[arm] += room[arm]
            left -= int(room[arm])
    return split

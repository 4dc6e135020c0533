"""A plain model of a bandit's books: a list of cases, with none of upcurve's machinery."""

import dataclasses
from dataclasses import dataclass, field

import upcurve as uc


class RefusedError(Exception):
    """The call must raise, and change nothing."""


@dataclass
class Case:
    id: str
    segment: object
    arm: str
    at: float
    context: dict
    slate: str | None = None
    position: int | None = None
    status: str = "pending"
    outcome: float | None = None
    left: bool = False
    barred: list = field(default_factory=list, compare=False)
    """The arms that the caller ruled out."""
    trail: list = field(default_factory=list, compare=False)
    """Its arms, each with the reason for it."""


@dataclass
class Books:
    arms: list
    policy: object
    floor: float = 0
    cap: float = 1
    horizon: int | None = None
    retired: set = field(default_factory=set)
    cases: list = field(default_factory=list)
    assignments: list = field(default_factory=list)
    """In order. A case that moved is here for each arm, and cancelled for all but the last."""

    @property
    def active(self):
        return [arm for arm in self.arms if arm not in self.retired]

    def case(self, id):
        for case in self.cases:
            if case.id == id:
                return case
        raise RefusedError

    def add(self, case):
        case.trail.append((case.arm, None))
        self.cases.append(case)
        self.assignments.append(case)

    def observe(self, id, outcome, provisional=False, replace=False, left=None):
        case = self.case(id)
        is_fixed = case.status == "final" and not replace
        if case.status == "cancelled" or (is_fixed and not provisional and outcome != case.outcome):
            raise RefusedError
        is_ignored = provisional and case.status in ("final", "expired")
        if left or (left is False and not (is_fixed or is_ignored)):
            case.left = left
        if not is_ignored:
            case.status, case.outcome = "provisional" if provisional else "final", outcome

    def observe_table(self, outcomes):
        trial = dataclasses.replace(self, cases=[dataclasses.replace(it) for it in self.cases])
        count = 0
        for books in trial, self:
            for id, outcome in outcomes.items():
                count += books is self and books.case(id).status != "final"
                books.observe(id, outcome)
        return count

    def open_to(self, id, arm):
        """The arms that the case may move to."""
        case = self.case(id)
        mates = [
            it for it in self.cases if case.slate and it.slate == case.slate and it is not case
        ]
        taken = {it.arm for it in mates if it.status != "cancelled"}
        if arm is None and case.status != "cancelled":
            taken.add(case.arm)
        wanted = [arm] if arm else [it for it in self.arms if it not in case.barred]
        allowed = [it for it in wanted if it in self.active and it not in taken]
        if case.status == "final" or case.left or not allowed:
            raise RefusedError
        return allowed

    def withdraw(self, case):
        place = next(n for n, it in enumerate(self.assignments) if it is case)
        self.assignments[place] = dataclasses.replace(case, status="cancelled")

    def give(self, case, arm, reason):
        case.arm, case.status, case.outcome = arm, "pending", None
        case.trail.append((arm, reason))
        self.assignments.append(case)

    def cancel(self, id):
        case = self.case(id)
        if case.status == "final":
            raise RefusedError
        case.status, case.outcome, case.left = "cancelled", None, False

    def expire(self, until, outcome):
        due = [it for it in self.cases if it.status in ("pending", "provisional") and it.at < until]
        for case in due:
            case.status, case.outcome = "expired", outcome
        return len(due)

    def erase(self, id=None, segment=None):
        def is_erased(case):
            return case.segment == segment if id is None else id in (case.id, case.slate)

        count = sum(map(is_erased, self.cases))
        if not count:
            raise RefusedError
        self.cases = [case for case in self.cases if not is_erased(case)]
        self.assignments = [case for case in self.assignments if not is_erased(case)]
        return count

    def check_shares(self, count, floor, cap):
        if count < 1 or count * floor > 1 or count * cap < 1 or floor > cap:
            raise RefusedError

    def add_arm(self, arm):
        if arm in self.active:
            raise RefusedError
        self.check_shares(len(self.active) + 1, self.floor, self.cap)
        self.retired.discard(arm)
        if arm not in self.arms:
            self.arms.append(arm)

    def retire_arm(self, arm):
        if arm not in self.arms:
            raise RefusedError
        if arm in self.active:
            self.check_shares(len(self.active) - 1, self.floor, self.cap)
            self.retired.add(arm)

    def update(self, **settings):
        floor, cap = settings.get("floor", self.floor), settings.get("cap", self.cap)
        self.check_shares(len(self.active), floor, cap)
        vars(self).update(settings)

    def summary(self, segments):
        """Decisions, final outcomes, provisional ones and the finals' sum, by arm."""
        rows = []
        for arm in self.arms:
            own = [it for it in self.cases if it.arm == arm and it.segment in segments]
            finals = [it.outcome for it in own if it.status in ("final", "expired")]
            made = sum(it.status != "cancelled" for it in own)
            rows.append(
                [made, len(finals), sum(it.status == "provisional" for it in own), sum(finals)]
            )
        return rows

    def fresh_bandit(self, seed):
        """One that has had these settings from the start, and only these cases."""
        bandit = uc.Bandit(self.arms, self.policy, horizon=self.horizon, seed=seed)
        for case in self.assignments:
            id = bandit.decide(segment=case.segment, eligible=[case.arm]).id
            if case.status == "cancelled":
                bandit.cancel(id)
            elif case.status != "pending":
                bandit.observe(id, case.outcome, provisional=case.status == "provisional")
        for arm in self.retired:
            bandit.retire_arm(arm)
        bandit.update(floors=uc.Floors(each=self.floor), caps=uc.Caps(each=self.cap))
        return bandit

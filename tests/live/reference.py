"""A plain model of a bandit's books: a list of cases, with none of upcurve's machinery."""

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


@dataclass
class Books:
    arms: list
    policy: object
    floor: float = 0
    cap: float = 1
    horizon: int | None = None
    retired: set = field(default_factory=set)
    cases: list = field(default_factory=list)

    @property
    def active(self):
        return [arm for arm in self.arms if arm not in self.retired]

    def case(self, id):
        for case in self.cases:
            if case.id == id:
                return case
        raise RefusedError

    def observe(self, id, outcome, provisional=False, replace=False, left=False):
        case = self.case(id)
        if case.status == "cancelled":
            raise RefusedError
        if provisional:
            if case.status in ("pending", "provisional"):
                case.status, case.outcome, case.left = "provisional", outcome, left
        elif (
            case.status == "final" and (case.outcome, case.left) != (outcome, left) and not replace
        ):
            raise RefusedError
        else:
            case.status, case.outcome, case.left = "final", outcome, left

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
        for case in self.cases:
            bandit.decide(id=case.id, segment=case.segment, eligible=[case.arm])
            if case.status == "cancelled":
                bandit.cancel(case.id)
            elif case.status != "pending":
                bandit.observe(case.id, case.outcome, provisional=case.status == "provisional")
        for arm in self.retired:
            bandit.retire_arm(arm)
        bandit.update(floors=uc.Floors(each=self.floor), caps=uc.Caps(each=self.cap))
        return bandit

"""Seeded random calls through two handles, with restarts, against a plain reference."""

import copy
import pickle
import random
import time
from collections import Counter
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import upcurve as uc
from tests.live.driving import ARMS, ROUNDS
from tests.live.reference import Books, Case, RefusedError
from tests.live.services import serving
from upcurve.policies import UCB, Thompson

pytestmark = pytest.mark.filterwarnings("ignore:.*does not choose by features")

SEGMENTS = [None, "ann", 7, "7"]
FEATURES = {"age": "number", "town": "category"}
POLICIES = [UCB(), UCB(scale=0.5), Thompson()]
DAY, STEPS = 86_400, 150


class Run:
    def __init__(self, store, seed, url=None):
        self.url, self.explanations = url, {}
        self.store, self.seed, self.luck = store, seed, random.Random(seed)
        self.books, self.ids, self.counts = Books(list(ARMS), UCB()), ["unknown"], Counter()
        self.name = store and f"bandit {seed}"
        self.handles = [self.created()]
        self.handles.append(self.reopened() if store else self.handles[0])

    def created(self):
        place = {"store": self.store, "name": self.name}
        return uc.Bandit(ARMS, UCB(), features=FEATURES, seed=self.seed, **place)

    def reopened(self):
        if self.url:
            return uc.connect(self.url, self.name)
        if self.luck.random() < 0.5:
            return self.created()
        return uc.Bandit.open(self.store, self.name, cache_bytes=self.luck.choice([1, 2**20]))

    def step(self):
        weights = {self.decide: 6, self.observe: 6, self.slate: 2, self.record: 2, self.update: 3}
        weights |= {self.reassign: 4, self.observe_table: 2}
        others = self.cancel, self.expire, self.erase, self.add_arm, self.retire_arm
        weights |= dict.fromkeys((*others, self.restart, self.move, self.repeat), 1)
        [call] = self.luck.choices(list(weights), list(weights.values()))
        self.counts[call.__name__] += 1
        call(self.luck.choice(self.handles))

    def both(self, expected, actual):
        try:
            result = expected()
        except RefusedError:
            self.counts["refused"] += 1
            with pytest.raises(uc.UpcurveError):
                actual()
        else:
            assert actual() == result

    def question(self):
        pick = self.luck.choice
        context = {"age": pick([41, 0.5, None]), "town": pick(["Zoë", 3, None])}
        at = round(time.time() - pick([0, 2, 4]) * DAY)
        return {"segment": pick(SEGMENTS), "context": context, "at": at}

    def new_id(self):
        self.ids.append(f"case {len(self.ids)}")
        return self.ids[-1]

    def some_id(self):
        return self.luck.choice(self.ids[-8:] if self.luck.random() < 0.7 else self.ids)

    def decide(self, bandit):
        question, active = self.question(), self.books.active
        eligible = self.luck.choice([None, self.luck.sample(active, (len(active) + 1) // 2)])
        fresh = self.books.fresh_bandit(self.seed)
        decision = bandit.decide(eligible=eligible, **question)
        assert decision.arm == fresh.decide(eligible=eligible, segment=question["segment"]).arm
        assert decision.id not in self.ids
        self.ids.append(decision.id)
        barred = [arm for arm in self.books.arms if eligible and arm not in eligible]
        self.books.add(Case(decision.id, arm=decision.arm, barred=barred, **question))
        self.note_explanation(bandit, decision, eligible or active, question["segment"])

    def note_explanation(self, bandit, decision, eligible, segment):
        books, found = self.books, bandit.explain(decision.id)
        assert set(found.index[found["eligible"]]) == set(eligible)
        assert found.loc[books.active, ["floor", "cap"]].values.tolist() == (
            [[books.floor, books.cap]] * len(books.active)
        )
        means = [
            total / count if count else np.nan for _, count, _, total in books.summary([segment])
        ]
        assert found["estimate"].tolist() == pytest.approx(means, nan_ok=True)
        if decision.probability is not None:
            assert found["probability"][decision.arm] == decision.probability
            assert found["probability"].sum() == pytest.approx(1)
        self.explanations[decision.id] = found

    def reassign(self, bandit):
        id, arm = self.some_id(), self.luck.choice([None, None, *"ABD"])
        reason = self.luck.choice([None, "off sick"])
        try:
            allowed, case = self.books.open_to(id, arm), self.books.case(id)
        except RefusedError:
            with pytest.raises(uc.UpcurveError):
                bandit.reassign(id, arm, reason=reason)
            return
        if arm == case.arm and case.status != "cancelled":
            assert bandit.reassign(id, arm).arm == arm
            return
        moved = bandit.reassign(id, arm, reason=reason)
        self.books.withdraw(case)
        fresh = self.books.fresh_bandit(self.seed)
        assert moved[:2] == (id, fresh.decide(eligible=allowed, segment=case.segment).arm)
        self.books.give(case, moved.arm, reason)
        self.explanations.pop(id, None)
        self.counts["moved"] += 1
        if arm is None:
            self.note_explanation(bandit, moved, allowed, case.segment)
        else:
            assert moved.probability is None

    def observe_table(self, bandit):
        outcomes = {self.some_id(): self.luck.randint(0, 1) for _ in range(2)}
        table = {"id": list(outcomes), "outcome": list(outcomes.values())}
        self.both(lambda: self.books.observe_table(outcomes), lambda: bandit.observe_table(table))

    def repeat(self, bandit):
        for case in self.books.cases[-1:]:
            if case.status == "cancelled" and case.arm in self.books.retired:
                with pytest.raises(uc.ConflictError, match="reassign"):
                    bandit.decide(id=case.id, segment=case.segment)
                return
            assert bandit.decide(id=case.id, segment=case.segment).arm == case.arm
            with pytest.raises(uc.ConflictError):
                bandit.decide(id=case.id, segment="other")

    def slate(self, bandit):
        size, question, id = self.luck.randint(1, 4), self.question(), self.new_id()
        if size > len(self.books.active):
            with pytest.raises(uc.InputError):
                bandit.slate(size, id=id, **question)
            return
        fresh = self.books.fresh_bandit(self.seed).slate(size, id=id, segment=question["segment"])
        made = bandit.slate(size, id=id, **question)
        assert [it[:2] for it in made] == [it[:2] for it in fresh]
        assert len({it.arm for it in made} & set(self.books.active)) == size
        for position, (its_id, arm, _) in enumerate(made, 1):
            self.ids.append(its_id)
            self.books.add(Case(its_id, arm=arm, slate=id, position=position, **question))

    def record(self, bandit):
        arm, outcome = self.luck.choice(self.books.arms), self.luck.randint(0, 1)
        id, question = self.new_id(), self.question()
        bandit.record(arm, outcome, id=id, **question)
        self.books.add(Case(id, arm=arm, status="final", outcome=outcome, **question))

    def observe(self, bandit):
        id, outcome = self.some_id(), self.luck.randint(0, 1)
        flags = {flag: self.luck.random() < 0.25 for flag in ("provisional", "replace")}
        flags["left"] = self.luck.choice([None, None, None, True, False])
        self.both(
            lambda: self.books.observe(id, outcome, **flags),
            lambda: bandit.observe(id, outcome, **flags),
        )

    def cancel(self, bandit):
        id = self.some_id()
        self.both(lambda: self.books.cancel(id), lambda: bandit.cancel(id))

    def expire(self, bandit):
        days = self.luck.choice([1, 3])
        expected = self.books.expire(time.time() - days * DAY, 0)
        assert bandit.expire(timedelta(days), 0) == expected

    def erase(self, bandit):
        what = self.luck.choice(
            [{"id": self.some_id()}, {"segment": self.luck.choice(SEGMENTS[1:])}]
        )
        self.both(lambda: self.books.erase(**what), lambda: bandit.erase(**what))

    def add_arm(self, bandit):
        arm = self.luck.choice("ABCDE")
        self.both(lambda: self.books.add_arm(arm), lambda: bandit.add_arm(arm))

    def retire_arm(self, bandit):
        arm = self.luck.choice("ABCDE")
        self.both(lambda: self.books.retire_arm(arm), lambda: bandit.retire_arm(arm))

    def update(self, bandit):
        pick = self.luck.choice
        floor, cap = pick([0, 0.125, 0.3]), pick([1, 0.6, 0.4, 0.28])
        horizon, policy = pick([None, 50]), pick(POLICIES)
        expected, given = pick(
            [
                ({"floor": floor}, {"floors": uc.Floors(each=floor)}),
                ({"cap": cap}, {"caps": uc.Caps(each=cap)}),
                ({"horizon": horizon, "policy": policy},) * 2,
            ]
        )
        self.both(lambda: self.books.update(**expected), lambda: bandit.update(**given))

    def restart(self, bandit):
        if self.store:
            bandit.close()
            place = self.handles.index(bandit)
            self.handles[place] = self.reopened() if place else self.created()
        else:
            again = self.luck.choice([copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
            self.handles = [again(bandit)] * 2

    def move(self, bandit):
        """Go on with a copy that has been through memory, and delete the original."""
        twin = self.handles[0].copy()
        if not self.store:
            self.handles = [twin] * 2
            return
        bandit.delete()
        for handle in self.handles:
            with pytest.raises(uc.UpcurveError, match=r"deleted|no bandit"):
                handle.decide()
            handle.close()
        self.handles = [twin.copy(self.store, self.name), self.reopened()]

    def check(self):
        books, bandit = self.books, self.luck.choice(self.handles)
        assert (bandit.arms, bandit.policy, bandit.horizon) == (
            books.active,
            books.policy,
            books.horizon,
        )
        history = bandit.history()
        history["at"] = [moment.timestamp() for moment in history["at"]]
        rows = [
            {name: None if pd.isna(value) else value for name, value in row.items()}
            for row in history.to_dict("records")
        ]
        fields = [name for name in Case.__dataclass_fields__ if name in history]
        assert books.cases == [
            Case(**{it: row[it] for it in fields}, context={it: row[it] for it in FEATURES})
            for row in rows
        ]
        segment = self.luck.choice(SEGMENTS)
        for segments, scope in (
            ([segment], {"segment": segment, "all_segments": False}),
            (SEGMENTS, {}),
        ):
            found = bandit.summary(**scope).eval("total = mean * outcomes").fillna(0).round(9)
            columns = ["decisions", "outcomes", "provisional", "total"]
            assert found[columns].values.tolist() == books.summary(segments)
        for case in self.luck.sample(books.cases, min(len(books.cases), 3)):
            trail = bandit.changes(case.id).query("what in ['decided', 'recorded', 'reassigned']")
            assert list(zip(trail["after"], trail["reason"], strict=True)) == case.trail[::-1]
            if case.id in self.explanations:
                assert bandit.explain(case.id).equals(self.explanations[case.id])
        chances = bandit.probabilities(segment=segment)[books.active]
        assert chances.between(books.floor - 1e-9, books.cap + 1e-9).all()
        assert chances.sum() == pytest.approx(1)


def run_calls(store, url=None):
    counts = Counter()
    for seed in range(max(ROUNDS // 10, 2)):
        run = Run(store, seed, url)
        for step in range(STEPS):
            run.step()
            if step % 3 == 2:
                run.check()
        for handle in run.handles:
            handle.close()
        counts += run.counts
    # Every kind of call came up, and so did refusals.
    assert len(counts) == 17
    print(f"\n{dict(counts)}")


def test_in_memory():
    run_calls(None)


@pytest.mark.slow
def test_in_a_store(any_store):
    run_calls(any_store)


@pytest.mark.slow
def test_through_the_client(store):
    """One of the two handles is the client."""
    with serving(store) as url:
        run_calls(store, url)

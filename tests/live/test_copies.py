"""A copy has all that the original had, and goes its own way."""

import copy
import pickle

import pytest

import upcurve as uc
from tests.live.driving import ARMS, play, play_as_told, state
from upcurve.policies import UCB, LinUCB, Thompson

pytestmark = pytest.mark.usefixtures("seeded_ids")


def with_a_past(make):
    arms = [*ARMS, uc.Arm("veteran", experience=500)]
    bandit = make(arms, LinUCB(), features={"age": "number"}, horizon=50)
    play(bandit, 6, context={"age": 41})
    play(bandit, 2, segment=7, eligible=["veteran"])
    first, second = bandit.slate(2, id="page", segment="7")
    bandit.observe(first.id, 1, provisional=True, left=True)
    bandit.cancel(second.id)
    bandit.erase(id=play(bandit, 1)[0].id)
    bandit.add_arm("new")
    bandit.retire_arm("A")
    bandit.update(caps=uc.Caps(each=0.7))
    return bandit


def assert_twins(bandit, twin):
    assert state(twin) == state(bandit)
    assert (twin.arms, twin.caps, twin.seed) == (bandit.arms, bandit.caps, bandit.seed)
    before = state(bandit)
    ahead = play_as_told(twin, 5, context={"age": 20})
    assert state(bandit) == before
    assert play_as_told(bandit, 5, context={"age": 20}) == ahead


def test_a_copy_in_memory(make):
    bandit = with_a_past(make)
    assert_twins(bandit, bandit.copy())


def test_a_copy_in_another_store(make, tmp_path):
    bandit = with_a_past(make)
    bandit.copy(tmp_path / "other.db", "twin").close()
    with uc.Bandit.open(tmp_path / "other.db", "twin") as twin:
        assert_twins(bandit, twin)


@pytest.mark.parametrize("again", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_bandit_in_memory_pickles(again):
    bandit = with_a_past(uc.Bandit)
    assert_twins(bandit, again(bandit))


def test_a_copy_takes_no_name_that_is_in_use(store):
    with uc.Bandit(ARMS, UCB(), store=store, name="one") as bandit:
        play(bandit, 2)
        with bandit.copy(name="two") as twin:
            play(twin, 1)
        with pytest.raises(uc.ConflictError, match="already has a bandit 'two'"):
            bandit.copy(name="two")
        with pytest.raises(TypeError, match="copy"):
            pickle.dumps(bandit)
    with uc.Bandit.open(store, "two") as twin:
        assert len(twin.history()) == 3


def test_a_bandit_in_memory_has_no_store_to_leave_or_to_copy_into():
    bandit = uc.Bandit(ARMS, UCB())
    with pytest.raises(uc.InputError, match="in memory"):
        bandit.delete()
    with pytest.raises(uc.InputError, match="store="):
        bandit.copy(name="two")


def test_a_history_with_a_retired_arm_and_a_veteran_is_recorded_whole(make):
    bandit = make([*ARMS, uc.Arm("veteran", experience=500)], Thompson())
    for arm in "A", "veteran", "veteran":
        play(bandit, 1, eligible=[arm])
    bandit.retire_arm("A")
    successor = make(bandit.arms)
    with pytest.warns(UserWarning, match="added as retired"):
        assert successor.record_table(bandit.history()) == 3
    assert successor.history().experience.tolist() == [0, 500, 501]
    assert successor.arms == bandit.arms


def test_totals_cover_all_segments(make):
    bandit = make()
    for segment, arm, outcome in (None, "A", 1), (7, "A", 0), ("7", "A", 0.5), (7, "B", 1):
        bandit.record(arm, outcome, segment=segment)
    bandit.decide(segment="new", eligible=["C"])
    totals = bandit.summary(all_segments=True).fillna(-1)
    assert totals[["decisions", "pending", "mean", "share"]].values.tolist() == [
        [3, 0, 0.5, 0.6],
        [1, 0, 1, 0.2],
        [1, 1, -1, 0.2],
    ]
    with pytest.raises(uc.InputError, match="not both"):
        bandit.summary(segment=7, all_segments=True)

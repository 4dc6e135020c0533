"""A bandit that is open when the process forks. UPCURVE_TEST_ROUNDS sets the rounds."""

import threading

import pytest

import upcurve as uc
from tests.live.driving import ARMS, FORK, ROUNDS, play
from tests.live.services import serving
from upcurve.policies import UCB


def succeeds(child):
    child.join(60)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize("reopens", [False, True])
def test_a_child_loses_nothing_when_its_parent_closes(store, reopens):
    def work(bandit, started, closed):
        own = uc.Bandit.open(store) if reopens else bandit
        own.summary()
        started.set()
        assert closed.wait(60)
        for _ in range(20):
            own.decide()

    for done in range(1, ROUNDS + 1):
        started, closed = FORK.Event(), FORK.Event()
        with uc.Bandit(ARMS, UCB(), store=store) as bandit:
            bandit.decide()
            child = FORK.Process(target=work, args=[bandit, started, closed])
            child.start()
            assert started.wait(60)
        closed.set()
        assert succeeds(child)
        with uc.Bandit.open(store) as bandit:
            assert bandit.summary().decisions.sum() == 21 * done
    print(f"\n{ROUNDS} forks, {21 * ROUNDS:,} events acknowledged, none lost")


def test_a_child_works_though_another_thread_was_deciding(make):
    bandit, stop = make(), threading.Event()
    play(bandit, 1)

    def keep_deciding():
        while not stop.is_set():
            play(bandit, 1)

    thread = threading.Thread(target=keep_deciding)
    thread.start()
    try:
        for _ in range(ROUNDS):
            child = FORK.Process(target=play, args=[bandit, 2])
            child.start()
            assert succeeds(child)
    finally:
        stop.set()
        thread.join()


def test_a_forked_client_gets_the_answers_to_its_own_calls(sqlite):
    def work(client, child):
        for number in range(100):
            assert client.decide(id=f"{child}-{number}").id == f"{child}-{number}"

    uc.Bandit(ARMS, UCB(), store=sqlite).close()
    with serving(sqlite) as url, uc.connect(url, "default", timeout=10, retries=0) as client:
        client.decide()
        children = [FORK.Process(target=work, args=[client, child]) for child in range(4)]
        for child in children:
            child.start()
        assert [succeeds(child) for child in children] == [True] * 4
        assert client.summary().decisions.sum() == 401

"""Executors, and a real Dask cluster on loopback, give the numbers of one thread."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from distributed import Client, LocalCluster

import upcurve as uc
from upcurve import worlds
from upcurve.policies import UCB, Thompson

pytestmark = pytest.mark.xdist_group("cluster")
OPTIONS = {"horizon": 2000, "trials": 40, "seed": 3, "delay": 5, "floors": uc.Floors(each=0.01)}


class Fatal(worlds.World):
    """Kills the process that draws the tenth trial, where it is given a folder to count in."""

    folder: str = ""

    def draw(self, rng):
        if self.folder:
            luck = rng.bit_generator.state["state"]["state"]
            Path(self.folder, f"trial {luck}").touch()
            if len(list(Path(self.folder).iterdir())) >= 10 and first_to(Path(self.folder, "died")):
                os.kill(os.getpid(), signal.SIGKILL)
        return worlds.Bernoulli(rng.random(5))


def first_to(path):
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def assert_as_on_one_thread(result, world):
    alone = uc.simulate(world, [UCB(), Thompson()], workers=1, **OPTIONS)
    for part in ("final_regret", "regret", "shares"):
        pd.testing.assert_frame_equal(getattr(result, part), getattr(alone, part), check_exact=True)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.slow
def test_dask(client):
    result = uc.simulate(Fatal(), [UCB(), Thompson()], executor=client.get_executor(), **OPTIONS)
    assert_as_on_one_thread(result, Fatal())


@pytest.mark.slow
def test_dask_with_a_worker_killed_midway(client, tmp_path):
    result = uc.simulate(Fatal(str(tmp_path)), [UCB(), Thompson()], executor=client, **OPTIONS)
    assert (tmp_path / "died").exists()
    assert_as_on_one_thread(result, Fatal())


@pytest.mark.slow
def test_an_error_on_a_worker_keeps_its_message(client):
    with pytest.raises(uc.InputError, match="LinUCB needs contexts"):
        uc.simulate(worlds.Bernoulli([0.5]), ["LinUCB"], horizon=10, executor=client)


@pytest.mark.slow
def test_a_pool_of_processes():
    world = worlds.Bernoulli([0.4, 0.5])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = uc.simulate(world, [UCB(), Thompson()], executor=pool, **OPTIONS)
    assert_as_on_one_thread(result, world)

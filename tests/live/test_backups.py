"""Backups of a store that is in use."""

import contextlib
import secrets
import subprocess
import threading

import pytest

import upcurve as uc
from tests.live.driving import ARMS, arms_of, play, sql
from upcurve.policies import Thompson


def restores_whole(store, restored, back_up):
    def keep_deciding():
        while not stop.wait(0.002):
            made.extend(play(original, 1))

    stop = threading.Event()
    with uc.Bandit(ARMS, Thompson(), store=store, seed=1) as original:
        made, load = play(original, 300), threading.Thread(target=keep_deciding)
        load.start()
        try:
            acknowledged = len(made)
            back_up()
        finally:
            stop.set()
            load.join()
        made += play(original, 5)
        with uc.Bandit.open(restored) as copy:
            cases = copy.history()
            assert acknowledged <= len(cases) <= len(made) - 5
            assert cases[:-1].equals(original.history()[: len(cases) - 1])
            # The cases that the backup lacks keep their ids to themselves.
            ids = {copy.decide().id for _ in range(20)}
            assert ids.isdisjoint(decision.id for decision in made)
            assert list(cases["arm"]) == arms_of(made[: len(cases)])


def test_a_sqlite_backup(journalled, tmp_path, command):
    def back_up():
        assert command("backup", copy, "--store", journalled)[0] == 0

    restores_whole(journalled, copy := tmp_path / "copy.db", back_up)
    assert sql(str(copy), "PRAGMA integrity_check") == [("ok",)]
    for target, cause in (copy, "there already"), (tmp_path / "no" / "copy.db", "cannot write"):
        code, _, error = command("backup", target, "--store", journalled)
        assert (code, cause in error) == (2, True)


def test_only_a_sqlite_store_is_ours_to_back_up(postgres, tmp_path):
    for place, cause in ({}, "in memory"), ({"store": postgres}, "pg_dump"):
        with (
            uc.Bandit(ARMS, Thompson(), **place) as bandit,
            pytest.raises(uc.InputError, match=cause),
        ):
            bandit.backup(tmp_path / "copy.db")


def test_a_postgres_dump_without_its_snapshots(postgres_server, tmp_path):
    names = [f"test_{secrets.token_hex(8)}" for _ in range(2)]
    store, restored = (f"{postgres_server.rpartition('/')[0]}/{name}" for name in names)

    def back_up():
        chosen = "--format=custom", "--table=upcurve_*", "--exclude-table-data=upcurve_snapshots"
        subprocess.run(["pg_dump", *chosen, "--file", tmp_path / "dump", store], check=True)
        command = ["pg_restore", "--no-owner", "--dbname", restored, tmp_path / "dump"]
        subprocess.run(command, check=True)

    with contextlib.ExitStack() as stack:
        for name in names:
            sql(postgres_server, f"CREATE DATABASE {name}")
            stack.callback(sql, postgres_server, f"DROP DATABASE {name} WITH (FORCE)")
        restores_whole(store, restored, back_up)

"""The manual's ways to back up a store that is in use."""

import contextlib
import secrets
import sqlite3
import subprocess

import upcurve as uc
from tests.live.driving import ARMS, play, sql
from upcurve.policies import Thompson


def goes_on_alike(store, restored, back_up):
    with uc.Bandit(ARMS, Thompson(), store=store, seed=1) as original:
        play(original, 300)
        back_up()
        with uc.Bandit.open(restored) as copy:
            assert copy.history().equals(original.history())
            assert [copy.decide() for _ in range(20)] == [original.decide() for _ in range(20)]


def test_a_sqlite_backup(sqlite, tmp_path):
    def back_up():
        source, target = sqlite3.connect(sqlite), sqlite3.connect(tmp_path / "copy.db")
        with contextlib.closing(source), contextlib.closing(target):
            source.backup(target)

    goes_on_alike(sqlite, tmp_path / "copy.db", back_up)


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
        goes_on_alike(store, restored, back_up)

"""upcurve beside pymab, river, mabwiser and Vowpal Wabbit, on the same work in one run.

    make bench [ARGS="simulation live"]

Times are processor time on one core, the least of three rounds, unless they are called wall time.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time

# Set before NumPy loads, so that no library's matrix work spreads over more cores.
os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.environ["UPCURVE_WAIT_FOR_COMPILER"] = "1"

import customers
import interfaces
import ours
import peers
import programs
import service
from work import HORIZON, ROUNDS, least_times

ARMS = 10, 100, 1000


def table(*headings):
    row(*headings)
    row(*["---"] * len(headings))


def row(*cells):
    texts = [f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell for cell in cells]
    print("| " + " | ".join(map(str, texts)) + " |", flush=True)


def simulation():
    """µs a simulated step"""
    table("Policy", "Arms", "upcurve", "pymab's simulator", "Times faster")
    for arms in ARMS:
        row("Only draw and count", arms, *least_times(ours.limit(arms)), "", "")
        for kind in ("UCB", "KLUCB", "BMLE", "Thompson"):
            rival = peers.pymab_simulated("UCB" if kind == "BMLE" else kind, arms)
            own, theirs = least_times(ours.simulated(kind, arms), rival)
            row(kind, arms, own, theirs, theirs / own)


def lazy():
    """µs a simulated step at 1,000 arms, horizon 1,000,000"""
    table("Policy", "Lazy", "Full scan", "Times faster")
    for kind in ("UCB", "KLUCB", "BMLE"):
        runs = (ours.scanned(kind, 1000, 10**6, lazy) for lazy in (True, False))
        # The other two full scans take minutes.
        own, full = least_times(*runs, rounds=ROUNDS if kind == "UCB" else 1)
        row(kind, own, full, full / own)


def live():
    """µs to decide and observe, in memory"""
    table("Policy", "Arms", "upcurve", "pymab", "river", "mabwiser", "Times faster than pymab")
    for kind in ("UCB", "Thompson"):
        for arms in ARMS:
            makers = ours.live, peers.pymab_live, peers.river_live, peers.mabwiser_live
            times = least_times(*(make(kind, arms) for make in makers))
            row(kind, arms, *times, times[1] / times[0])


def contexts():
    """µs to decide and observe with contexts, in memory"""
    table("Policy", "Arms × features", "upcurve", "pymab's LinUCB", "Times faster")
    for shape in ((20, 4), (50, 32)):
        for kind in ("LinUCB", "HRUCB"):
            own, theirs = least_times(ours.contextual(kind, shape), peers.pymab_contextual(shape))
            row(kind, "{} × {}".format(*shape), own, theirs, theirs / own)


def features():
    """µs to decide and observe with three named features and eight arms, in memory"""
    table("Policy", "upcurve", "Vowpal Wabbit", "Times faster")
    for kind in ("Foresight", "LinUCB"):
        own, theirs = least_times(ours.with_features(kind), peers.vowpal_wabbit_live())
        row(kind, own, theirs, theirs / own)


def mailing():
    """Wall seconds for 200,000 pooled customers, beside a bare insert, `COPY` or read"""
    table("Store", "Call", "Seconds", "The bare call", "Times that")
    rounds = [customers.stored(200_000) for _ in range(2)]
    found = {("SQLite", call): map(min, *(it[call] for it in rounds)) for call in rounds[0]}
    if "UPCURVE_TEST_POSTGRES" in os.environ:
        found |= {("PostgreSQL", call): it for call, it in customers.stored(200_000, True).items()}
    for names, (taken, bare) in found.items():
        row(*names, taken, bare, taken / bare)


def pooled():
    """200,000 pooled customers, each with one case"""
    table("Ledger", "Wall seconds", "Bytes of memory each")
    with tempfile.TemporaryDirectory() as folder:
        for name, store in ("In memory", None), ("SQLite", f"{folder}/mail.db"):
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                taken, size = fresh.apply(customers.footprint, [200_000, store])
            row(name, taken, size / 200_000)


def served():
    """Durable decisions over HTTP, for one bandit on SQLite, under wrk"""
    table("Connections", "A second", "An empty route", "Share of that", "Median ms", "99% ms")
    for connections in (1, 64):
        with tempfile.TemporaryDirectory() as folder:
            (empty, *_), (own, *waits) = service.rates(f"{folder}/cases.db", connections)
        row(connections, own, empty, own / empty, *waits)


def features_by_interface():
    """Wall seconds for one call, on a bandit of 500 cases and of 100,000"""
    table("Feature", *interfaces.INTERFACES)
    small, large = (list(interfaces.seconds(size)) for size in (500, 100_000))
    for (feature, few), (_, many) in zip(small, large, strict=True):
        pairs = (a and f"{a:.2g}, {b:.2g}" for a, b in zip(few, many, strict=True))
        row(f"`{feature}`", *(it or "" for it in pairs))


def threads():
    """Two threads over one, in wall time, simulating 10 arms"""
    table("Policy", "Horizon", "Times faster", "A bare compiled loop", "Share of that")
    work = [(kind, HORIZON, 200) for kind in ("UCB", "Thompson")]
    for kind, horizon, trials in (*work, ("Foresight", 1000, 100), ("Thompson", 1000, 5000)):
        runs = [ours.simulated(kind, 10, trials, workers, horizon) for workers in (1, 2)]
        runs += [ours.bare_threads(workers) for workers in (1, 2)]
        one, two, bare_one, bare_two = least_times(*runs, clock=time.perf_counter, rounds=5)
        row(kind, f"{horizon:,}", one / two, bare_one / bare_two, one / two * bare_two / bare_one)


def first():
    """Wall seconds from starting Python to a first decision"""
    table("Policy", "Bare Numba", "Empty cache", "Times that", "Longest of the next 100", "Full")
    for policy in (None, "Thompson"):
        bare, cold, longest, warm = programs.first_calls(policy)
        row(policy or "Foresight", bare, cold, cold / bare, longest, warm)


def against(source):
    """µs a step beside another checkout's: simulated, or live where there are 0 trials"""
    table("Policy", "Arms", "Horizon", "Trials", "This", "The other", "Ratio")
    work = [("Foresight", 20, 500, 100), ("Foresight", 20, 5000, 40)]
    work += [(kind, 10, HORIZON, 10) for kind in ("UCB", "KLUCB", "BMLE", "Thompson", "MOSS")]
    work += [("LUCB", 10, 2000, 5), *((kind, 10, 20_000, 0) for kind in ("UCB", "BMLE", "LUCB"))]
    with programs.simulator(None) as own, programs.simulator(source) as other:
        for each in work:
            # The first round compiles.
            rounds = [[programs.step_time(it, *each) for it in (own, other)] for _ in range(6)]
            this, theirs = map(min, zip(*rounds, strict=True))
            row(*each, this, theirs, this / theirs)


def start():
    """Seconds for a whole command, with a warm cache"""
    table("Command", "Seconds")
    for arguments in ("--help", f"simulate quickstart --report {os.devnull}"):

        def run(arguments=arguments):
            command = [sys.executable, "-m", "upcurve", *arguments.split()]
            subprocess.run(command, check=True, capture_output=True)
            return 1

        run()
        name = arguments.partition(" --report")[0]
        row(f"`upcurve {name}`", least_times(run, clock=time.perf_counter)[0] / 1e6)


def main():
    parts = simulation, lazy, live, contexts, features, mailing, pooled, served
    parts += features_by_interface, threads, first, start
    parts = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--against", metavar="SRC", help="compare with this `src` folder instead")
    options = parser.parse_args()
    if set(options.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    print(f"Horizon {HORIZON:,} unless stated")
    for name in options.parts or (() if options.against else parts):
        print(f"\n{parts[name].__doc__}\n")
        parts[name]()
    if options.against:
        print(f"\n{against.__doc__}\n")
        against(options.against)


if __name__ == "__main__":
    main()

"""Our mean regret beside each mean of Liu's Tables 2.2 to 2.10, at the published size.

Every cell runs the bundled study of its instance, with that study's seed, on one core. Each trial
is saved as it ends, so a run that is stopped goes on where it was. After a change to a policy,
delete the progress file.
"""

import argparse
import csv
import functools
import json
import math
import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

import upcurve as uc
from upcurve._simulation.experiment import Experiment
from upcurve._simulation.trial import Trials

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/papers/liu-tables.md"
STUDIES = {
    f"2.{2 + 3 * place + number}": f"bmle-{family}-{number + 1}"
    for place, family in enumerate(("bernoulli", "gaussian", "exponential"))
    for number in range(3)
}
LABELS = {
    "KLUCB": "KL-UCB",
    "UCBT": "UCB-Tuned",
    "TS": "Thompson",
    "BUCB": "Bayes-UCB",
    "GPUCB": "GP-UCB",
    "GPUCBT": "GP-UCB-Tuned",
}
BUDGETED = {"IDS", "VIDS", "KG*", "KGMin", "KGMN"}
PUBLISHED_TRIALS = 100
ALLOWED_ERRORS = 4
HEADER = (
    "| Policy | Trials | Ours | Published | Gap | Median, ours / published | µs a decision |\n"
    "|---|--:|--:|--:|--:|--:|--:|"
)

bundled = functools.cache(uc.study)


@dataclass
class Cell:
    table: str
    label: str
    published: dict[str, float]
    regrets: list[float] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def study(self):
        return bundled(STUDIES[self.table])

    def wants_more(self, minutes):
        spent = self.label in BUDGETED and self.seconds >= 60 * minutes
        return len(self.regrets) < PUBLISHED_TRIALS and not spent

    def next_trial(self):
        """The trial that `study.run` gives this number; `simulate` cannot start part of the way."""
        study, number = self.study, len(self.regrets)
        policies = {self.label: study.policies[self.label]}
        experiment = Experiment(
            study.world, policies, study.horizon, number + 1, study.seed, uc.Floors(), None, False
        )
        run = Trials(experiment).run(number).runs[0]
        return {"trial": number, "regret": float(run.regret[-1]), "seconds": run.seconds}

    def add(self, record):
        if record["trial"] == len(self.regrets):
            self.regrets.append(record["regret"])
            self.seconds += record["seconds"]

    @property
    def errors(self):
        """The standard errors of our mean and of the published one."""
        ours = statistics.stdev(self.regrets) / math.sqrt(len(self.regrets))
        return ours, self.published["sd"] / math.sqrt(PUBLISHED_TRIALS)

    @property
    def gap(self):
        return (statistics.mean(self.regrets) - self.published["mean"]) / math.hypot(*self.errors)

    def row(self):
        trials, published = len(self.regrets), self.published
        label = self.label.replace("*", r"\*")
        if trials < 2:
            return f"| {label} | {trials} | not yet run | {published['mean']:,.0f} | | | |"
        columns = (
            label,
            str(trials),
            f"{statistics.mean(self.regrets):,.0f} ± {self.errors[0]:,.0f}",
            f"{published['mean']:,.0f} ± {self.errors[1]:,.0f}",
            f"{self.gap:+.1f}" if abs(self.gap) <= ALLOWED_ERRORS else f"**{self.gap:+.1f}**",
            f"{statistics.median(self.regrets):,.0f} / {published['median']:,.0f}",
            f"{self.seconds / trials / self.study.horizon * 1e6:.2g}",
        )
        return f"| {' | '.join(columns)} |"


def read_cells(reference, progress):
    cells = {}
    with reference.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            figures = {name: float(row[name]) for name in ("mean", "sd", "median")}
            cell = Cell(row["table"], LABELS.get(row["policy"], row["policy"]), figures)
            if cell.study.world.means != tuple(map(float, row["means"].split())):
                raise SystemExit(
                    f"the study of Table {cell.table} has other means than {reference}"
                )
            cells[cell.table, cell.label] = cell
    saved = progress.read_text(encoding="utf-8") if progress.exists() else ""
    # A line that an interruption cut short has no closing brace.
    for record in map(json.loads, re.findall(r"\{[^{}]*\}", saved)):
        if cell := cells.get((record["table"], record["policy"])):
            cell.add(record)
    return list(cells.values())


def measure(cells, progress, minutes):
    """The quick cells first, and all of them evenly, so that a short run gives a whole table."""
    progress.parent.mkdir(parents=True, exist_ok=True)
    with progress.open("a", encoding="utf-8") as file:
        while waiting := [cell for cell in cells if cell.wants_more(minutes)]:
            cell = min(waiting, key=lambda cell: cell.seconds)
            record = {"table": cell.table, "policy": cell.label, **cell.next_trial()}
            cell.add(record)
            print(json.dumps(record), file=file, flush=True)


def tables(cells):
    measured = [cell for cell in cells if len(cell.regrets) > 1]
    misses = [cell for cell in measured if abs(cell.gap) > ALLOWED_ERRORS]
    complete = sum(len(cell.regrets) == PUBLISHED_TRIALS for cell in cells)
    lines = [
        f"{len(measured) - len(misses)} of {len(cells)} cells are within {ALLOWED_ERRORS} combined "
        f"standard errors, and {complete} have all {PUBLISHED_TRIALS} trials."
    ]
    if misses:
        lines.append(f"Outside: {', '.join(f'{cell.label} ({cell.table})' for cell in misses)}.")
    for table, name in STUDIES.items():
        rows = [cell.row() for cell in cells if cell.table == table]
        lines += ["", f"### Table {table}: `{name}`", "", HEADER, *rows]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--reference", type=Path, default=ROOT.parent / "shared/reference/published_regret.csv"
    )
    parser.add_argument("--progress", type=Path, default=ROOT / "build/liu-tables.jsonl")
    parser.add_argument(
        "--minutes", type=float, default=10, help="processor time for a cell of IDS or a KG variant"
    )
    parser.add_argument("--saved-only", action="store_true", help="run no more trials")
    parser.add_argument("--write", action="store_true", help=f"put the tables in {PAGE.name}")
    options = parser.parse_args()
    if not options.reference.is_file():
        parser.error(f"{options.reference} is missing; give the published figures with --reference")

    cells = read_cells(options.reference, options.progress)
    if not options.saved_only:
        measure(cells, options.progress, options.minutes)
    text = tables(cells)
    print(text)
    if options.write:
        marked = f"<!-- tables -->\n{text}\n<!-- /tables -->"
        page = PAGE.read_text(encoding="utf-8")
        page = re.sub(r"(?s)<!-- tables -->.*<!-- /tables -->", lambda _: marked, page)
        PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()

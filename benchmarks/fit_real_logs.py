"""`fit` on three public logs: is learning found where it is, and does the fit predict?

    python benchmarks/fit_real_logs.py [--data ../shared/data] [--permutations 100]

The logs are not part of this repository. Dogs: BUGS examples, volume 1. Typing: MEU-Mobile KSD,
Middle East University, 2016. Cardiac surgery: Steiner, Cook, Farewell and Treasure, 2000.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.formula.api import logit

import upcurve as uc

LOGS = {
    "avoidance_learning": {"arm": "dog", "outcome": "avoided"},
    "typing": {"arm": "subject", "outcome": "time_ms", "lower_is_better": True},
    "cardiac_surgery": {
        "arm": "surgeon",
        "outcome": "survived_30d",
        "order": "date",
        "adjust_for": ["Parsonnet"],
    },
}
WITH_LEARNING = ("avoidance_learning", "typing")


def permuted_probabilities(log, columns, count):
    """Learning probabilities with each arm's outcomes shuffled, which leaves no learning."""
    random = np.random.default_rng(1)
    outcomes = log.groupby(columns["arm"])[columns["outcome"]]
    shuffled = (log.assign(y=outcomes.transform(random.permutation)) for _ in range(count))
    return np.array(
        [uc.fit(each, **columns | {"outcome": "y"}).learning_probability for each in shuffled]
    )


def squared_errors(log, columns):
    """On each arm's last 30%, from its first 70%: the fit's errors, and the arm's mean's.

    The mean to date is the harder rival: it has seen every held-out outcome before the case.
    """
    arm, outcome = log[columns["arm"]], log[columns["outcome"]]
    experience = log.groupby(arm).cumcount()
    early = experience < 0.7 * outcome.groupby(arm).transform("size")
    fit = uc.fit(log[early], **columns)
    predicted, average_case = pd.Series(np.nan, log.index), pd.Series(np.nan, log.index)
    for name in fit.arms.index:
        later = (arm == name) & ~early
        context = {column: log.loc[later, column] for column in columns.get("adjust_for", ())}
        predicted[later] = fit.predict(name, experience[later], context)["mean"].to_numpy()
        average_case[later] = fit.predict(name, experience[later])["mean"].to_numpy()
    fixed = outcome[early].groupby(arm).mean()[arm].to_numpy()
    updated = (outcome.groupby(arm).cumsum() - outcome) / experience
    guesses = {
        "fit": predicted,
        "fit, risk not given": average_case,
        "mean at 70%": fixed,
        "mean to date": updated,
    }
    return pd.DataFrame({name: (outcome - guess) ** 2 for name, guess in guesses.items()})[~early]


def effects_beside_statsmodels(log):
    """Odds ratios of survival with 90% intervals: for the score's quartiles, and for its bands."""
    columns = LOGS["cardiac_surgery"]
    log = log.assign(band=np.array([*"ABCD"])[np.digitize(log["Parsonnet"], [5, 10, 20])])
    knots = log["Parsonnet"].quantile([0.25, 0.5, 0.75]).tolist()
    line = f"bs(Parsonnet, degree=1, knots={knots})"
    rows = {}
    for column, term in (("Parsonnet", line), ("band", "band")):
        plain = logit(f"survived_30d ~ C(surgeon) + {term}", log).fit(disp=False)
        for row in uc.fit(log, **columns | {"adjust_for": column}).effects.itertuples():
            design, own = plain.model.exog, log["surgeon"] == log["surgeon"].mode()[0]
            first, second = (design[own & (log[column] == v)][0] for v in (row.value, row.against))
            test = plain.t_test(first - second)
            theirs = np.exp([*test.effect, *test.conf_int(0.1)[0]])
            ours = row.effect, row.effect_low, row.effect_high
            rows[f"{column}: {row.value} against {row.against}"] = {
                name: "{:.3f} ({:.3f} to {:.3f})".format(*ends)
                for name, ends in (("fit", ours), ("statsmodels", theirs))
            }
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    parser.add_argument("--permutations", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table = {}
    for name, columns in LOGS.items():
        log = pd.read_csv(options.data / f"{name}.csv")
        fit = uc.fit(log, **columns)
        row = {"learning probability": f"{fit.learning_probability:.3f}"}
        row["R-hat, effective size"] = "{:.2f}, {:.0f}".format(*fit.diagnostics)
        if name in WITH_LEARNING and options.permutations:
            found = permuted_probabilities(log, columns, options.permutations)
            row["permuted: above 0.9"] = f"{(found > 0.9).sum()} of {len(found)}"
            row["permuted: median"] = f"{np.median(found):.3f}"
        errors = squared_errors(log, columns)
        for guess in errors:
            row[f"squared error: {guess}"] = f"{errors[guess].mean():.4g}"
        for guess in errors.columns[2:]:
            saved = errors[guess] - errors["fit"]
            row[f"fit's lead over {guess}, paired SEs"] = f"{saved.mean() / saved.sem():+.1f}"
        table[name] = row
    print(pd.DataFrame(table).fillna("").to_string(), end="\n\n")
    print(effects_beside_statsmodels(pd.read_csv(options.data / "cardiac_surgery.csv")).to_string())


if __name__ == "__main__":
    main()

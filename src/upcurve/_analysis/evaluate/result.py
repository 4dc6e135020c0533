"""What `evaluate` returns."""

from dataclasses import dataclass

import pandas as pd

LEARNING_NOTE = (
    "These estimates do not hold for arms that learn: an arm given more or fewer cases would "
    "have had other outcomes. For such arms, use fit (upcurve plan) and simulate."
)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """The mean outcome a case that the target would have earned. Made by `upcurve.evaluate`.

    Attributes
    ----------
    target : str
        What was evaluated, in words.
    estimates : DataFrame
        The columns `estimate`, `low` and `high` (a 90% interval), for the rows `replay`, `ips`,
        `snips` and `doubly_robust`. The row `logged` is what the log's own policy earned.
    effective_sample_size : float
        How many unweighted cases the weighted ones are worth.
    cases : int
        The rows that could be used.
    replayed_cases : int
        Those that the `replay` estimate kept.
    warnings : tuple of str
        Reasons to doubt these figures.
    notes : tuple of str
        That they do not hold for arms that learn, then how the log was read.
    """

    target: str
    estimates: pd.DataFrame
    effective_sample_size: float
    cases: int
    replayed_cases: int
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        table = self.estimates.rename_axis(None).to_string(float_format="{:.5g}".format)
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self._heading(), table, *warnings, LEARNING_NOTE])

    def _heading(self) -> str:
        return (
            f"Target: {self.target}\nCases: {self.cases:,}; effective sample size: "
            f"{self.effective_sample_size:,.1f}; replayed: {self.replayed_cases:,}"
        )

"""What the forms call the library's arguments, in its errors and warnings."""

LABELS = {
    "arm": "Who had the case",
    "outcome": "How it went",
    "lower_is_better": "Better outcomes are",
    "success": "Good outcomes",
    "order": "When it was",
    "then_by": "Ties are settled by",
    "adjust_for": "What makes a case easy or hard",
    "category": "Numbers that are codes",
    "case_type": "The kind of case",
    "segment": "The customer",
    "experience": "Earlier cases, at each case",
    "prior_experience": "Cases before the log began",
    "matures": "Days until an outcome is complete",
    "follow_up": "How long each case was followed",
    "outcome_at": "When a yes came",
    "out_of": "Each row is a total out of",
    "exposure": "Each row counts events in",
    "group": "A second learner",
    "pending": "Not yet known",
    "family": "The kind of outcome",
    "where": "Keep only the rows where",
    "reference": "Each case's own reference",
    "grades": "Grades, worst first",
    "guardrail": "A second outcome, and its limit",
    "skip_undated": "Leave out the rows with no date",
    "header_row": "The row of the column names",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "decimal": "Decimal mark",
    "day_first": "Dates are written",
}
_PLAN_LABELS = {"next_cases": "Next cases", "target": "Target"}


def as_label(field: str, value: object) -> str:
    if field in ("eligible", "exclude"):
        return "the plan's roster"
    if field not in LABELS | _PLAN_LABELS:
        return f"the option --{field.replace('_', '-')} of the command `upcurve plan`"
    # A list for `order` is advice to add a second column.
    label = (LABELS | _PLAN_LABELS).get("then_by" if isinstance(value, list) else field, field)
    return f"the field ‘{label}’"


def field_asked(message: str) -> str | None:
    """The field of the columns' form that would settle what this message is about."""
    found = [(message.find(as_label(field, None)), field) for field in LABELS]
    return min((it for it in found if it[0] >= 0), default=(0, None))[1]

"""A plan as the terminal shows it."""

import textwrap

from upcurve._analysis.plan import sections
from upcurve._analysis.plan.phrases import chance
from upcurve._analysis.plan.plan import Plan
from upcurve._analysis.plan.wording import Wording
from upcurve._cli.output import print_table, say


def print_plan(plan: Plan) -> None:
    words = Wording(plan._proposal)
    _paragraph(words.headline())
    for sentence in words.summary():
        _paragraph(sentence)
    # The others were printed as they arose.
    for warning in words.warnings()[len(words.cautions) :]:
        _paragraph(f"Take care. {warning}")
    _table(_arms(words))
    _table(sections.guardrail(words), "The guardrail:")
    _table(sections.groups(words), "An average arm in each group:")
    _table(sections.survival(words), f"Time to ‘{words.log.roles.outcome}’:")
    if (by_type := sections.case_types(words)) is not None:
        for part in by_type.in_parts(8):
            _table(part, "The next cases by type:")
    _table(sections.competence(words), "Cases to competence:")
    _table(sections.change(words), "The average arm, from its first case to its latest:")
    _table(
        sections.effects(words),
        f"What goes with ‘{words.outcome}’:"
        if words.log.follow_up
        else f"What the case mix does to ‘{words.outcome}’:",
    )
    say()
    for paragraph in words.details():
        _paragraph(paragraph)
    _paragraph(*sections.checks(words))
    terms = [] if words.alone else [*words.terms(), words.price()]
    _paragraph(*terms, words.experience(), "Ranges are 90% intervals.")


def _arms(words: Wording) -> sections.Listing:
    headers = [words.who, "cases", "observed", "now", "plateau", "trend", "best", "next"]
    rows: list[list[sections.Cell]] = [
        [
            str(row.name),
            f"{row['cases']:,}",
            words.level(row["observed"]),
            words.level_range(arm, "current"),
            words.level_range(arm, "plateau"),
            words.trend(arm),
            chance(row["p_best_eligible"]) if row["eligible"] else "",
            f"{row['next_cases']:,}" if row["eligible"] else row["status"],
        ]
        for arm in words.ranking
        for row in [words.arms.iloc[arm]]
    ]
    kept = slice(-2 if words.alone else None)
    return sections.Listing(headers[kept], [row[kept] for row in rows])


def _paragraph(*sentences: str) -> None:
    say(textwrap.fill(" ".join(sentences), 100, break_on_hyphens=False))


def _table(listing: sections.Listing | None, title: str = "") -> None:
    if listing is not None:
        say(f"\n{title}" if title else "")
        print_table(listing.headers, ([_text(cell) for cell in row] for row in listing.rows))


def _text(cell: sections.Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell[0]} ({cell[1]})" if cell[1] else cell[0]

"""A comparison as Markdown: what `compare --markdown` prints, and the body of a pull request's comment."""

from collections.abc import Sequence
from urllib.parse import quote

from tracker.comparison import Comparison, Difference, Gap, Verdict
from tracker.errors import ExitCode
from tracker.findings import Failure
from tracker.report import comparison_words as words
from tracker.report.markdown import COMMENT_LIMIT, Section, code, code_block, escape, fit
from tracker.units import format_change

_MARKS = {ExitCode.CLEAN: "✅", ExitCode.BLOCKED: "❌", ExitCode.NO_VERDICT: "⚠️"}
_TABLE = (
    "| Case | Target | Metric | Base | Head | Change | Interval | Why |\n|---|---|---|--:|--:|--:|---|---|"
)
_MOST_REMARKS, _MOST_NAMES = 6, 50
_LOG_LINES, _LOG_WIDTH = 12, 200
_LONGEST_COMMAND, _LONGEST_URL = 2000, 400


def comparison_markdown(
    comparison: Comparison,
    *,
    headline: str = "",
    extra: Sequence[Section] = (),
    footer: str = "",
    limit: int = COMMENT_LIMIT,
) -> str:
    """At most `limit` bytes. A clean comparison has three lines of text.

    `headline` replaces the mark and the outcome, `extra` sections join ours (expanded ones before all
    that are folded), and `footer` ends the last line. All three are Markdown, and are not escaped.
    """
    headline = headline or f"{_MARKS[comparison.exit_code]} {words.outcome_sentence(comparison)}"
    head, base = (code(words.side_name(side), 80) for side in (comparison.head, comparison.base))
    summary = f"{words.coverage_sentence(comparison)} {escape(words.means_sentence(comparison))}".rstrip()
    opening = f"### {headline} · {head} against {base}\n\n{summary}"
    command = comparison.reproduce if len(comparison.reproduce) <= _LONGEST_COMMAND else ""
    closing = " · ".join(filter(None, [command and f"Reproduce: {code(command, _LONGEST_COMMAND)}", footer]))
    sections = sorted([*_sections(comparison), *extra], key=lambda section: section.folded)
    return fit(opening, sections, closing, limit)


def _sections(comparison: Comparison) -> list[Section]:
    regressions = words.listed(comparison, Verdict.REGRESSED)
    failures = [
        failure_section(group.title, group.failures, folded=not group.urgent)
        for group in words.failure_groups(comparison)
    ]
    missing, passed_over = (words.other_gaps(comparison, missing=kind) for kind in (True, False))
    return [
        difference_table("Regressions", [d for d in regressions if d.gates]),
        *(section for section in failures if not section.folded),
        Section("Missing coverage", [_gap_item(gap) for gap in missing]),
        Section("Notes", [f"- {escape(note)}" for note in comparison.notes]),
        difference_table("Worse, but not blocking", [d for d in regressions if not d.gates], folded=True),
        difference_table("Improvements", words.listed(comparison, Verdict.IMPROVED), folded=True),
        difference_table("Inconclusive", comparison.having(Verdict.INCONCLUSIVE, gates=True), folded=True),
        *(section for section in failures if section.folded),
        Section("Not compared", [_gap_item(gap) for gap in passed_over], folded=True),
        _names("Added", words.one_sided(comparison, Verdict.ADDED)),
        _names("Removed", words.one_sided(comparison, Verdict.REMOVED)),
    ]


def difference_table(title: str, differences: Sequence[Difference], *, folded: bool = False) -> Section:
    return Section(title, [_row(difference) for difference in differences], folded, _TABLE)


def _row(found: Difference) -> str:
    cells = [
        code(found.case, in_table=True),
        escape(found.target, 60),
        escape(found.metric, 60),
        escape(words.value_text(found.base, found.unit), 40),
        escape(words.value_text(found.head, found.unit), 40),
        f"**{format_change(found.change)}**",
        words.interval_text(found),
        "<br>".join(escape(remark, 300) for remark in words.remarks(found)[:_MOST_REMARKS]),
    ]
    return f"| {' | '.join(cells)} |"


def failure_section(title: str, failures: Sequence[Failure], *, folded: bool) -> Section:
    """A log that several entries share is shown once."""
    entries = words.alike(failures)
    first = {entry[0].log: entry for entry in reversed(entries)}
    items = [_failure_item(entry, with_log=first[entry[0].log] is entry) for entry in entries]
    return Section(title, items, folded, counts=[len(entry) for entry in entries])


def _failure_item(entry: Sequence[Failure], *, with_log: bool) -> str:
    failure, others = entry[0], entry[1:]
    lines = [f"- {_named(failure.case, failure.target)}: **{failure.outcome}**"]
    if said := failure.message or failure.signature:
        lines[0] += f" {code(said)}"
    if failure.url.startswith(("https://", "http://")) and len(failure.url) <= _LONGEST_URL:
        lines[0] += f" ([job]({quote(failure.url, safe=':/?=&#%', errors='replace')}))"
    if failure.evidence:
        lines.append(f"  <br>{escape(failure.evidence)}")
    if others:
        names = ", ".join(code(other.case, 120) for other in others[:_MOST_NAMES])
        lines.append(f"  <br>Likewise {len(others):,} more: {names}{', …' * (len(others) > _MOST_NAMES)}")
    if with_log and failure.blocks and failure.log.strip():
        tail = (line[:_LOG_WIDTH] for line in failure.log.strip().splitlines()[-_LOG_LINES:])
        lines.append(code_block("\n".join(tail), indent="  "))
    return "\n".join(lines)


def _named(case: str, target: str) -> str:
    return f"{code(case)} on {escape(target, 60)}" if target else code(case)


def _gap_item(gap: Gap) -> str:
    return f"- {_named(gap.case, gap.target)}: {escape(gap.reason)}"


def _names(title: str, cases: Sequence[tuple[str, str]]) -> Section:
    return Section(title, [f"- {_named(case, target)}" for case, target in cases], folded=True)

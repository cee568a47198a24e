"""A comparison as Markdown: what `compare --markdown` prints, and the body of a pull request's comment."""

from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import quote

from tracker.compare.report import phrases
from tracker.compare.report.benchmarks import BenchmarkSummary, folds, summaries
from tracker.errors import ExitCode
from tracker.model.comparison import ChangedResult, Comparison, Difference, Failure, Gap, Verdict
from tracker.model.source_lines import SourceLine
from tracker.names.short_names import ShortNames
from tracker.output.markdown import COMMENT_LIMIT, Section, code, code_block, escape, fit
from tracker.output.source_lines import line_item, line_place, line_sentence
from tracker.units import format_change

_MARKS = {ExitCode.CLEAN: "✅", ExitCode.BLOCKED: "❌", ExitCode.NO_VERDICT: "⚠️"}
_TABLE = (
    "| Case | Target | Metric | Base | Head | Change | Interval | Why |\n|---|---|---|--:|--:|--:|---|---|"
)
_BENCHMARKS = "| Benchmark | Target | Cases | Largest change | Speed-up |\n|---|---|---|--:|--:|"
_MOST_REMARKS, _MOST_NAMES, _WORST = 6, 50, 5
_MOST_SOURCE_LINES = 10  # hunks must not crowd out the findings
_LOG_LINES, _LOG_WIDTH = 12, 200
_LONGEST_COMMAND, _LONGEST_URL = 2000, 400


def comparison_markdown(
    comparison: Comparison,
    *,
    headline: str = "",
    extra: Sequence[Section] = (),
    waived: Sequence[Failure] = (),
    footer: str = "",
    lead: str = "",
    limit: int = COMMENT_LIMIT,
) -> str:
    """At most `limit` bytes. A clean comparison has three lines of text.

    `headline` replaces the mark and the outcome, `extra` sections join ours (expanded ones before all
    that are folded), `footer` ends the last line, and `lead` follows the summary, in place of the advice on
    flags. All are Markdown, and are not escaped. `waived` are failures that the comparison no longer holds.
    """
    headline = headline or f"{_MARKS[comparison.exit_code]} {phrases.outcome_sentence(comparison)}"
    head, base = (code(phrases.side_name(side), 80) for side in (comparison.head, comparison.base))
    reach, means = escape(comparison.reach), escape(phrases.means_sentence(comparison))
    summary = " ".join(filter(None, [reach, phrases.opening_sentences(comparison), means]))
    opening = f"### {headline} · {head} against {base}\n\n{summary}\n\n{lead}".rstrip()
    command = comparison.reproduce if len(comparison.reproduce) <= _LONGEST_COMMAND else ""
    closing = " · ".join(filter(None, [command and f"Reproduce: {code(command, _LONGEST_COMMAND)}", footer]))
    names = phrases.short_names(comparison, waived)
    sections = [*_sections(comparison, names, advise=not lead), *extra]
    sections.append(_failure_section(names, "Waived failures", waived, folded=True))
    sections.append(legend_section(names))
    sections.sort(key=lambda section: section.folded)
    return fit(opening, sections, closing, limit)


def left_out(
    comparison: Comparison, waived: Sequence[Failure], text: str
) -> list[Difference | ChangedResult | Gap]:
    """The slowdowns, changed results and lost coverage that a report of this comparison had no room for."""
    names = phrases.short_names(comparison, waived)
    absent: list[Difference | ChangedResult | Gap] = []
    rows = comparison.listed(Verdict.REGRESSED) + comparison.probable
    listed = set(map(id, rows))
    for found in comparison.differences:
        if found.blocks or found.withholds_pass:
            # A `wall_time` that rose with the `time` has no row of its own.
            row = found if id(found) in listed else replace(found, metric="time")
            if _row_start(names, row) not in text:
                absent.append(found)
    for result in comparison.changed_results:
        if _changed_result_start(names, result) not in text:
            absent.append(result)
    for item, gaps in _gap_items(names, comparison.lost, folds(summaries(comparison))):
        if item not in text:
            absent += gaps
    return absent


def _sections(comparison: Comparison, names: ShortNames, *, advise: bool) -> list[Section]:
    how_to_allow_changed = f"{phrases.ALLOW_CHANGED}\n" if advise else ""
    how_to_allow_lost = f"{phrases.ALLOW_LOST}\n" if advise else ""
    regressions = comparison.listed(Verdict.REGRESSED)
    waived_doubts = [d for d in comparison.differences if d.probable and not d.gates]
    failures = [
        _failure_section(names, group.title, group.failures, folded=not group.urgent)
        for group in phrases.failure_groups(comparison)
    ]
    missing, passed_over = phrases.missing_results(comparison), phrases.other_gaps(comparison, missing=False)
    blocking, lines = [d for d in regressions if d.gates], summaries(comparison)
    folded = folds(lines)
    leading = blocking[: _WORST if folded else None]
    notable = [line for line in lines if not line.is_quiet] if folded else []
    is_urgent = any(line.is_urgent for line in notable)
    return [
        _changed_results(names, comparison.changed_results, how_to_allow_changed),
        Section("Benchmarks", list(map(_benchmark_row, notable)), not is_urgent, _BENCHMARKS),
        _table(names, "Regressions" if leading == blocking else "Worst regressions", leading),
        _table(names, "Probable regressions", comparison.probable),
        _source_lines(names, blocking + comparison.probable),
        *(section for section in failures if not section.folded),
        _gap_section(names, "Lost coverage", comparison.lost, folded, how_to_allow_lost),
        _gap_section(names, "Missing coverage", missing, folded),
        Section("Notes", [f"- {escape(note)}" for note in comparison.notes]),
        _table(names, "Other regressions", blocking[len(leading) :], folded=True),
        _table(
            names,
            "Worse, but not blocking",
            [d for d in regressions if not d.gates] + waived_doubts,
            folded=True,
        ),
        _table(names, "Improvements", comparison.listed(Verdict.IMPROVED), folded=True),
        _table(names, "Sure, but under the threshold", comparison.sure_but_small, folded=True),
        _table(names, "Inconclusive", comparison.small_doubts, folded=True),
        _table(names, "Baselines that moved", comparison.moved_baselines, folded=True),
        _speedups(names, comparison, lines),
        *(section for section in failures if section.folded),
        Section("Not compared", [gap_item(names, gap) for gap in passed_over], folded=True),
        _case_list(names, "Added", phrases.one_sided(comparison, Verdict.ADDED)),
        _case_list(names, "Removed", phrases.one_sided(comparison, Verdict.REMOVED)),
    ]


def _changed_results(names: ShortNames, results: Sequence[ChangedResult], how_to_allow: str) -> Section:
    items = []
    for result in sorted(results, key=lambda result: not result.blocks):
        item = _changed_result_start(names, result)
        if not result.blocks:
            item += f" {escape(result.note or 'It does not block.')}"
        elif result.replay and len(result.replay) <= _LONGEST_COMMAND:
            item += f" Replay: {code(result.replay, _LONGEST_COMMAND)}"
        items.append(item)
    blocks = any(result.blocks for result in results)
    return Section("Changed results", items, folded=not blocks, preface=how_to_allow if blocks else "")


def _changed_result_start(names: ShortNames, result: ChangedResult) -> str:
    return f"- {_named(names.show(result.case), result.target)}: {escape(result.how)}."


def _benchmark_row(line: BenchmarkSummary) -> str:
    names = code(line.name, in_table=True), escape(line.target, 60)
    return f"| {' | '.join([*names, line.tally_text, escape(line.worst_text, 80), line.speedup_text])} |"


def _speedups(names: ShortNames, comparison: Comparison, lines: Sequence[BenchmarkSummary]) -> Section:
    rows = [
        f"| {code(name, in_table=True)} | {escape(target, 60)} | {text} |"
        for name, target, text in phrases.speedup_rows(comparison, lines, names)
    ]
    return Section("Speed-ups over the baselines", rows, True, "| Case | Target | Speed-up |\n|---|---|--:|")


def _gap_section(
    names: ShortNames, title: str, gaps: Sequence[Gap], folded: bool, preface: str = ""
) -> Section:
    entries = _gap_items(names, gaps, folded)
    items = [item for item, _ in entries]
    return Section(title, items, preface=preface, counts=[len(group) for _, group in entries])


def _gap_items(names: ShortNames, gaps: Sequence[Gap], folded: bool) -> list[tuple[str, list[Gap]]]:
    """Each line, with the gaps that it stands for."""
    if not folded:
        return [(gap_item(names, gap), [gap]) for gap in gaps]
    entries = []
    for group in phrases.by_reason(gaps):
        entries.append((f"- {code(phrases.gaps_text(group, names))}: {escape(group[0].reason)}", group))
    return entries


def _table(
    names: ShortNames, title: str, differences: Sequence[Difference], *, folded: bool = False
) -> Section:
    rows = []
    for found, remarks in zip(differences, phrases.new_remarks(differences), strict=True):
        rows.append(_row(names, found, remarks))
    return Section(title, rows, folded, _TABLE)


def _row_start(names: ShortNames, found: Difference) -> str:
    case = code(names.show(found.case), in_table=True)
    return f"| {case} | {escape(found.target, 60)} | {escape(found.metric, 60)} |"


def _row(names: ShortNames, found: Difference, remarks: Sequence[str]) -> str:
    why = [line_sentence(line, in_table=True) for line in found.lines[:1]]
    why += [escape(remark, 300) for remark in remarks[:_MOST_REMARKS]]
    cells = [
        escape(phrases.value_text(found.base, found.unit), 40),
        escape(phrases.value_text(found.head, found.unit), 40),
        f"**{format_change(found.change)}**",
        phrases.interval_text(found),
        "<br>".join(why),
    ]
    return f"{_row_start(names, found)} {' | '.join(cells)} |"


def _source_lines(names: ShortNames, differences: Sequence[Difference]) -> Section:
    """Each stands once, with the figures of its worst case. A table's cell cannot hold a hunk."""
    named: dict[str, list[tuple[SourceLine, Difference]]] = {}
    for found, lines in zip(differences, phrases.new_lines(differences), strict=True):
        for line in lines:
            named.setdefault(line_place(line), []).append((line, found))
    items = []
    for (line, found), *others in list(named.values())[:_MOST_SOURCE_LINES]:
        cases = f"In {_named(names.show(found.case), found.target)}"
        if others:
            cases += f", and {len(others):,} more"
        items.append(line_item(line, cases))
    return Section("Source lines", items)


def _failure_section(names: ShortNames, title: str, failures: Sequence[Failure], *, folded: bool) -> Section:
    """A log that several entries share is shown once."""
    entries = phrases.alike(failures)
    first = {entry[0].log: entry for entry in reversed(entries)}
    items = [_failure_item(names, entry, with_log=first[entry[0].log] is entry) for entry in entries]
    return Section(title, items, folded, counts=[len(entry) for entry in entries])


def _failure_item(names: ShortNames, entry: Sequence[Failure], *, with_log: bool) -> str:
    failure, others = entry[0], entry[1:]
    lines = [f"- {_named(names.show(failure.case), failure.target)}: **{failure.outcome}**"]
    if said := failure.message or failure.signature:
        lines[0] += f" {code(said)}"
    if failure.url.startswith(("https://", "http://")) and len(failure.url) <= _LONGEST_URL:
        lines[0] += f" ([job]({quote(failure.url, safe=':/?=&#%', errors='replace')}))"
    if failure.evidence:
        lines.append(f"  <br>{escape(failure.evidence)}")
    if 0 < len(failure.debug) <= _LONGEST_COMMAND:
        lines.append(f"  <br>{code(failure.debug, _LONGEST_COMMAND)}")
    if others:
        cases = ", ".join(code(names.show(other.case), 120) for other in others[:_MOST_NAMES])
        lines.append(f"  <br>Likewise {len(others):,} more: {cases}{', …' * (len(others) > _MOST_NAMES)}")
    if with_log and failure.blocks and failure.log.strip():
        tail = (line[:_LOG_WIDTH] for line in failure.log.strip().splitlines()[-_LOG_LINES:])
        lines.append(code_block("\n".join(tail), indent="  "))
    return "\n".join(lines)


def _named(case: str, target: str) -> str:
    return f"{code(case)} on {escape(target, 60)}" if target else code(case)


def gap_item(names: ShortNames, gap: Gap) -> str:
    return f"- {_named(names.show(gap.case), gap.target)}: {escape(gap.reason)}"


def _case_list(names: ShortNames, title: str, cases: Sequence[tuple[str, str]]) -> Section:
    return Section(title, [f"- {_named(names.show(case), target)}" for case, target in cases], folded=True)


def legend_section(names: ShortNames) -> Section:
    items = []
    for benchmark, shared in names.legend().items():
        items.append(f"- {code(benchmark)}: {code(shared, _LONGEST_COMMAND)}")
    return Section("What … stands for in a name", items, folded=True)

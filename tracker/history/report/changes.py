"""Changes along the trunk, for terminals and JSON."""

from collections.abc import Sequence
from typing import Any

from tracker.model.changes import Change, Shift
from tracker.names.commit_ids import short_commit
from tracker.output.console import cell, plain_table, print_table, results_console
from tracker.project.trunk import Trunk
from tracker.units import counted, format_change, format_value

_STYLES = {"regressed": "red", "improved": "green"}
_SHIFT_NAMES = {"gpu_id": "GPU", "triton": "Triton", "python": "Python", "autotune": "autotune choice"}
_LONGEST_VALUE = 60
_BRIEF_ROWS = 12


def change_document(change: Change) -> dict[str, Any]:
    keys = ("case", "target", "metric", "kind", "commit", "previous", "change", "provisional", "verdict")
    return {key: getattr(change, key) for key in (*keys, "before", "after", "unit", "timer")} | {
        "notes": change_notes(change)
    }


def shift_words(shift: Shift) -> str:
    if shift.key == "source":
        return "the benchmark's own code changed"
    before, after = (
        text[: _LONGEST_VALUE - 1] + "…" if text[_LONGEST_VALUE:] else text for text in shift[1:]
    )
    return f"{_SHIFT_NAMES.get(shift.key, shift.key)} {before or 'none'} → {after or 'none'}"


def change_notes(change: Change) -> list[str]:
    """What a reader should know before blaming the commit."""
    notes = []
    if change.commit == change.previous:
        notes.append("the same commit, measured again")
    notes += map(shift_words, change.shifts)
    if change.summed:
        notes.append("small steps, added up")
    if change.at_first is not None:
        notes.append(partial_fix_words(change))
    if change.by_device:
        notes.append("the move to another card explains it")
    elif change.awaits_pairs and change.verdict == "regressed" and not change.refuted:
        notes.append("the same GPU code on both sides, so no incident until pairs confirm it")
    elif change.same_code is not None and change.metric == "time":
        notes.append("the same GPU code on both sides" if change.same_code else "different GPU code")
    if change.baseline:
        notes.append("a baseline moved, so the environment did")
    if change.baseline_change is not None:
        notes.append(f"its baseline moved too, by {format_change(change.baseline_change)}")
    if change.before == 0:
        notes.append("no percentage, as it was zero")
    if record := change.confirmed or change.refuted:
        notes.append(
            f"{'confirmed' if change.confirmed else 'closed as noise'} by {record.author}: {record.reason}"
        )
    if accepted := change.accepted:
        notes.append(f"accepted in #{accepted.pull_request} by {accepted.author}: {accepted.reason}")
    return notes


def partial_fix_words(change: Change) -> str:
    """Empty for a change that has not been partly fixed."""
    return (
        "" if change.at_first is None else f"partly fixed, from {format_value(change.at_first, change.unit)}"
    )


def commit_words(commit: str, trunk: Trunk) -> str:
    return f"{short_commit(commit)} {trunk.commits[trunk.positions[commit]].subject}".rstrip()


def place_words(previous: str | None, commit: str, trunk: Trunk, *, drift: bool = False) -> str:
    """Names one commit only where its parent was measured too."""
    if previous is None:
        return f"since its first run, at {commit_words(commit, trunk)}"
    if previous == commit:
        return f"after an upgrade, with no change of code, at {short_commit(commit)}"
    count = trunk.positions[commit] - trunk.positions[previous]
    ends = f"{short_commit(previous)}..{short_commit(commit)}"
    if drift:
        return f"gradually, over {counted(count, 'commit')}, {ends}"
    return f"at {commit_words(commit, trunk)}" if count == 1 else f"in one of {count:,} commits, {ends}"


def print_no_results(trunk: Trunk, *, filtered: bool, what: str = "results") -> None:
    """Printed when there are no results, so that an empty store does not look healthy."""
    advice = "match -k and --target." if filtered else "yet. `tracker run` and `tracker import` add them."
    results_console().print(cell(f"No {what} on {trunk.branch} {advice}"))


def print_changes(changes: Sequence[Change], trunk: Trunk, series: int, *, brief: bool) -> None:
    """`brief` shows only the worst few at each place."""
    console = results_console()
    places: dict[tuple[str, str, str], list[Change]] = {}
    for change in changes:
        places.setdefault((change.previous, change.commit, change.kind), []).append(change)
    for (previous, commit, kind), here in places.items():
        heading = place_words(previous, commit, trunk, drift=kind == "drift")
        console.print(cell(heading[0].upper() + heading[1:], "bold"))
        table = plain_table("case", "target", "metric", ">before", ">after", ">change", "", "")
        shown = here[:_BRIEF_ROWS] if brief else here
        for change in shown:
            table.add_row(
                *map(cell, (change.case, change.target, change.metric)),
                *(cell(format_value(value, change.unit)) for value in (change.before, change.after)),
                cell(format_change(change.change), _STYLES.get(change.verdict, "")),
                cell(change.verdict + (", provisional" if change.provisional else "")),
                cell("; ".join(change_notes(change))),
            )
        print_table(console, table)
        if len(here) > len(shown):
            console.print(f"and {len(here) - len(shown):,} more, which -k or --json lists")
        console.print()
    found = counted(len(changes), "change") if changes else "No change"
    console.print(cell(f"{found} in {counted(series, 'series', 'series')} on {trunk.branch}."))

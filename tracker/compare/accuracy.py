"""Blocks a case that became less accurate, and says by how much."""

from dataclasses import replace

from tracker.config import Config
from tracker.model.comparison import Difference, Verdict
from tracker.project.results import Result
from tracker.thresholds import precision_of, rule_for


def with_accuracy(
    differences: list[Difference], base: Result, head: Result, config: Config
) -> list[Difference]:
    """Takes one case's differences. A narrower output counts under `error`, with or without a reference."""
    narrowed = _narrowed_outputs(base, head)
    error = next((found for found in differences if found.metric == "error"), None)
    if not (narrowed or (error and error.verdict is Verdict.REGRESSED)) or not differences:
        return differences
    others = [found for found in differences if found is not error]
    rule = rule_for(config, head.case, head.target, "error", "lower")
    error = error or Difference(
        case=head.case,
        target=head.target,
        metric="error",
        verdict=Verdict.REGRESSED,
        threshold=rule.threshold,
        gates=rule.blocks,
        base_attempts=len(base.passes),
        head_attempts=len(head.passes),
        same_code=differences[0].same_code,
        outputs=differences[0].outputs,
        is_held_against_base=differences[0].is_held_against_base,
    )
    is_faster = any(found.metric == "time" and found.verdict is Verdict.IMPROVED for found in others)
    factor = 1 + (error.change or 0)
    losses = [f"{factor:,.{1 if factor < 10 else 0}f}× less accurate"] * (factor > 1.5)
    losses += [f"narrower in its output ({narrowed})"] * bool(narrowed)
    note = f"It is {'faster, but ' * is_faster}{' and '.join(losses) or 'less accurate'}."
    return [*others, replace(error, verdict=Verdict.REGRESSED, note=note, significant=True, probable=False)]


def _narrowed_outputs(base: Result, head: Result) -> str:
    before, after = (side.passes[-1].facts.output_types for side in (base, head))
    pairs = zip(before.split(","), after.split(","), strict=False) if before and after else ()
    narrowed = (f"{old} → {new}" for old, new in pairs if _is_narrower(new, old))
    return ", ".join(dict.fromkeys(narrowed))


def _is_narrower(new: str, old: str) -> bool:
    """An integer type that replaces a floating one keeps no fraction, however wide it is."""
    return precision_of(new) < precision_of(old) or ("int" in new and "int" not in old and old != "bool")

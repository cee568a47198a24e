"""Why a case changed, as far as its attempts tell: what else differs between the two sides."""

import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tracker.model import Attempt
from tracker.units import counted, format_change, format_number, format_value

Attempts = Sequence[Attempt]

_SOFTWARE = {"torch": "torch", "triton": "Triton", "driver": "The driver", "python": "Python"}
_MOST_KERNELS = 3
_NOTABLE_SHARE = 0.15  # of the whole change in time
_NOTABLE_CLOCK = 0.01
_NAME_WIDTH = 70


@dataclass(frozen=True)
class _KernelUse:
    time: float
    launches: float
    registers: int | None
    spills: int | None


def explain(base: Attempts, head: Attempts) -> list[str]:
    """For the passing attempts of one case; the likeliest causes first."""
    before, after = _kernels(base), _kernels(head)
    reasons = ["The benchmark's own source differs between the sides."] if source_differs(base, head) else []
    reasons += _detail_change("variant", "Variant", base, head)
    reasons += _detail_change("autotune", "Autotune choice", base, head)
    reasons += _launch_change(base, head)
    reasons += _kernel_changes(before, after) if before and after else []
    reasons += _register_changes(before, after)
    return [*reasons, *environment_changes(base, head), *_clock_changes(base, head)]


def source_differs(base: Attempts, head: Attempts) -> bool:
    return _differ(*(_values(a.details.get("source") for a in side) for side in (base, head)))


def environment_changes(base: Attempts, head: Attempts) -> list[str]:
    def seen(key: str) -> tuple[Counter[str], Counter[str]]:
        return _values(a.environment.get(key) for a in base), _values(a.environment.get(key) for a in head)

    changes = [
        f"{name} differs: {_listed(seen(key)[0])} → {_listed(seen(key)[1])}."
        for key, name in _SOFTWARE.items()
        if _differ(*seen(key))
    ]
    for key, things in (("gpu_id", "cards"), ("host", "hosts")):
        before, after = seen(key)
        if before and after and not before.keys() & after.keys():
            return [*changes, f"The sides ran on different {things}: {_listed(before)} → {_listed(after)}."]
    return changes


def _values(values: Iterable[str | None]) -> Counter[str]:
    return Counter(value for value in values if value)


def _differ(before: Counter[str], after: Counter[str]) -> bool:
    return bool(before and after and before.keys() != after.keys())


def _listed(values: Counter[str]) -> str:
    if len(values) == 1:
        return next(iter(values))
    return " or ".join(f"{value} ({count} of {values.total()})" for value, count in values.most_common(3))


def _detail_change(key: str, name: str, base: Attempts, head: Attempts) -> list[str]:
    before, after = (_values(attempt.details.get(key) for attempt in side) for side in (base, head))
    if before.keys() == after.keys():
        return []
    return [f"{name}: {_listed(before) or 'none'} → {_listed(after) or 'none'}."]


def _launch_change(base: Attempts, head: Attempts) -> list[str]:
    counts = [[m.value for a in side if (m := a.measurement("launches"))] for side in (base, head)]
    if not all(counts):
        return []
    before, after = map(statistics.median, counts)
    return [f"Launches per call: {format_number(before)} → {format_number(after)}."] * (before != after)


def _kernels(attempts: Attempts) -> dict[str, _KernelUse]:
    """Medians over the traced attempts. One that lacks a kernel spent no time in it."""
    traced = [attempt.kernels for attempt in attempts if attempt.kernels]
    latest = {kernel.name: kernel for kernels in traced for kernel in kernels}
    uses = {}
    for name, kernel in latest.items():
        runs = [[found for found in kernels if found.name == name] for kernels in traced]
        time = statistics.median(sum(found.time for found in run) for run in runs)
        launches = statistics.median(sum(found.launches for found in run) for run in runs)
        if launches:
            uses[name] = _KernelUse(time, launches, kernel.registers, kernel.spills)
    return uses


def _short(name: str) -> str:
    name = name.removeprefix("void ").replace("at::native::", "").replace("(anonymous namespace)::", "")
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 1] + "…"


def _kernel_changes(before: dict[str, _KernelUse], after: dict[str, _KernelUse]) -> list[str]:
    reasons = []
    for title, these, others in (("New", after, before), ("No longer launched", before, after)):
        names = sorted(these.keys() - others.keys(), key=lambda name: (-these[name].time, name))
        if names:
            parts = [f"{_short(name)} ({format_value(these[name].time, 's')})" for name in names]
            rest = f" and {len(names) - _MOST_KERNELS} more" if len(names) > _MOST_KERNELS else ""
            label = counted(len(names), "new kernel") if these is after else title
            reasons.append(f"{label}: {', '.join(parts[:_MOST_KERNELS])}{rest}.")
    total = sum(use.time for use in after.values()) - sum(use.time for use in before.values())
    extra = {name: after[name].time - before[name].time for name in before.keys() & after.keys()}
    for name in sorted(extra, key=lambda name: (-abs(extra[name]), name))[:_MOST_KERNELS]:
        if total and extra[name] / total >= _NOTABLE_SHARE and before[name].time:
            old, new = (format_value(side[name].time, "s") for side in (before, after))
            change = format_change(extra[name] / before[name].time)
            reasons.append(f"Kernel {_short(name)}: {old} → {new} ({change}).")
    return reasons


def _register_changes(before: dict[str, _KernelUse], after: dict[str, _KernelUse]) -> list[str]:
    reasons = []
    for name in sorted(before.keys() & after.keys(), key=lambda name: -after[name].time)[:_MOST_KERNELS]:
        pairs = {
            "registers": (before[name].registers, after[name].registers),
            "spills": (before[name].spills, after[name].spills),
        }
        parts = [
            f"{what} {old} → {new}"
            for what, (old, new) in pairs.items()
            if None not in (old, new) and old != new
        ]
        if parts:
            reasons.append(f"Kernel {_short(name)}: {', '.join(parts)}.")
    return reasons


def _clock(attempts: Attempts) -> float | None:
    texts = (attempt.details.get("clock_mhz", "") for attempt in attempts)
    clocks = [float(text) for text in texts if text.replace(".", "", 1).isdecimal()]
    return statistics.median(clocks) if clocks else None


def throttled(attempts: Attempts) -> Attempts:
    return [attempt for attempt in attempts if attempt.details.get("throttled")]


def _clock_changes(base: Attempts, head: Attempts) -> list[str]:
    reasons = [
        f"The card was throttled in {len(slowed)} of the {role}'s {counted(len(side), 'attempt')} "
        f"({slowed[-1].details['throttled']})."
        for role, side in (("base", base), ("head", head))
        if (slowed := throttled(side))
    ]
    before, after = _clock(base), _clock(head)
    if before and after and abs(after / before - 1) > _NOTABLE_CLOCK:
        reasons.append(f"Clock: {before:,.0f} MHz → {after:,.0f} MHz.")
    return reasons

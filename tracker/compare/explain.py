"""The likely causes of a change: what else differs between the two sides' attempts."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tracker.compare.python_calls import python_call_changes
from tracker.compare.samples import same_code
from tracker.importers.parsing.origin import setting_changes
from tracker.model.comparison import Difference
from tracker.model.details import Details
from tracker.model.facts import Attempt
from tracker.model.kernel_code import kernel_code_of, short_kernel_name
from tracker.model.variables import variables_of
from tracker.output.kernel_changes import code_changes
from tracker.project.slow_lines import SlowLines
from tracker.units import counted, format_change, format_number, format_value

Attempts = Sequence[Attempt]

_SOFTWARE = {"torch": "torch", "triton": "Triton", "driver": "The driver", "python": "Python"}
_MOST_KERNELS = 3
_NOTABLE_SHARE = 0.15  # of the whole change in time
_NOTABLE_CLOCK = 0.01
_NOTABLE_HOST = 0.08  # of the wall time
_NOTABLE_OVERLAP = 0.02


@dataclass(frozen=True)
class _KernelUse:
    time: float
    launches: float
    registers: int | None
    spills: int | None


def explain(base: Attempts, head: Attempts, *, metric: str = "time") -> list[str]:
    """For the passing attempts of one case; the likeliest causes first."""
    before, after = _kernels(base), _kernels(head)
    reasons = (
        ["The benchmark's own source differs between the sides."] if benchmark_differs(base, head) else []
    )
    if all(side and side[-1].facts.inputs for side in (base, head)):
        reasons += _detail_change(lambda facts: facts.inputs, "Inputs", base, head)
    reasons += _detail_change(lambda facts: facts.variant, "Variant", base, head)
    reasons += _detail_change(lambda facts: facts.timed, "Timed, since it keeps its answer", base, head)
    reasons += _detail_change(lambda facts: facts.autotune, "Autotune choice", base, head)
    host = _host_changes(base, head)
    overlap = _overlap_change(base, head, before, after)
    code = [kernel_code_of(side[-1].facts) if side else [] for side in (base, head)]
    is_on_cpu = metric == "time" and not _medians(base, head, "wall_time")
    if metric == "wall_time" or is_on_cpu:
        reasons += python_call_changes(base, head)
    reasons += [*(host if metric == "wall_time" else ()), *overlap, *_launch_change(base, head)]
    reasons += _kernel_changes(before, after, _rise(base, head, metric) if metric.endswith("time") else 0)
    slowest = sorted(
        before.keys() & after.keys(), key=lambda name: -abs(after[name].time - before[name].time)
    )
    reasons += (
        code_changes(code[0], code[1], first=slowest) if all(code) else _register_changes(before, after)
    )
    if metric == "time" and same_code(base, head):
        reasons.append("Both sides run the same GPU code, so the cause is in its data, or outside it.")
    reasons += host if metric not in ("wall_time", "error", "peak_memory") else []
    return [*reasons, *environment_changes(base, head), *_clock_changes(base, head)]


def with_lines(found: Difference, base: Attempts, head: Attempts, slow_lines: SlowLines) -> Difference:
    """Only a time that is surely or probably worse is traced to the source."""
    is_slower = (found.significant or found.probable) and (found.change or 0) > 0
    if found.metric != "time" or found.same_code or not is_slower:
        return found
    return replace(found, lines=slow_lines.between(base, head))


def benchmark_differs(base: Attempts, head: Attempts) -> bool:
    return _differ(*(_values(a.facts.source for a in side) for side in (base, head)))


def script_edit(base: Attempts, head: Attempts) -> str:
    """Says so where an edit to a script has made its case another, which cannot judge the kernel."""
    old, new = base[-1].facts, head[-1].facts
    if not (old.script and new.script) or old.script == new.script:
        return ""
    if old.inputs != new.inputs:
        return (
            f"the benchmark changed: its inputs were {old.inputs or 'none'}, and are {new.inputs or 'none'}"
        )
    return "the benchmark changed: the function that makes its inputs was edited" * (old.source != new.source)


def environment_changes(base: Attempts, head: Attempts) -> list[str]:
    def seen(key: str) -> tuple[Counter[str], Counter[str]]:
        return _values(a.environment.get(key) for a in base), _values(a.environment.get(key) for a in head)

    changes = [
        f"{name} differs: {_listed(seen(key)[0])} → {_listed(seen(key)[1])}."
        for key, name in _SOFTWARE.items()
        if _differ(*seen(key))
    ]
    changes += _setup_changes(base[-1].environment, head[-1].environment) if base and head else []
    changes += setting_changes(base[-1], head[-1]) if base and head else []
    for key, things in (("gpu_id", "cards"), ("host", "hosts")):
        before, after = seen(key)
        if before and after and not before.keys() & after.keys():
            return [*changes, f"The sides ran on different {things}: {_listed(before)} → {_listed(after)}."]
    return changes


def _setup_changes(base: Mapping[str, str], head: Mapping[str, str]) -> list[str]:
    before, after = variables_of(base), variables_of(head)
    if before is None or after is None:
        return []
    changes = []
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            old = before.get(name, "unset") or "empty"
            new = after.get(name, "unset") or "empty"
            changes.append(f"{name} differs: {old} → {new}.")
    old, new = (side.get("interpreter", "the tracker's own") for side in (base, head))
    return [f"The interpreter differs: {old} → {new}."] * (old != new) + changes


def _values(values: Iterable[str | None]) -> Counter[str]:
    return Counter(value for value in values if value)


def _differ(before: Counter[str], after: Counter[str]) -> bool:
    return bool(before and after and before.keys() != after.keys())


def _listed(values: Counter[str]) -> str:
    if len(values) == 1:
        return next(iter(values))
    return " or ".join(f"{value} ({count} of {values.total()})" for value, count in values.most_common(3))


def _detail_change(fact: Callable[[Details], str], name: str, base: Attempts, head: Attempts) -> list[str]:
    before, after = (_values(fact(attempt.facts) for attempt in side) for side in (base, head))
    if before.keys() == after.keys():
        return []
    return [f"{name}: {_listed(before) or 'none'} → {_listed(after) or 'none'}."]


def _medians(base: Attempts, head: Attempts, metric: str) -> tuple[float, float] | None:
    before, after = _figures(base, metric), _figures(head, metric)
    if not before or not after:
        return None
    return statistics.median(before), statistics.median(after)


def _figures(attempts: Attempts, metric: str) -> list[float]:
    measurements = (attempt.measurement(metric) for attempt in attempts)
    return [measurement.value for measurement in measurements if measurement]


def _rise(base: Attempts, head: Attempts, metric: str) -> float:
    before, after = _medians(base, head, metric) or (0.0, 0.0)
    return after - before


def _launch_change(base: Attempts, head: Attempts) -> list[str]:
    before, after = _medians(base, head, "launches") or (0, 0)
    return [f"Launches per call: {format_number(before)} → {format_number(after)}."] * (before != after)


def _host_changes(base: Attempts, head: Attempts) -> list[str]:
    before, after = _medians(base, head, "syncs") or (0, 0)
    reasons = [f"Host syncs {format_number(before)} → {format_number(after)} in each call."] * (
        before != after
    )
    wall, busy = _medians(base, head, "wall_time"), _medians(base, head, "time")
    if wall and busy:
        old, new = (max(0.0, whole - part) for whole, part in zip(wall, busy, strict=True))
        if abs(new - old) > max(_NOTABLE_HOST * wall[0], _NOTABLE_SHARE * abs(wall[1] - wall[0])):
            times = f"{format_value(old, 's')} → {format_value(new, 's')}"
            reasons.append(f"{'More' if new > old else 'Less'} host time, in which the GPU waits: {times}.")
    return reasons


def _overlap_change(
    base: Attempts, head: Attempts, before: dict[str, _KernelUse], after: dict[str, _KernelUse]
) -> list[str]:
    """Kernels that run side by side take more time in sum than the device is busy."""
    busy = _medians(base, head, "time")
    if not (busy and before and after):
        return []
    old, new = (
        max(0.0, sum(use.time for use in side.values()) - total)
        for side, total in zip((before, after), busy, strict=True)
    )
    if abs(new - old) < max(_NOTABLE_OVERLAP * busy[0], _NOTABLE_SHARE * abs(busy[1] - busy[0])):
        return []
    times = f"{format_value(old, 's')} → {format_value(new, 's')}"
    return [f"Stream overlap {'lost' if new < old else 'gained'}: kernels run side by side for {times}."]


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


def _kernel_changes(before: dict[str, _KernelUse], after: dict[str, _KernelUse], total: float) -> list[str]:
    """`total` is the whole change in the call's time."""
    if not (before and after):
        return []
    reasons = []
    for title, these, others in (("New", after, before), ("No longer launched", before, after)):
        names = sorted(these.keys() - others.keys(), key=lambda name: (-these[name].time, name))
        if names:
            parts = [f"{short_kernel_name(name)} ({format_value(these[name].time, 's')})" for name in names]
            rest = f" and {len(names) - _MOST_KERNELS} more" if len(names) > _MOST_KERNELS else ""
            label = counted(len(names), "new kernel") if these is after else title
            reasons.append(f"{label}: {', '.join(parts[:_MOST_KERNELS])}{rest}.")
    extra = {name: after[name].time - before[name].time for name in before.keys() & after.keys()}
    for name in sorted(extra, key=lambda name: (-abs(extra[name]), name))[:_MOST_KERNELS]:
        if total and extra[name] / total >= _NOTABLE_SHARE and before[name].time:
            old, new = (format_value(side[name].time, "s") for side in (before, after))
            change = format_change(extra[name] / before[name].time)
            reasons.append(f"Kernel {short_kernel_name(name)}: {old} → {new} ({change}).")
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
            reasons.append(f"Kernel {short_kernel_name(name)}: {', '.join(parts)}.")
    return reasons


def _clock(attempts: Attempts) -> float | None:
    clocks = [clock for attempt in attempts if (clock := attempt.facts.clock_mhz)]
    return statistics.median(clocks) if clocks else None


def throttled(attempts: Attempts) -> Attempts:
    return [attempt for attempt in attempts if attempt.facts.throttled]


def _clock_changes(base: Attempts, head: Attempts) -> list[str]:
    reasons = [
        f"The card was throttled in {len(slowed)} of the {role}'s {counted(len(side), 'attempt')} "
        f"({slowed[-1].facts.throttled})."
        for role, side in (("base", base), ("head", head))
        if (slowed := throttled(side))
    ]
    before, after = _clock(base), _clock(head)
    if before and after and abs(after / before - 1) > _NOTABLE_CLOCK:
        reasons.append(f"Clock: {before:,.0f} MHz → {after:,.0f} MHz.")
    return reasons

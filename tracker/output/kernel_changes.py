"""How the GPU code of a case's two sides differs, kernel by kernel, down to the instructions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tracker.model.kernel_code import KernelCode, short_kernel_name
from tracker.units import format_value

_MOST_KERNELS = 3
_MOST_KINDS = 6
_LARGEST_INTEGER = 1 << 24  # a larger argument is probably the bits of a float


def changed_kernels(
    before: Sequence[KernelCode], after: Sequence[KernelCode], first: Sequence[str] = ()
) -> list[tuple[KernelCode, KernelCode]]:
    """The kernels that both sides launch, and not alike. Those named in `first` come first."""
    earlier = defaultdict(list)
    for kernel in before:
        if kernel not in after:
            earlier[kernel.name].append(kernel)
    order = {name: place for place, name in enumerate(first)}
    return [
        (earlier[new.name].pop(0), new)
        for new in sorted(after, key=lambda kernel: order.get(kernel.name, math.inf))
        if new not in before and earlier[new.name]
    ]


def code_changes(
    before: Sequence[KernelCode], after: Sequence[KernelCode], first: Sequence[str] = ()
) -> list[str]:
    sentences = [
        f"Kernel {short_kernel_name(new.name)}: {'; '.join(parts)}."
        for old, new in changed_kernels(before, after, first)
        if (parts := list(_differences(old, new)))
    ]
    return sentences[:_MOST_KERNELS]


def _differences(old: KernelCode, new: KernelCode) -> Iterator[str]:
    changed = [f"{what} {before} → {after}" for what, before, after in changed_facts(old, new)]
    for position, value in new.scalars.items() if old.code == new.code else ():
        if (earlier := old.scalars.get(position, value)) != value:
            change = f"= {earlier:,} → {value:,}" if max(earlier, value) < _LARGEST_INTEGER else "differs"
            changed.append(f"argument {int(position) + 1} {change}")
    if changed:
        yield ", ".join(changed)
    if old.code != new.code:
        yield _instruction_changes(old.instructions, new.instructions)


def changed_facts(old: KernelCode, new: KernelCode) -> list[tuple[str, str, str]]:
    """What differs, with its value before and after. One that a side does not know is left out."""
    after = _facts(new)
    facts = ((what, before, after[what]) for what, before in _facts(old).items())
    return [(what, was, now) for what, was, now in facts if was and now and was != now]


def _facts(kernel: KernelCode) -> dict[str, str]:
    return {
        "launches": str(kernel.launches),
        "grid": _dimensions(kernel.grid),
        "block": _dimensions(kernel.block),
        "occupancy": "" if kernel.occupancy is None else f"{kernel.occupancy:.0%}",
        "registers": "" if kernel.registers is None else str(kernel.registers),
        "spills": "" if kernel.local_memory is None else format_value(kernel.local_memory, "B"),
        "shared memory": format_value(kernel.shared_memory, "B"),
    }


def _dimensions(sizes: Sequence[int]) -> str:
    used = max((place for place, size in enumerate(sizes) if size != 1), default=0)
    return "×".join(map(str, sizes[: used + 1]))


def _instruction_changes(before: dict[str, int], after: dict[str, int]) -> str:
    if not (before and after):
        return "other machine code"
    moved = {kind: (before.get(kind, 0), after.get(kind, 0)) for kind in before | after}
    # The total first, then the kinds that moved most for their number.
    kinds = sorted(
        (kind for kind, (old, new) in moved.items() if old != new),
        key=lambda kind: (kind != "instructions", (min(moved[kind]) + 1) / (max(moved[kind]) + 1)),
    )
    parts = [f"{kind} {moved[kind][0]:,} → {moved[kind][1]:,}" for kind in kinds[:_MOST_KINDS]]
    return ", ".join(parts) or "other machine code, with the same mix of instructions"

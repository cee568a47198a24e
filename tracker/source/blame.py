"""Which lines of an edited kernel account for the instructions that it gained.

A compiler moves instructions between lines freely, so a line's gain counts only as far as the whole kernel
gained that kind too.

Spills and narrower loads seldom land on the line that caused them. So where a kernel has one small edit, that
edit is named first whatever it gained itself, and the lines that did gain follow it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from tracker.model.kernel_code import KernelCode, short_kernel_name
from tracker.model.source_lines import Gain, SourceLine
from tracker.source.tallies import KernelSide, Tally, tallies_of

_ACCESS = re.compile(r"(\d+)-bit (loads|stores)")
# Rough costs, in plain instructions. They only rank lines. Kinds that are not listed cost as an access does.
_COSTS = {"instructions": 1, "conversions": 1, "branches": 1, "special functions": 4, "shuffles": 4}
_COSTS |= {"shared memory accesses": 4, "atomics": 32}
_ACCESS_COST = 8
_LEAST_RISE = 0.05  # of a kind that costs less than an access
_LEAST_COST = 8
_EDITED_SHARE, _UNEDITED_SHARE = 0.1, 0.25  # of the cost of all that the kernel gained
_OTHER_TILE = 1.4  # the factor by which the data that unedited lines move must change
_SMALL_EDIT = 3  # statements
_MOST_LINES, _MOST_GAINS = 3, 3


def blame(old: KernelSide, new: KernelSide) -> list[SourceLine]:
    """Likeliest first."""
    tallies = tallies_of(old, new)
    edited = [tally for tally in tallies if tally.is_edited]
    unedited = [tally for tally in tallies if not tally.is_edited]
    rises = _rises(old.code.instructions, new.code.instructions)
    is_retiled = old.code.block != new.code.block or _moves_other_amounts(unedited)
    if is_retiled:  # then every line gains, and only a kind that is new says anything
        rises = {kind: rise for kind, rise in rises.items() if _is_new_work(kind, old.code)}
    whole = sum(rise * _cost(kind) for kind, rise in rises.items())
    if not edited or whole < _LEAST_COST:
        return []

    named = _holding(_EDITED_SHARE * whole, edited, _rises_among(edited, rises))
    if not is_retiled:
        if not named and _is_one_small_edit(edited):
            named = [
                max(edited, key=lambda tally: (bool(tally.match.new), sum(_costs(tally, rises).values())))
            ]
        named += _holding(_UNEDITED_SHARE * whole, unedited, rises)
    return [_source_line(new.code, tally, rises) for tally in named[:_MOST_LINES]]


def _costs(tally: Tally, rises: Mapping[str, int]) -> dict[str, int]:
    """Of what it gained, by kind."""
    costs = {}
    for kind, rise in rises.items():
        gained = min(rise, tally.after[kind] - tally.before[kind])
        if gained > 0:
            costs[kind] = gained * _cost(kind)
    return costs


def _cost(kind: str) -> int:
    return _COSTS.get(kind, _ACCESS_COST)


def _rises(before: Mapping[str, int], after: Mapping[str, int]) -> dict[str, int]:
    """The kinds of which the kernel has notably more. Accesses that became wider and fewer are no cost."""
    rises = {}
    for kind, count in after.items():
        rise = count - before.get(kind, 0)
        if (access := _ACCESS.fullmatch(kind)) and _accesses(after, access[2]) <= _accesses(
            before, access[2]
        ):
            continue
        if rise > 0 and (_cost(kind) >= _ACCESS_COST or rise >= _LEAST_RISE * before.get(kind, 0)):
            rises[kind] = rise
    return rises


def _accesses(counts: Mapping[str, int], direction: str) -> int:
    return sum(count for kind, count in counts.items() if kind.endswith(f"-bit {direction}"))


def _rises_among(tallies: Iterable[Tally], rises: Mapping[str, int]) -> dict[str, int]:
    """What only moved from one of them to another is no gain."""
    net: Counter[str] = Counter()
    for tally in tallies:
        net.update(tally.after)
        net.subtract(tally.before)
    return {kind: min(rise, net[kind]) for kind, rise in rises.items()}


def _moves_other_amounts(unedited: Iterable[Tally]) -> bool:
    """A block size is compiled in, where we cannot see it. But it scales the bits that every line moves."""
    before = after = 0
    for tally in unedited:
        if _bits(tally.before) and _bits(tally.after):
            before += _bits(tally.before)
            after += _bits(tally.after)
    return max(before, after) > _OTHER_TILE * min(before, after)


def _bits(counts: Mapping[str, int]) -> int:
    return sum(
        int(access[1]) * count for kind, count in counts.items() if (access := _ACCESS.fullmatch(kind))
    )


def _is_new_work(kind: str, old: KernelCode) -> bool:
    """That no tile size brings by itself."""
    return kind in ("fp64 instructions", "atomics") and not old.instructions.get(kind)


def _is_one_small_edit(edited: list[Tally]) -> bool:
    return len(edited) <= _SMALL_EDIT and len({(tally.path, tally.match.edit) for tally in edited}) == 1


def _holding(least: float, tallies: Iterable[Tally], rises: Mapping[str, int]) -> list[Tally]:
    costs = {tally: sum(_costs(tally, rises).values()) for tally in tallies}
    return sorted((tally for tally in costs if costs[tally] >= least), key=lambda tally: -costs[tally])


def _source_line(kernel: KernelCode, tally: Tally, rises: Mapping[str, int]) -> SourceLine:
    costs = _costs(tally, rises)
    # The total comes last, since it says least.
    kinds = sorted(costs, key=lambda kind: (kind == "instructions", -costs[kind]))[:_MOST_GAINS]
    line, hunk = tally.edits.locate(tally.match)
    return SourceLine(
        kernel=short_kernel_name(kernel.name),
        path=tally.path,
        line=line,
        edited=tally.is_edited,
        gains=tuple(Gain(kind, tally.before[kind], tally.after[kind]) for kind in kinds),
        hunk=hunk,
    )

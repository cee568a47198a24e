"""Joins a renamed benchmark or case to its earlier results.

An alias names a whole case, or a benchmark: the part before `[`. A case without parameters is spelt like its
benchmark, so `name[]` stands for that case alone.
"""

from collections.abc import Mapping

_ALONE = "[]"


def whole_case(name: str) -> str:
    """The key of an alias that renames this case and none of its siblings."""
    return name if "[" in name else name + _ALONE


def aliased(name: str, aliases: Mapping[str, str]) -> str:
    """A case's present name."""
    seen: list[str] = []
    while name not in seen:
        seen.append(name)
        name = _next_name(name, aliases)
    # If the aliases form a cycle, every name in it maps to the same one.
    return min(seen[seen.index(name) :])


def _next_name(name: str, aliases: Mapping[str, str]) -> str:
    if name in aliases:
        return aliases[name]
    benchmark, bracket, parameters = name.partition("[")
    if not bracket:
        return aliases.get(whole_case(name), name)
    renamed = aliases.get(benchmark, benchmark)
    if "[" in renamed:  # that alias gives one case its parameters
        return name
    return renamed + bracket + parameters


def former_names(name: str, aliases: Mapping[str, str]) -> set[str]:
    """Every name under which a case's results may be stored, its present one included."""
    waiting = [aliased(name, aliases)]
    found = set(waiting)
    while waiting:
        later = waiting.pop()
        benchmark, bracket, parameters = later.partition("[")
        for old, new in aliases.items():
            if new != later and new != benchmark:
                continue
            for earlier in (old, old.removesuffix(_ALONE), old + bracket + parameters):
                if earlier not in found and _next_name(earlier, aliases) == later:
                    found.add(earlier)
                    waiting.append(earlier)
    return found

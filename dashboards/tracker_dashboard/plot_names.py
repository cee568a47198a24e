"""Takes a case's name apart for plots, also in Google Benchmark's form: `BM_copy/8/threads:2`."""

import re
from collections.abc import Iterable

from tracker.importers.parsing.origin import origin_of
from tracker.names import case_names
from tracker.project.results import Result

# From the first number or `name:number` after a slash. What comes before may be a fixture and its method.
_ARGUMENTS = re.compile(r"/(?:\w+[:=])?-?\d+(?:\.\d+)?(?:/.*)?$")
_NAMED = re.compile(r"(\w+)[:=](.+)")


def benchmark_of(case: str) -> str:
    return _ARGUMENTS.sub("", case_names.benchmark_of(case))


def parameters_of(case: str) -> dict[str, str]:
    """An argument with no name is called by its place, as `arg0`, and a word such as `real_time` a mode."""
    parameters = {}
    modes = []
    found = _ARGUMENTS.search(case_names.benchmark_of(case))
    for place, argument in enumerate(found[0].split("/")[1:] if found else ()):
        if named := _NAMED.fullmatch(argument):
            parameters[named[1]] = named[2]
        elif case_names.is_number(argument):
            parameters[f"arg{place}"] = argument
        else:
            modes.append(argument)
    if modes:
        parameters["mode"] = "/".join(modes)
    return parameters | case_names.parameters_of(case)


def axis_title(key: str, results: Iterable[Result]) -> str:
    """A table may have its sizes under `x_value`, and say what they are under `x_label` or `x_name`."""
    stem = key.removesuffix("_value")
    stated = []
    for result in results:
        for attempt in result.attempts[-1:]:
            stated.append({**attempt.details, **origin_of(attempt), **parameters_of(result.case)})
    for heading in (f"{stem}_label", f"{stem}_name"):
        titles = {labels[heading] for labels in stated if labels.get(heading)}
        if len(titles) == 1:
            return titles.pop()
    return key

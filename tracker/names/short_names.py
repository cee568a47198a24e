"""Cases' names as reports show them: without the parameters that all of a benchmark's cases share."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tracker.names.case_names import benchmark_of, parameter_texts

_LEFT_OUT = "…"
_LEAST_GAIN = 20  # characters; for fewer, it is not worth sending the reader to a legend


class ShortNames:
    """For one report. Give it the unlisted cases too, so that a name still says which case it is."""

    def __init__(self, cases: Iterable[str]) -> None:
        self._short: dict[str, str] = {}
        self._shared: dict[str, str] = {}  # by benchmark
        # A report of 100,000 cases shows few, so a benchmark waits until one of its cases is shown.
        self._waiting: dict[str, list[str]] = defaultdict(list)
        for case in dict.fromkeys(cases):
            self._waiting[benchmark_of(case)].append(case)

    def show(self, case: str) -> str:
        """The name to print. The legend explains it from now on."""
        benchmark = benchmark_of(case)
        if benchmark in self._waiting:
            self._shorten(benchmark, self._waiting.pop(benchmark))
        return self._short.get(case, case)

    def legend(self) -> dict[str, str]:
        """What was left out of the names shown so far, by benchmark."""
        return dict(sorted(self._shared.items()))

    def legend_lines(self) -> list[str]:
        return [f"In {name}, {_LEFT_OUT} stands for {shared}" for name, shared in self.legend().items()]

    def _shorten(self, benchmark: str, cases: Collection[str]) -> None:
        if len(cases) < 2 or not all(case.endswith("]") for case in cases):
            return
        shared = _shared_parameters(cases)
        if not shared:
            return
        short = {}
        for case in cases:
            kept = _parameters(case)
            for parameter in shared:
                kept.remove(parameter)
            short[case] = f"{benchmark}[{','.join([_LEFT_OUT, *kept])}]"
        # Names that differ only in the order of their parameters would become one.
        if len(set(short.values())) == len(cases):
            self._short.update(short)
            self._shared[benchmark] = ",".join(shared)


def _shared_parameters(cases: Iterable[str]) -> list[str]:
    """Empty where leaving them out would gain too little."""
    first, *others = cases
    shared = list(dict.fromkeys(_parameters(first)))
    for case in others:
        present = set(_parameters(case))
        shared = [parameter for parameter in shared if parameter in present]
        if len(",".join(shared)) < _LEAST_GAIN:
            return []
    return shared


def _parameters(case: str) -> list[str]:
    """A value such as `Config(warps=4,stages=2)` stays in one piece."""
    parameters: list[str] = []
    open_brackets = 0
    for text in parameter_texts(case):
        if open_brackets > 0:
            parameters[-1] += f",{text}"
        else:
            parameters.append(text)
        open_brackets += sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
    return parameters

"""The stored figures as one tidy table, for `tracker.load_results`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tracker.model.facts import Outcome
from tracker.names.aliases import aliased
from tracker.names.case_names import is_number, parameters_of
from tracker.store.columns import AttemptColumns
from tracker.store.read_ahead import read_ahead
from tracker.store.store import Store

_CHUNK_ROWS = 500_000
_TEXTS = ("commit", "case", "target", "metric", "unit")
_FIXED = ("commit", "commit_time", "case", "target", "metric", "value", "unit")


def results_table(store: Store, aliases: Mapping[str, str], software: Sequence[str]) -> pa.Table:
    """Oldest commit first. Attempts that differ in one of `software` are not pooled: the newest count."""
    seconds = {id_: commit.time for id_, commit in store.commits().items()}
    commits = sorted(store.commit_versions(), key=lambda id_: seconds.get(id_) or 0)
    names: dict[str, dict[str, int]] = {column: {} for column in _TEXTS}
    names["commit"] = {commit: number for number, commit in enumerate(commits)}
    portions = read_ahead(
        lambda portion: store.history_columns(portion, software, ["source"]),
        store.in_portions(commits),
        readers=2,
    )
    pieces = [_figures(portion, names, aliases) for portion in portions]
    codes = {c: np.concatenate([np.zeros(0, np.int32), *(p[c] for p in pieces)]) for c in (*_TEXTS, "value")}
    del pieces
    order = np.argsort(codes["commit"], kind="stable")
    codes = {column: values[order] for column, values in codes.items()}
    columns = {column: _repeated(pa.array(list(names[column]), "string"), codes[column]) for column in _TEXTS}
    times = [time and round(time * 1e6) for time in map(seconds.get, commits)]
    columns["commit_time"] = pa.array(times, pa.timestamp("us", tz="UTC")).take(codes["commit"])
    columns["value"] = pa.array(codes["value"], pa.float64())
    parameters = _parameters(list(names["case"]))
    return pa.table(
        {column: columns[column] for column in _FIXED}
        | {key: _repeated(values, codes["case"]) for key, values in parameters.items()}
    )


def _repeated(values: pa.Array, codes: NDArray[Any]) -> pa.ChunkedArray:
    """In chunks, because one array holds at most 2 GB of text."""
    starts = range(0, len(codes), _CHUNK_ROWS)
    return pa.chunked_array([values.take(codes[at : at + _CHUNK_ROWS]) for at in starts], values.type)


def _figures(
    attempts: AttemptColumns, names: dict[str, dict[str, int]], aliases: Mapping[str, str]
) -> dict[str, NDArray[Any]]:
    """The median of the passing attempts, for each commit, case, target and metric."""

    def numbers(column: str, texts: Sequence[str]) -> NDArray[np.int32]:
        return np.array([names[column].setdefault(text, len(names[column])) for text in texts], np.int32)

    passed = attempts.outcome.mapped([name == Outcome.PASSED for name in attempts.outcome.values]) > 0
    usable = passed[attempts.attempt] & np.isfinite(attempts.value)
    owners, values, kinds = attempts.attempt[usable], attempts.value[usable], attempts.metric.codes[usable]
    cases, places = attempts.case.values, attempts.case.codes[owners]
    codes = {
        "commit": numbers("commit", attempts.commit.values)[attempts.commit.codes[owners]],
        "case": numbers("case", [aliased(case, aliases) for case, _, _ in cases])[places],
        "target": numbers("target", [target for _, target, _ in cases])[places],
        "metric": numbers("metric", [metric for metric, *_ in attempts.metric.values])[kinds],
        "unit": numbers("unit", [unit for _, _, unit, _ in attempts.metric.values])[kinds],
    }
    if not len(values):
        return codes | {"value": values}
    keys = [codes[column] for column in _TEXTS[:4]]
    rows = np.ravel_multi_index(keys, [int(key.max()) + 1 for key in keys])
    order = np.lexsort((attempts.started[owners], rows))
    is_last = np.diff(rows[order], append=-1) != 0
    newest = order[is_last]
    groups = np.cumsum(is_last) - is_last
    alike = np.ones(len(order), bool)
    for setting in (attempts.environment.codes[owners], attempts.details.codes[owners], kinds):
        alike &= setting[order] == setting[newest][groups]
    groups, values = groups[alike], values[order][alike]
    values = values[np.lexsort((values, groups))]
    counts = np.bincount(groups)
    firsts = np.cumsum(counts) - counts
    medians = (values[firsts + (counts - 1) // 2] + values[firsts + counts // 2]) / 2
    return {column: values[newest] for column, values in codes.items()} | {"value": medians}


def _parameters(cases: Sequence[str]) -> dict[str, pa.Array]:
    """A column for each, with a row for each case. One that has a fixed column's name gets a prefix."""
    texts: dict[str, dict[int, str]] = {}
    for place, case in enumerate(cases):
        for key, value in parameters_of(case).items():
            texts.setdefault(f"param_{key}" if key in _FIXED else key or "param", {})[place] = value
    return {key: _typed([texts[key].get(place) for place in range(len(cases))]) for key in sorted(texts)}


def _typed(texts: Sequence[str | None]) -> pa.Array:
    present = {text for text in texts if text is not None}
    column = pa.array(texts, pa.string())
    if present <= {"True", "False"}:
        return column.cast(pa.bool_())
    if all(map(is_number, present)):
        are_whole = all(text.lstrip("-").isdigit() for text in present)
        numbers = column.cast(pa.int64() if are_whole else pa.float64())
        if len(numbers.drop_null().unique()) == len(present):  # versions 3.1 and 3.10 are two
            return numbers
    return column

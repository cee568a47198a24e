"""The columns of a table that its format has no use for. They may still tell rows apart, or give versions."""

import contextlib
import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from operator import itemgetter

from tracker.importers.parsing import per_run
from tracker.importers.parsing.input_file import FileError
from tracker.importers.parsing.json_nodes import parse_json
from tracker.importers.parsing.names import clean_name, clean_text, unguard_formula
from tracker.importers.parsing.origin import ORIGIN, environment_in, environment_key, flattened, settings_in
from tracker.importers.parsing.table import CsvTable

_CACHED = 65_536


class OtherColumns:
    def __init__(self, table: CsvTable, used: Collection[int]) -> None:
        self._table = table
        others = [column for column, heading in enumerate(table.header) if heading and column not in used]
        versions = [c for c in others if environment_key(table.header[c], _first(table, c))]
        self._settings = [c for c in others if c not in versions and _holds_settings(table, c)]
        self.read = versions + self._settings
        self.ignored = [column for column in others if column not in self.read]
        self._labels = [c for c in others if table.header[c] == "x_label"]  # for a plot's axis
        self._parse = lru_cache(maxsize=_CACHED)(self._parse_cells)

    def of(self, row: list[str]) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """The environment and the details of the row's attempt."""
        environment, details = self._parse(tuple(row[column] for column in self.read))
        for column in self._labels:
            details = {**details, "x_label": clean_name(row[column])}
        return environment, details

    def _parse_cells(self, cells: tuple[str, ...]) -> tuple[Mapping[str, str], Mapping[str, str]]:
        values: dict[str, str] = {}
        for column, cell in zip(self.read, cells, strict=True):
            heading, text = self._table.header[column], clean_name(cell)
            read = {heading: _parameter(self._table, text) if column in self._settings else text}
            with contextlib.suppress(FileError):  # nobody said that this cell is JSON
                read = _json_values(heading, cell) if _is_object(cell) else read
            _merge(values, read, heading)
        origin = json.dumps(settings_in(values), sort_keys=True, ensure_ascii=False)
        return environment_in(values), {ORIGIN: origin} if self._settings else {}


class ParameterColumns:
    """The columns that the user named with `--column param=`."""

    def __init__(self, table: CsvTable) -> None:
        self._table = table
        # Keys are spelt as the user typed them, so that they outlast a change of capitals in the file.
        self._keys = {table.named_column(heading): heading for heading in table.file.options.parameters}
        self.columns = sorted(self._keys)
        self._parse = lru_cache(maxsize=_CACHED)(self._parse_cell)

    def of(self, row: list[str]) -> tuple[Mapping[str, str], Mapping[str, str]]:
        """The row's parameters, and the environment that a JSON cell gives."""
        parameters: dict[str, str] = {}
        environment: dict[str, str] = {}
        # In this order a key always has the same meaning, however the columns are arranged.
        for _, heading, values, versions in sorted(
            (self._parse(column, row[column]) for column in self.columns), key=itemgetter(0, 1)
        ):
            _merge(parameters, values, heading)
            environment |= versions
        return parameters, environment

    def _parse_cell(self, column: int, cell: str) -> tuple[bool, str, dict[str, str], dict[str, str]]:
        heading, cell = self._keys[column], clean_text(cell)
        if not _is_object(cell):
            return False, heading, {heading: _parameter(self._table, clean_name(unguard_formula(cell)))}, {}
        values = _json_values(heading, cell)
        lasting = {
            key: per_run.setting_value(key, value)
            for key, value in values.items()
            if not environment_key(key, value) and not per_run.marks_a_run(key.rpartition(".")[2], value)
        }
        return True, heading, lasting, environment_in(values)


def _holds_settings(table: CsvTable, column: int) -> bool:
    heading, sample = table.header[column], table.sample(column)
    return per_run.is_setting(heading, sample) and not per_run.look_measured(heading, sample)


def _json_values(heading: str, cell: str) -> dict[str, str]:
    try:
        (node,) = parse_json(cell)
    except (FileError, ValueError) as error:
        cause = error if isinstance(error, FileError) else "not one JSON object."
        raise FileError(f"the cell {cell.strip():.60} in the column '{heading}' is {cause}") from None
    return dict(flattened(node.value))


def _merge(values: dict[str, str], more: Mapping[str, str], heading: str) -> None:
    """A key that is taken, with another value, is put under its column's heading."""
    for key, value in more.items():
        values[key if values.get(key, value) == value else f"{heading}.{key}"] = value


def _parameter(table: CsvTable, text: str) -> str:
    """Undoes what pandas and spreadsheets do to a value: 256.0, 1,024, 0,1 and TRUE."""
    if text in ("TRUE", "FALSE", "true", "false"):
        return text.capitalize()
    is_local = re.fullmatch(r"-?[1-9]\d{0,2}(?:\.\d{3})+|-?\d+,\d+", text) and table.has_decimal_comma
    if is_local or re.fullmatch(r"-?[1-9]\d{0,2}(?:[ ’']\d{3})+", text):
        return text if (number := table.number(text)) is None else f"{number:.15g}"
    if re.fullmatch(r"-?\d+\.0+", text):
        return text.partition(".")[0]
    return text.replace(",", "") if re.fullmatch(r"[1-9]\d?(?:,\d{3})+", text) and _is_size(text) else text


def _is_size(text: str) -> bool:
    """1,024 is a size, but 64,128 is a shape."""
    number = int(text.replace(",", ""))
    return number.bit_count() <= 2 or number % 1000 == 0


def _is_object(cell: str) -> bool:
    return cell.lstrip().startswith("{")


def _first(table: CsvTable, column: int) -> str:
    return next(iter(table.sample(column)), "")

"""Finds the table in a CSV file, whatever its delimiter and whatever stands above it."""

import csv
import io
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tracker.errors import suggestion
from tracker.importers.parsing import cells, per_run
from tracker.importers.parsing.input_file import FileError, InputFile, NoResults, Options
from tracker.importers.parsing.metric_units import split_unit
from tracker.importers.parsing.names import clean_name
from tracker.units import parse_unit

MAX_CELL = 2**20
_DAYS_BEFORE_1970 = 25_569
_HEAD_ROWS = 60
_ROWS_OF_PROOF = 10_000
_HEAD_CHARACTERS = 4 * 2**20
# Commas come last: they also stand inside the numbers and shapes of files that use the others.
_DELIMITERS = "\t;,|"
_TELLING_COLUMNS = ({"commit", "case"}, {"case", "value"}, {"case", "outcome"}, {"dev", "name"})
_USUAL_HEADINGS = ("commit", "case", "kernel", "benchmark", "name", "value", "unit", "provider", "shape")


def column_key(heading: str) -> str:
    return re.sub(r"[\s_-]+", "_", heading.strip().lower())


class CsvTable:
    def __init__(self, file: InputFile) -> None:
        csv.field_size_limit(MAX_CELL)
        self.file = file
        self.line = 0  # of the row being read
        self.number_columns: Sequence[int] = ()  # whose cells may settle the decimal mark; default: all
        self._bytes = file.text.encode(errors="replace")  # a StringIO would take four times the memory
        self._day_first: dict[int, bool | None] = {}
        self.delimiter, head, position = _find_header(file.text[:_HEAD_CHARACTERS], file.options)
        self._header_row = head[position]
        self._skip = position + 1
        self.header = [clean_name(cell) for cell in self._header_row]
        if head[self._skip :] and _is_units_row(head[self._skip]):
            units = (unit.strip(" ()[]") for unit in head[self._skip])
            pairs = itertools.zip_longest(self.header, units, fillvalue="")
            self.header = [
                f"{name} ({unit})" if parse_unit(unit) and not split_unit(name)[1] else name
                for name, unit in pairs
            ]
            self._skip += 1
        while not self.header[-1]:
            self.header.pop()
        self.line = self.header_line = position + 1
        self._width = len(self.header)
        self._copies: dict[int, int] = {}  # each column that only repeats another, and that other
        self._settle_repeated_names(head[position - 1] if position else [])
        self.keys = [column_key(heading) for heading in self.header]
        filled = (row for row in head[self._skip :] if "".join(row).strip() and row != self._header_row)
        self.head = [self._without_copies(row + [""] * (self._width - len(row))) for row in filled]

    def _settle_repeated_names(self, above: list[str]) -> None:
        """Columns of one name are one column if they never disagree. Else a row of groups may name them."""
        positions = defaultdict(list)
        for column, heading in enumerate(self.header):
            # N and n are two dimensions.
            positions[column_key(heading) if len(heading) > 2 else heading].append(column)
        repeated = [columns for name, columns in positions.items() if name and len(columns) > 1]
        agreeing = repeated
        for _, row in self._numbered_rows() if repeated else ():
            agreeing = [some for some in agreeing if len({row[c].strip() for c in some} - {""}) < 2]
            if not agreeing:
                break
        # A merged cell is saved in its first column only.
        groups = [clean_name(cell) for cell in above] + [""] * self._width
        for column in range(1, self._width):
            groups[column] = groups[column] or groups[column - 1]
        for columns in repeated:
            apart = len({groups[column] for column in columns} - {""}) == len(columns)
            if apart and not per_run.is_remark_key(self.header[columns[0]]):
                for column in columns:
                    self.header[column] = f"{groups[column]} {self.header[column]}"
            elif columns in agreeing:
                self._copies |= dict.fromkeys(columns[1:], columns[0])
        self.header = [heading for column, heading in enumerate(self.header) if column not in self._copies]

    def _without_copies(self, row: list[str]) -> list[str]:
        for copy, first in self._copies.items():
            row[first] = row[first].strip() or row[copy]
        return [cell for column, cell in enumerate(row) if column not in self._copies]

    def sample(self, column: int) -> list[str]:
        """The column's filled cells in the first rows."""
        return [cell for row in self.head if (cell := row[column].strip())]

    def named_column(self, heading: str) -> int:
        """The position of a column that the user named, with or without its unit."""
        wanted, bare = column_key(heading), [column_key(split_unit(name)[0]) for name in self.header]
        for name, names in ((heading, self.header), (wanted, self.keys), (wanted, bare)):
            if names.count(name) > 1:
                raise self._repeated(heading)
            if name in names:
                return names.index(name)
        hint = suggestion(heading, filter(None, self.header))
        raise FileError(
            f"--column names '{heading:.60}', but the table has no such column. {hint}", self.header_line
        )

    def role_column(self, role: str, *keys: str) -> int | None:
        """The column that the user gave this role, else the first of `keys` that has no other."""
        options = self.file.options
        if role in options.columns:
            return self.named_column(options.columns[role])
        taken = {
            self.keys[self.named_column(name)] for name in (*options.columns.values(), *options.parameters)
        }
        return self.column(*(key for key in keys if key not in taken))

    def column(self, *keys: str) -> int | None:
        """The position of the first of these columns that the table has."""
        for key in keys:
            if self.keys.count(key) > 1:
                raise self._repeated(key)
            if key in self.keys:
                return self.keys.index(key)
        return None

    def refuse_repeated_names(self, columns: Iterable[int]) -> None:
        for heading, count in Counter(self.header[column] for column in columns).most_common(1):
            if count > 1:
                raise self._repeated(heading)

    def _repeated(self, name: str) -> FileError:
        return FileError(
            f"two columns are named '{name}', and their cells differ. Rename one.", self.header_line
        )

    def rows(self) -> Iterator[list[str]]:
        """Each row has one blank cell after its last column, so that position -1 reads an absent one."""
        for line, row in self._numbered_rows():
            self.line = line
            yield row

    def cells_of(self, column: int) -> Iterator[str]:
        return (cell for _, row in self._numbered_rows() if (cell := row[column].strip()))

    def quantity(self, cell: str) -> tuple[float, str] | None:
        """A cell's number and its own unit, which may be empty. None where it holds no number."""
        if (number := self.number(cell)) is not None:
            return number, ""
        digits, unit = cells.split_quantity(cell)
        return (number, unit) if unit and (number := self.number(digits)) is not None else None

    def _numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = io.TextIOWrapper(io.BytesIO(self._bytes), encoding="utf-8", newline="\n")
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
        width, header, copies, end = self._width, self._header_row, self._copies, 0
        try:
            for _ in itertools.islice(reader, self._skip):
                end = reader.line_num
            for row in reader:
                line, end = end + 1, reader.line_num
                if end != line or (row and row[-1].endswith("\n")):
                    self._check_quotes(line, end)
                if row == header or not ((row and row[0].strip()) or "".join(row).strip()):
                    continue
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise FileError(
                            f"{len(row)} cells, but the header has {width}. "
                            f"Put quotes around a cell that contains '{self.delimiter}'.",
                            line,
                        )
                    row = row[:width] + [""] * (width - len(row))
                if copies:
                    row = self._without_copies(row)
                row.append("")
                yield line, row
        except csv.Error:
            raise FileError("a cell is past the limit of 1 MiB, or a quote is not closed.", end + 1) from None

    @cached_property
    def _lines(self) -> list[bytes]:
        return self._bytes.splitlines(keepends=True)

    def _check_quotes(self, first: int, last: int) -> None:
        """A stray quote would silently swallow the rows below it."""
        lines = (line.decode() for line in self._lines[first - 1 : last])
        try:
            next(csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise FileError("a quote is not closed. Is the file cut off?", first) from None

    def number(self, cell: str) -> float | None:
        """None where the cell holds no number."""
        try:
            if self.delimiter == ",":
                return float(cell)
            # A mark before the last three digits might separate thousands.
            if cell.rstrip()[-4:-3] not in (".", ",") or self._decimal_marks == {cell[-4:-3]}:
                return float(cell.replace(",", "."))
        except ValueError:
            pass
        readings = cells.readings(cell)
        if len(readings) < 2 or not ("," in cell or "." in cell):
            return next(iter(readings.values()), None)
        if len(self._decimal_marks) == 1:
            return readings[min(self._decimal_marks)]
        if "," not in cell and (self.delimiter == "," or not self._decimal_marks):
            return readings["."]
        if not self._decimal_marks and self.delimiter == ";":  # which is used because commas are decimal
            self.file.notice(f"read the comma in '{cell}' as a decimal mark.", "decimal")
            return readings[","]
        raise FileError(
            f"'{cell}' is ambiguous: {readings['.']:g} or {readings[',']:g}? "
            "Save the file without thousands separators, and with one kind of decimal mark."
        )

    @property
    def has_decimal_comma(self) -> bool:
        return self._decimal_marks == {","}

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some number in the file must be read with."""
        if "," not in self.file.text:
            return {"."}
        marks: set[str] = set()
        for line, row in self._numbered_rows():
            if marks and line > _ROWS_OF_PROOF:
                break
            for column in self.number_columns or range(len(row)):
                if len(readings := cells.readings(cells.split_quantity(row[column])[0])) == 1:
                    marks.update(readings)
        return marks

    def time(self, cell: str, column: int) -> float | None:
        if not cell or cell.isspace():
            return None
        if seconds := cells.plain_time(cell):
            return seconds
        # A spreadsheet's date is a count of days.
        if re.fullmatch(r"[34]\d{4}(?:[.,]\d+)?|5[0-4]\d{3}(?:[.,]\d+)?", cell.strip()):
            return round((float(cell.replace(",", ".")) - _DAYS_BEFORE_1970) * 86_400)
        if column not in self._day_first and cells.is_ambiguous_date(cell):
            proofs = set(map(cells.day_comes_first, self.cells_of(column))) - {None}
            self._day_first[column] = proofs.pop() if len(proofs) == 1 else None
        return cells.parse_time(cell, self._day_first.get(column))


def _find_header(text: str, options: Options) -> tuple[str, list[list[str]], int]:
    """The delimiter, the first rows, and the header's position among them."""
    heads = {delimiter: _first_rows(text, delimiter) for delimiter in _DELIMITERS}
    telling = list(_TELLING_COLUMNS)
    if len(named := {*options.columns.values(), *options.parameters}) > 1:
        telling.append(set(map(column_key, named)))
    for delimiter, head in heads.items():
        for position, row in enumerate(head):
            keys = set(map(column_key, row))
            if any(columns <= keys for columns in telling):
                return delimiter, head, position
    for delimiter, head in heads.items():
        if (likeliest := _likeliest_header(head)) is not None:
            return delimiter, head, likeliest
    raise NoResults("is not JSON, XML, or a table with a header and results under it.")


def _first_rows(text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in itertools.islice(reader, _HEAD_ROWS):
            rows.append(row)
    except csv.Error:
        pass  # reading the table reports it, with its line
    return rows


def _likeliest_header(head: list[list[str]]) -> int | None:
    """The fullest row of names that has results under it. Titles and rows of group names are sparser."""
    results = [sum(map(_is_result, row[1:200])) for row in head]
    scores = {}
    for position, row in enumerate(head):
        names = {name for cell in row if (name := clean_name(cell))}
        if len(names) > 1 and not _is_result(row[0]) and not _is_units_row(row):
            below = next((p for p in range(position + 1, len(head)) if results[p]), None)
            # Columns may be named by numbers, but only where nothing stands above them.
            if below is not None and (not results[position] or position == 0):
                # A first row of results may be all text, and as full as the header.
                is_known = any(column_key(name) in _USUAL_HEADINGS or split_unit(name)[1] for name in names)
                has_figure = any(re.search(r"\d[.,]\d", name) for name in names)
                likeness = not results[position], len(names), is_known, not has_figure
                scores[position] = (*likeness, position - below, -position)
    return max(scores, key=scores.__getitem__, default=None)


def _is_result(cell: str) -> bool:
    if cells.is_rough_number(cell):
        return True
    # `max_error` and `latency-error_msg` are names, unlike `CUDA OOM`.
    return bool(cells.is_quantity(cell) or (not re.search(r"\w[_-]\w", cell) and cells.outcome_in(cell)))


def _is_units_row(row: list[str]) -> bool:
    filled = [cell.strip() for cell in row if cell.strip(" -")]
    if not "".join(row).strip() or any(cells.readings(cell) for cell in filled):
        return False
    if all(cell[0] + cell[-1] in ("()", "[]") for cell in filled):
        return True
    # The first column is never a result, so `N,ms` is a header and `,ms` is not.
    return row[0].strip(" -").lower() in ("", "unit", "units") and all(
        cell.lower() in ("unit", "units", "%") or parse_unit(cell) for cell in filled
    )

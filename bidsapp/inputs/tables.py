"""The one reader of users' tables: text with tabs, commas or semicolons, and Excel workbooks."""

import csv
import gzip
import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from bidsapp.errors import DataError, MissingInputError
from bidsapp.files import read_json

MAX_ROWS = 500_000
MAX_COLUMNS = 100_000
MAX_CELLS = 250_000_000
_MAX_LINE = 4_000_000
_MAX_WORKBOOK_BYTES = 2**29
_HEADER_SEARCH = 30

UNDECODED = "\ufffd"
"""Stands for bytes that are not UTF-8. Only a column that is used and holds one is refused."""
NOT_UTF8 = "is not UTF-8 text. Save the file again as UTF-8, or as .xlsx"

# In order of preference, and compared without case or punctuation.
_PERSON_NAMES = (
    *("participantid", "participant", "subjectid", "subid", "subject", "sub", "ptid", "eid", "patientid"),
    *(r"[lr]haparc\w*", "measure(volume|mean)", "id"),
)
_SESSION_NAMES = ("sessionid", "session", "sesid", "ses")

_Row = TypeVar("_Row")
_Record = tuple[int, list[str]]
"""A row's number as an editor or a spreadsheet shows it, and its cells."""


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]
    cells: np.ndarray
    """Text, shape (rows, columns)."""
    row_numbers: list[int]
    person_column: int | None
    session_column: int | None

    def texts(self, column: int) -> list[str]:
        return self.cells[:, column].tolist()

    @cached_property
    def data_columns(self) -> list[int]:
        """The named columns other than the ids."""
        ids = (self.person_column, self.session_column)
        return [i for i, name in enumerate(self.header) if name and i not in ids]


def read_table(path: Path, key: str = "participant_id") -> Table:
    """Read the table that starts at the row holding the `key` column: participant_id or session_id."""
    if not path.is_file():
        raise MissingInputError(f"The table {path} does not exist.")
    try:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, key)
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise DataError(f"{path.name}: save this workbook as .xlsx or as CSV.")
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="") as stream:
            return _read_text(path, stream, key)
    except (OSError, EOFError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise DataError(f"{path.name} cannot be read: {error}.") from error


def read_column_descriptions(path: Path) -> dict[str, dict[str, Any]]:
    """What a JSON sidecar says of each column, by the column's name in lower case."""
    content = read_json(path) if path.is_file() else {}
    if not isinstance(content, dict):
        raise DataError(f"{path.name} must hold a JSON object with an entry for each column.")
    return {name.casefold(): entry for name, entry in content.items() if isinstance(entry, dict)}


def _bounded_lines(path: Path, stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(_MAX_LINE):
        if len(line) == _MAX_LINE:
            raise DataError(f"{path.name} has a line of over {_MAX_LINE:,} characters, which is the limit.")
        yield line


def _read_text(path: Path, stream: IO[str], key: str) -> Table:
    lines = _bounded_lines(path, stream)
    top = list(islice(lines, _HEADER_SEARCH))
    found = []
    for delimiter in [mark for mark in "\t;," if any(mark in line for line in top)] or "\t":
        rows = [_split(line, delimiter) for line in top]
        if (start := _header_position(rows, key)) is not None:
            found.append((len(rows[start]), start, delimiter))
    if not found:
        raise _no_header(path, key, top[0].strip() if top else "")
    width, start, delimiter = max(found, key=lambda option: option[0])
    deque(_limited(path, lines, width), maxlen=0)  # Counted first, so that a refusal costs no memory.
    stream.seek(0)
    return _assemble(path, _records(path, islice(stream, start, None), start, delimiter), key)


def _records(path: Path, lines: Iterable[str], skipped: int, delimiter: str) -> Iterator[_Record]:
    reader, number = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), skipped + 1
    try:
        for row in reader:
            spans_lines = skipped + reader.line_num > number
            if spans_lines and any("\n" in cell and cell.count(delimiter) >= len(row) - 1 for cell in row):
                raise csv.Error("a quoted cell takes in the rows below it")
            yield number, row
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"{path.name}, row {number}: {error}. Is a quotation mark left open?") from error


def _limited(path: Path, rows: Iterable[_Row], n_columns: int) -> Iterator[_Row]:
    if n_columns > MAX_COLUMNS:
        raise DataError(f"{path.name} has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")
    most = min(MAX_ROWS, MAX_CELLS // n_columns)
    for count, row in enumerate(rows):
        if count > most:
            raise DataError(
                f"{path.name} has over {most:,} rows. Limits: {MAX_ROWS:,} rows, {MAX_CELLS:,} cells."
            )
        yield row


def _split(line: str, delimiter: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(delimiter)]


def _read_workbook(path: Path, key: str) -> Table:
    from openpyxl import load_workbook

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_WORKBOOK_BYTES:
            raise DataError(f"{path.name} unpacks to over {_MAX_WORKBOOK_BYTES >> 20} MB. Save it as CSV.")
    with path.open("rb") as stream:
        sheets: dict[str, Iterator[_Record]] = {}
        for sheet in load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = (["" if cell is None else str(cell) for cell in row] for row in sheet.values)
            top = list(islice(rows, _HEADER_SEARCH))
            if (start := _header_position(top, key)) is not None:
                width = len(top[start])
                padded = _padded(_limited(path, chain(top[start:], rows), width), width)
                sheets[sheet.title] = enumerate(padded, start + 1)
        if len(sheets) > 1:
            raise DataError(f"{path.name} has a table on each of {', '.join(sheets)}. Keep one per file.")
        if not sheets:
            raise _no_header(path, key, "")
        return _assemble(path, sheets.popitem()[1], key)


def _padded(rows: Iterable[list[str]], width: int) -> Iterator[list[str]]:
    """A workbook stores no cell after a row's last value."""
    return (row + [""] * (width - len(row)) for row in rows)


def _no_header(path: Path, key: str, first_line: str) -> DataError:
    if UNDECODED in first_line:
        return DataError(f"{path.name} {NOT_UTF8}.")
    seen = f" Its first line is {first_line[:80]!r}." if first_line else ""
    return DataError(
        f"{path.name} has no header row with a column {key} and tabs, commas or semicolons.{seen}"
    )


def _header_position(rows: list[list[str]], key: str) -> int | None:
    """The first row that names the key column, or else the row above the first ``sub-`` or ``ses-`` id."""
    names, prefix = (_PERSON_NAMES, "sub-") if key == "participant_id" else (_SESSION_NAMES, "ses-")
    filled = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    first_id = next((i for i in filled if _prefixed(rows[i], prefix) is not None), len(rows))
    above = [i for i in filled if i <= first_id]
    named = [i for i in above if _named(rows[i], names) is not None]
    if named:
        return max(named, key=lambda i: sum(map(bool, rows[i])))
    return above[-2] if first_id < len(rows) and len(above) > 1 else None


def _named(header: list[str], names: tuple[str, ...]) -> int | None:
    plain = "\n".join(re.sub(r"[\W_]", "", name).lower() for name in header)
    matches = (re.search(f"^{name}$", plain, re.MULTILINE) for name in names)
    return next((plain.count("\n", 0, match.start()) for match in matches if match), None)


def _prefixed(row: list[str], prefix: str) -> int | None:
    return next((i for i, cell in enumerate(row) if cell.lstrip().startswith(prefix)), None)


def _assemble(path: Path, records: Iterator[_Record], key: str) -> Table:
    header = [name.strip() for name in next(records)[1]]
    if garbled := [name for name in header if UNDECODED in name]:
        raise DataError(f"{path.name}: the column name {garbled[0]!r} {NOT_UTF8}.")
    named_width = max((i + 1 for i, name in enumerate(header) if name), default=1)
    header, numbers, rows = header[:named_width], [], []
    for number, row in records:
        if not any(map(str.strip, row)):
            continue
        if len(row) < named_width or any(map(str.strip, row[named_width:])):
            raise DataError(
                f"{path.name}, row {number}: {len(row)} cells under {named_width} column names, "
                f"starting {row[0][:40]!r}. Every row needs one cell for each column."
            )
        numbers.append(number)
        rows.append(row[:named_width] if named_width < 100 else np.array(row[:named_width], "T"))
    if not rows:
        raise DataError(f"{path.name} has a header but no rows.")
    person, session = _named(header, _PERSON_NAMES), _named(header, _SESSION_NAMES)
    if key == "participant_id" and person is None:
        person = _prefixed(list(rows[0]), "sub-")
    if session is None:
        session = _prefixed(list(rows[0]), "ses-")
    if (person if key == "participant_id" else session) is None:
        raise _no_header(path, key, ", ".join(header))
    return Table(path, header, np.array(rows, "T"), numbers, person, session)

"""Text tables, as people type them and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from math import isfinite
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading

MAX_BYTES = 2**24

# Neither a subject "#12", a column "#" nor a spreadsheet's "#DIV/0!" starts a comment.
_COMMENT = re.compile(r"""\s*"?(#(?![\d,;]|N/A|[A-Z/0]+[!?])|%(?![,;])|//\s|```|[Ss]ep=.?"?\s*$)""")
_TRAILING_COMMENT = re.compile(r"(?<=[\d.])\s+[#%]\s.*")
_STARTS_AS_NUMBER = re.compile(r"[-+−]?([.,]?\d|(nan|inf|n/a)$)|#\w", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[mµu]?s|sec|deg|degrees|rad|°|%|-|", re.IGNORECASE)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+−]?\d+(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in (",", ".", r"\s'’")}

_Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    """`header` is lower-cased, and empty if there is none. `rows` are equally long; `lines` count from 1."""

    name: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    lines: tuple[int, ...]

    def numbers(self, column: str | int) -> np.ndarray:
        """One column, by name (its unit is optional) or by index from 0, as finite floats."""
        index = self._index(column)
        return np.array([self._number(row[index], line) for row, line in zip(self.rows, self.lines, strict=True)])

    def _index(self, column: str | int) -> int:
        if isinstance(column, int):
            if not -len(self.rows[0]) <= column < len(self.rows[0]):
                raise InputError(f"{self.name} has only {len(self.rows[0])} column(s).")
            return column
        name = column.strip().lower()
        names = self.header if name in self.header else tuple(each.partition(" (")[0] for each in self.header)
        if (count := names.count(name)) != 1:
            found = f"its columns are {', '.join(self.header)}" if self.header else "it has no header"
            raise InputError(f"{self.name} has {count or 'no'} columns named {column!r}; {found}.")
        return names.index(name)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some cell uses in a way that cannot be a grouping of thousands."""
        return {
            found[2]
            for row in self.rows
            for cell in row
            if (found := re.fullmatch(r"[-+−]?([\d.,]*)([.,])\d+([eE][-+]?\d+)?", cell))
            and not _GROUPED[found[2]].fullmatch(cell.replace("−", "-"))
        }

    def _number(self, cell: str, line: int) -> float:
        text = cell.replace("−", "-")
        where = f"{self.name}, line {line}: {cell!r}"
        mark = "," if "," in self._decimal_marks else "."
        if _GROUPED[","].fullmatch(text) and len(self._decimal_marks) != 1:
            raise InputError(f"{where} may hold a decimal comma or thousands; write it without the comma.")
        if _GROUPED["."].fullmatch(text) and mark == "," and "." not in self._decimal_marks:
            raise InputError(f"{where} may hold a decimal point or thousands; use one decimal mark only.")
        whole, point, fraction = text.partition(mark)
        if any(pattern.fullmatch(whole) for group, pattern in _GROUPED.items() if group != "." or point):
            whole = re.sub(r"[,.\s'’]", "", whole)
        text = f"{whole}.{fraction}" if point else whole
        if not _PLAIN.fullmatch(text) or not isfinite(float(text)):
            raise InputError(f"{where} is not a number.")
        return float(text)


def read_table(path: Path) -> Table:
    """Read UTF-8 text split by tabs, semicolons, bars, commas or spaces; skip titles, blanks and comments."""
    path = Path(path)
    with reading(path, "a table in UTF-8 text"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_BYTES >> 20} MB, the limit for a table.")
        lines = [
            "\n" if _COMMENT.match(line) else _TRAILING_COMMENT.sub("", line)
            for line in path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        ]
        header, body = _find_header(_split(path.name, lines))
    if not body:
        raise InputError(f"{path.name} holds no rows of values.")
    width = len(header) or len(body[0][1])
    for line, cells in body:
        if len(cells) > width:
            raise InputError(f"{path.name}, line {line}: {len(cells)} values in a table of {width} column(s).")
    padded = [cells + [""] * (width - len(cells)) for _, cells in body]
    used = [i for i in range(width) if (header and header[i]) or any(cells[i] for cells in padded)]
    return Table(
        path.name,
        tuple(" ".join(header[i].lower().split()) for i in used) if header else (),
        tuple(tuple(cells[i] for i in used) for cells in padded),
        tuple(line for line, _ in body),
    )


def _cells(lines: list[str], separator: str) -> list[_Row]:
    """The rows that are not empty, with their line numbers and without trailing empty cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if any(cell.strip(",;") for cell in cells):
            rows.append((reader.line_num, cells))
    return rows


def _split(name: str, lines: list[str]) -> list[_Row]:
    filled = [line.strip("\r\n") for line in lines if line.strip(",; \t\r\n")]
    spaced = _cells(lines, " ")
    values = [cells for _, cells in spaced if _STARTS_AS_NUMBER.match(cells[0])]
    commas_may_be_decimal = bool(values) and all(_DECIMAL_COMMA.fullmatch(c) for row in values for c in row)
    present = [mark for mark in "\t;|," if filled and mark in filled[-1]]
    common = [mark for mark in "\t;|," if 2 * sum(mark in line for line in filled) > len(filled)]
    separator = next(iter(common + present), " ")
    if separator == " ":
        whole_lines = _cells(lines, "\t")
        one_column = all(len(row) == 1 for row in values) if values else len({len(r) for _, r in spaced}) > 1
        return whole_lines if one_column else spaced
    rows = _cells(lines, separator)
    if separator != "," or not commas_may_be_decimal:
        return rows
    if any(len(row) > 1 for row in values):
        return spaced
    # Every line is like "5,94": one number or two.
    header, body = _find_header(rows)
    if len(header) == 2 or all(len(cells) == 1 for _, cells in body):
        return rows
    if len(body) < len(rows) or any(len(cells) == 1 for _, cells in body):
        return _cells(lines, "\t")
    raise InputError(
        f"{name}, line {body[0][0]}: {','.join(body[0][1])!r} may be one number with a decimal comma, or two "
        "columns; add a header line, or use decimal points."
    )


def _find_header(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The header, and the rows below it. Rows above it are titles, and a row of units joins it."""
    if not rows:
        return [], []
    numeric = [[bool(_STARTS_AS_NUMBER.match(cell)) for cell in cells if cell] for _, cells in rows]
    counts = Counter(map(len, numeric))
    usual = max(counts, key=lambda count: (count > 1 and len(numeric[-1]) > 1, counts[count], count))
    first = next(i for i, row in enumerate(numeric) if len(row) >= usual or all(row))
    if all(numeric[-1]):
        # In a table of numbers a title may be as wide as the header.
        first = next(i for i, row in enumerate(numeric) if i >= first and 2 * sum(row) >= len(row))
        named = first > 0 and len(numeric[first - 1]) >= usual
        if first > 1 and len(numeric[first - 2]) >= usual and all(map(_UNIT.fullmatch, rows[first - 1][1])):
            pairs = zip_longest(rows[first - 2][1], (unit.strip("()[]-") for unit in rows[first - 1][1]))
            return [f"{name} ({unit})" if unit else name or "" for name, unit in pairs], rows[first:]
        return rows[first - 1][1] if named else [], rows[first:]
    if first and len(rows[first - 1][1]) == len(rows[first][1]) and len(numeric[first - 1]) > usual / 2:
        # A header that leaves a column unnamed, as R does that of its row numbers.
        first -= 1
    return ([], rows[first:]) if any(numeric[first]) else (rows[first][1], rows[first + 1 :])


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a `.csv` or a `.tsv` in which text stays text."""
    # Without the byte-order mark, Excel garbles µm.
    with atomic(path) as target, target.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, "excel-tab" if path.suffix.lower() == ".tsv" else "excel")
        writer.writerows(map(_cell, row) for row in chain([header], rows))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}" if isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        # A spreadsheet would run it as a formula. A plain number, such as day -1, is harmless.
        return value if value[1:].replace(".", "", 1).isdecimal() and value[0] == "-" else f"'{value}"
    return value

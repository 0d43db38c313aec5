"""A text table of numbers, as programs, people and spreadsheets save it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lidarloop.errors import InputError
from lidarloop.formats.files import read_text, reading
from lidarloop.geometry import Floats

MAX_BYTES = 500_000_000

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?|nan", re.ASCII | re.IGNORECASE)
_COMMENT = ("#", "%", "//")
_FEWEST_NUMBERS = 3
"""In a row of data. A line with fewer, above the first such row, is a title or the header."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows of equal length."""

    path: Path
    headings: list[list[str]]
    """The lines above the first row, nearest first."""
    lines: list[int]
    rows: list[list[str]]

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}.")

    def words(self, column: int) -> list[str]:
        """A column's cells, which must be finite numbers."""
        words = [cells[column] for cells in self.rows]
        for row, word in enumerate(words):
            if not (_NUMBER.fullmatch(word) and abs(float(word)) < 1e19):
                raise self.error(row, f"{word[:40]!r} is not a finite number. Correct the line")
        return words

    def numbers(self, columns: range | list[int]) -> Floats:
        """(N, len(columns))."""
        return np.array([self.words(column) for column in columns], np.float64).T


def read_sheet(path: Path, kind: str) -> Sheet:
    with reading(path, kind):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes. Split the log.")
    above, lines, rows = list[list[str]](), list[int](), list[list[str]]()
    text_lines = read_text(path, kind).replace("\N{MINUS SIGN}", "-").splitlines()
    delimiter = _delimiter(text_lines)
    for line, text in enumerate(text_lines, start=1):
        is_comment = text.lstrip().startswith(_COMMENT)
        try:
            cells = _cells(text.lstrip("#%/ "), delimiter)
        except csv.Error as error:
            raise InputError(f"{path}, line {line}: {error}. Correct the line.") from error
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
        if not rows and (is_comment or numbers < max(_FEWEST_NUMBERS, len(cells) / 2)):
            above.insert(0, cells)
        elif cells and not is_comment and (numbers or cells not in above):
            lines.append(line)
            rows.append(cells)
    if not rows:
        raise InputError(f"{path} has no rows of numbers. Export it again, or remove it.")
    margin = min(next(n for n, cell in enumerate(cells) if cell) for cells in rows)
    above, rows = ([cells[margin:] for cells in part] for part in (above, rows))
    sheet, width = Sheet(path, above, lines, rows), len(rows[0])
    for row, cells in enumerate(rows):
        if len(cells) != width:
            cause = f"{len(cells)} columns, where line {lines[0]} has {width}. Correct the line"
            raise sheet.error(row, cause)
    return sheet


def _delimiter(lines: list[str]) -> str:
    """Judged by the line among the first that has the most numbers and the fewest words."""

    def merit(line: str) -> int:
        return len(re.findall(r"\d+", line)) - len(re.findall(r"[^\W\d]{2,}|#", line))

    rows = (line for line in lines[:50] if len(re.findall(r"\d+", line)) >= _FEWEST_NUMBERS)
    row = max(rows, key=merit, default="").strip()
    if mark := next((mark for mark in ";\t|" if row.count(mark) >= _FEWEST_NUMBERS), None):
        return mark
    # Where spaces part the cells, a comma within a number is its decimal mark.
    spaced = len(row.split()) > _FEWEST_NUMBERS and not re.search(r",\s|\s,|,\S*,", row)
    return " " if spaced or "," not in row else ","


def _cells(text: str, delimiter: str) -> list[str]:
    """A unit in brackets stays with its name. Empty cells at the end are left off."""
    if delimiter == " ":
        text = " ".join(re.sub(r"\s+(?=[\[(])", "", text).split())
    [cells] = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
    cells = [_with_point(cell.strip()) for cell in cells]
    filled = [column for column, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []


def _with_point(cell: str) -> str:
    return dotted if "," in cell and _NUMBER.fullmatch(dotted := cell.replace(",", ".")) else cell

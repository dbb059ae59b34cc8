"""How a delimited file is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bigspectral.inputs.errors import InputError

#: Words that stand for numbers, in lower case.
WORDS = {"true": 1.0, "false": 0.0}
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}

_SEPARATORS = ",\t;| "
_SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[-+−]?(\d+([.,]\d+)*\.?|[.,]\d+|inf)(e[-+]?\d+)?|true|false", re.IGNORECASE)
_WITH_COMMA = re.compile(r"[-+−]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal_comma: bool
    #: The header's cells; None if the file has no header.
    names: list[str] | None
    width: int
    #: Lines before the first row of data.
    n_skipped: int
    #: Columns with no name and no values, as a separator at the end of each line makes.
    padding: frozenset[int]


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=strict)


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_number(cell)


def _sample(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the number of the line that ends it."""
    reader = split(lines, separator)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    try:
        return list(islice((item for item in rows if any(item[1])), _SAMPLE_ROWS))
    except csv.Error:  # Under the wrong separator, a long line is one overlong cell.
        return []


def _width(rows: list[list[str]]) -> int:
    numeric = [row for row in rows if any(map(_is_number, row))]
    return Counter(map(len, numeric or rows)).most_common(1)[0][0] if rows else 0


def _evidence(rows: list[list[str]]) -> int:
    """How much of the text a separator turns into numbers."""
    if _width(rows) < 2:
        return 0
    return sum(len(cell) for row in rows for cell in row[:50] if _is_number(cell))


def find_dialect(lines: list[str], source: str, named: Collection[str] = ()) -> Dialect:
    """The layout of a file that starts with these lines. `named` are columns the user asked for."""
    samples = {s: _sample(lines, s) for s in _SEPARATORS if s == "," or any(s in x for x in lines)}
    evidence = {s: _evidence([row for _, row in sample]) for s, sample in samples.items()}
    if any(evidence[s] for s in evidence if s != " "):
        evidence.pop(" ", None)  # Spaces and numbers also occur inside a column of text.
    separator = max(evidence, key=evidence.__getitem__)
    if not (sample := samples[separator]):
        raise InputError(f"{source} holds no rows.")
    rows = [row for _, row in sample]
    width = _width(rows)
    header = _find_header(rows, width, set(named), source)
    names, body, n_skipped = None, rows, 0
    if header is not None:
        (n_skipped, names), body = sample[header], rows[header + 1 :]
        names = _column_names(names, width, f"Line {n_skipped} of {source}")
    cells = [cell for row in body for cell in row]
    commas = [cell for cell in cells if "," in cell and _WITH_COMMA.fullmatch(cell)]
    # "1,234" alone could be either; "0,5" or "1,25" can only be a decimal.
    decimal_comma = not all(map(_THOUSANDS.fullmatch, commas))
    points = [cell for cell in cells if "." in cell and "," not in cell and _is_number(cell)]
    decimal_comma &= all(_THOUSANDS.fullmatch(cell.replace(".", ",", 1)) for cell in points)
    unnamed = [place for place in range(1, width) if not (names and names[place])]
    padding = {place for place in unnamed if not any("".join(r[place : place + 1]) for r in body)}
    return Dialect(separator, decimal_comma, names, width, n_skipped, frozenset(padding))


def _column_names(cells: list[str], width: int, place: str) -> list[str]:
    if cells[0].startswith("# "):  # As numpy.savetxt writes a header.
        cells = [cells[0][2:], *cells[1:]]
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    if cells[0] == "#" and len(cells) > width:
        cells = cells[1:]
    if len(cells) == width - 1 > 1:  # R leaves out the heading of its row names.
        cells = ["", *cells]
    if len(cells) != width:
        raise InputError(
            f"{place} looks like a header of {len(cells)} column(s), but the rows have {width}. "
            "Give every column a name, and quote cells that hold the separator."
        )
    return cells


def _find_header(rows: list[list[str]], width: int, named: set[str], source: str) -> int | None:
    """Which row names the columns. Any rows above it are a title."""
    full = (i for i, row in enumerate(rows) if len(row) == width and any(map(_is_number, row)))
    first = next(full, len(rows))
    if first:
        # The first heading is not counted, as it is often blank.
        headings = [sum(map(bool, row[1:width])) for row in rows[:first]]
        best = headings.index(max(headings))
        if first == len(rows) or 2 * (1 + headings[best]) > width:
            return best
    if _is_header(rows[first], rows[first + 1 :], named, source):
        return first
    return best if first else None


def _is_header(row: list[str], below: list[list[str]], named: set[str], source: str) -> bool:
    """Whether a row with numbers in it is a header all the same."""
    below = [other for other in below if len(other) == len(row)]
    over_numbers = (
        _is_text(cell) and any(_is_number(other[place]) for other in below)
        for place, cell in enumerate(row)
    )
    if any(over_numbers) or any(_is_text(cell) for cell in named.intersection(row)):
        return True
    numbers = [cell for cell in row if _is_number(cell)]
    if not below or not all(cell.isdecimal() for cell in numbers):
        return False
    values = list(map(int, numbers))
    is_counting = values == list(range(len(values)))
    is_rising = len(values) > 2 and values == sorted(set(values))
    stands_out = all(any("." in cell or "," in cell for cell in other) for other in below)
    # pandas heads unnamed columns 0, 1, 2 and so on, and its index with nothing.
    if (is_counting or is_rising) and not row[0]:
        return True
    if is_counting and (stands_out or len(values) > 4):
        return True
    if (is_counting and len(values) > 1) or (is_rising and stands_out):
        raise InputError(
            f"The first row of {source} ({', '.join(row[:4])}…) could be a header or data. "
            "Start the file with a header of names that are not numbers."
        )
    return False

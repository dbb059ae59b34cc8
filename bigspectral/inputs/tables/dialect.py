"""How a delimited file is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from bigspectral.inputs.errors import InputError

#: Words that stand for numbers, in lower case.
_WORDS = {"true": 1.0, "false": 0.0}
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>"}

_SEPARATORS = ",\t;| "
# Enough to get past a title and notes, and to see each column's kind.
_SAMPLE_ROWS = 200
_NUMBER = re.compile(
    r"[-+−]?(\d+([.,\xa0\u202f]\d+)*\.?|[.,]\d+|inf)(e[-+]?\d+)?|true|false", re.IGNORECASE
)
_WITH_COMMA = re.compile(r"[-+−]?[\d\xa0\u202f]*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2},\d{3}")
#: Thousands that cannot be decimals, as a second separator follows.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}((,\d{3})+(\.\d*)?|\.\d*)")
#: The minus sign, and the unbreakable spaces that group thousands.
_PLAIN = str.maketrans("−", "-", "\xa0\u202f")
_SWAPPED = str.maketrans(",.", ".,")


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
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=strict)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def to_number(cell: str, decimal_comma: bool) -> float | None:
    """A cell's value, NaN if it is missing, or None if it is text or could be read two ways."""
    word = cell.strip().lower().translate(_PLAIN)
    if word in MISSING or word in _WORDS:
        return _WORDS.get(word, np.nan)
    word = word.translate(_SWAPPED) if decimal_comma else word
    word = word.replace(",", "") if "," in word and _GROUPED.fullmatch(word) else word
    try:
        return None if "_" in word else float(word)
    except ValueError:
        return None


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_number(cell)


def sample_rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the number of the line that ends it."""
    reader = split(lines, separator)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    try:
        return list(islice((item for item in rows if any(item[1])), _SAMPLE_ROWS))
    except csv.Error:  # Under the wrong separator, a long line is one overlong cell.
        return []


def _width(rows: list[list[str]]) -> int:
    numeric = [row for row in rows if any(map(is_number, row))]
    return Counter(map(len, numeric or rows)).most_common(1)[0][0] if rows else 0


def _evidence(rows: list[list[str]]) -> int:
    """How much of the text a separator turns into numbers."""
    if _width(rows) < 2:
        return 0
    return sum(len(cell) for row in rows for cell in row[:50] if is_number(cell))


def find_dialect(
    lines: list[str], source: str, named: Collection[str], header: bool | None
) -> Dialect:
    """The layout of a file that starts with these lines. `named` are columns the user asked for."""
    samples = {
        s: sample_rows(lines, s) for s in _SEPARATORS if s == "," or any(s in x for x in lines)
    }
    evidence = {s: _evidence([row for _, row in sample]) for s, sample in samples.items()}
    if any(evidence[s] for s in evidence if s != " "):
        evidence.pop(" ", None)  # Spaces and numbers also occur inside a column of text.
    separator = max(evidence, key=evidence.__getitem__)
    if not (sample := samples[separator]):
        raise InputError(f"{source} holds no rows.")
    rows = [row for _, row in sample]
    width = _width(rows)
    first, is_header = _find_top(rows, separator, width, set(named), header, source)
    # Above two columns between commas, one word may be the heading of numbers such as 1,5.
    is_pair = (separator, width, header, is_header) == (",", 2, None, False)
    if (
        is_pair
        and first
        and all("".join(row).isdecimal() for row in rows[first:])
        and rows[first - 1][0][:1] not in "#%"
    ):
        first, is_header = first - 1, True
    names, body, n_skipped = None, rows[first:], 0
    if 0 < first < len(rows):
        n_skipped = sample[first][0] - 1 - "".join(rows[first]).count("\n")
    if is_header:
        (n_skipped, names), body = sample[first], body[1:]
        names = _column_names(names, width, f"Line {n_skipped} of {source}")
    decimal_comma = has_decimal_commas([cell for row in body for cell in row[:1000]])
    unnamed = [place for place in range(1, width) if not (names and names[place])]
    padding = {place for place in unnamed if not any("".join(r[place : place + 1]) for r in body)}
    return Dialect(separator, decimal_comma, names, width, n_skipped, frozenset(padding))


def has_decimal_commas(cells: list[str]) -> bool:
    commas = [cell for cell in cells if "," in cell and _WITH_COMMA.fullmatch(cell)]
    # "1,234" alone could be either; "0,5" or "1,25" can only be a decimal.
    if all(map(_THOUSANDS.fullmatch, commas)):
        return False
    points = [cell for cell in cells if "." in cell and "," not in cell and is_number(cell)]
    return all(_THOUSANDS.fullmatch(cell.replace(".", ",", 1)) for cell in points)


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


def _find_top(
    rows: list[list[str]],
    separator: str,
    width: int,
    named: set[str],
    header: bool | None,
    source: str,
) -> tuple[int, bool]:
    """The table's first row, and whether that names the columns. Any rows above are a title."""
    full = (i for i, row in enumerate(rows) if len(row) == width and _has_values(row))
    first = next(full, len(rows))
    if header is False:
        return next((i for i in range(first) if len(rows[i]) == width > 1), first), False
    # Comments, and words between spaces, are a header only if they fit and come last.
    is_prose = [separator == " " or row[0][:1] in ("#", "%") for row in rows[:first]]
    above = [
        i for i in range(first) if not is_prose[i] or (i + 1 == first and _fits(rows[i], width))
    ]
    # The first heading is not counted, as it is often blank.
    headings = {i: sum(map(bool, rows[i][1:width])) for i in above}
    best = max(above, key=lambda i: (_fits(rows[i], width), headings[i]), default=None)
    if best is not None and (first == len(rows) or 2 * (1 + headings[best]) > width):
        return best, True
    if first == len(rows):
        raise InputError(f"{source} holds no rows.")
    # A title may have numbers too, in lines such as "Year,2021".
    for i, row in enumerate(rows[first:20], first):
        if len(row) == width and all(map(_is_text, row)):
            return i, True
        if not _is_text(row[0]) or any(row[2:]):
            break
    if header or _is_header(rows[first], rows[first + 1 :], named, source):
        return first, True
    # Text above rows of numbers is a title, but a number there is a row that is cut short.
    return (0 if any(is_number(rows[i][0]) for i in range(first)) else first), False


def _has_values(row: list[str]) -> bool:
    """Whether a row has a number, or nothing after its id but marks of missing ones."""
    cells = row[1:] or row
    return any(map(is_number, row)) or (any(cells) and not any(map(_is_text, cells)))


def _fits(row: list[str], width: int) -> bool:
    """Whether a row has a cell for each column, or for each but a first one of row names."""
    count = len(row) - (row[0] == "#")
    return count == width or (count == width - 1 > 1 and row[0][:1] != "#")


def _is_header(row: list[str], below: list[list[str]], named: set[str], source: str) -> bool:
    """Whether a row with numbers in it is a header all the same."""
    below = [other for other in below if len(other) == len(row)]
    places = [place for place, cell in enumerate(row) if is_number(cell)]
    n_words = sum(
        _is_text(cell) and any(is_number(other[place]) for other in below)
        for place, cell in enumerate(row)
    )
    if n_words > len(places) or any(_is_text(cell) for cell in named.intersection(row)):
        return True
    verdict: bool | None = False
    if below and len(places) > 1:
        # pandas heads its index with nothing.
        has_corner = n_words > 0 or (not row[0] and all(other[0] for other in below))
        numbers = [[line[place] for place in places[:1000]] for line in [row, *below]]
        verdict = _judge_numbers(numbers, has_corner)
    if n_words and not verdict:  # A heading, or a bad cell in the first row of data.
        verdict = all(row[place].isdecimal() for place in places) or None
    if verdict is None:
        raise InputError(
            f"The first row of {source} ({', '.join(row[:4])}…) could be a header or data. "
            "Say which with header=True or header=False."
        )
    return verdict


def _judge_numbers(rows: list[list[str]], has_corner: bool) -> bool | None:
    """Whether the first row is a header, by how it differs from the rest; None if in doubt."""
    cells = [[cell.replace(",", ".") for cell in row] for row in rows]
    table = np.array([[to_number(cell, False) for cell in row] for row in cells], float)
    table[~(np.abs(table) < 1e300)] = np.nan
    first, rest, steps, width = table[0], table[1:], np.diff(table), table.shape[1]
    is_ordered: Any = (steps > 0).all(axis=1) | (steps < 0).all(axis=1)
    is_even = is_ordered & (np.ptp(steps, axis=1) <= 0.02 * np.abs(steps).max(axis=1))
    is_whole = all(cell.isdecimal() for cell in cells[0])
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    # The ways in which headings stand out: 0, 1, 2; wavelengths; years; another range of values.
    is_counting = is_whole and (first == np.arange(width)).all()
    is_only_whole = is_whole and all("." in "".join(row) for row in cells[1:])
    is_only_even = is_even[0] and width > 2 and is_even[1:].mean() < 0.02
    is_only_ordered = is_ordered[0] and is_ordered[1:].mean() < 0.02
    are_years = is_whole and is_ordered[0] and (np.abs(first - 2000) < 100).all()
    is_apart = len(rest) >= 10 and (np.maximum(low - first, first - high) > high - low).all()
    if (
        (has_corner and (is_only_whole or is_only_even or (is_whole and is_ordered[0])))
        or (is_counting and (is_only_whole or width > 4))
        or (is_only_even and (width > 7 or is_apart))
    ):
        return True
    is_doubtful = (
        is_counting
        or is_apart
        or (has_corner and is_whole and len(set(first)) == width)
        or (are_years and (np.abs(rest - 2000) < 200).mean() < 0.9)
        or (is_only_whole and is_ordered[0] and width > 2)
        or (is_only_even and width > 4)
        or (is_only_ordered and width > 7)
    )
    return None if is_doubtful else False

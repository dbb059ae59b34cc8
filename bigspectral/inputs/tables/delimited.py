"""CSV and TSV. Text cannot be entered in the middle, so it is parsed once into a scratch file."""

import csv
import json
import re
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import IO

import numpy as np

from bigspectral.inputs.binary import Scratch
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection, find_columns
from bigspectral.inputs.tables.dialect import MISSING, WORDS, Dialect, find_dialect, split
from bigspectral.inputs.tables.schema import not_numbers, split_columns
from bigspectral.inputs.text import BATCH_CHARACTERS, open_text, read_lines

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def _batches(text: IO[str]) -> Iterator[list[str]]:
    while lines := read_lines(text):
        # An odd number of quotes means that a cell goes on, unless it never ends.
        quotes, extra = sum(line.count('"') for line in lines), 0
        while quotes % 2 and extra < BATCH_CHARACTERS and (more := read_lines(text, 0)):
            lines += more
            quotes, extra = quotes + more[0].count('"'), extra + len(more[0])
        yield lines


def _start(text: IO[str], source: str, named: list[str]) -> tuple[Dialect, Iterator[list[str]]]:
    """The file's layout, and its lines after the header."""
    batches = _batches(text)
    lines = next(batches, [])
    while len(lines) < 5 and (more := next(batches, None)):
        lines += more
    if any("\0" in line for line in lines):
        raise InputError(f"{source} is not UTF-8 text. Save it as UTF-8.")
    dialect = find_dialect(lines, source, named)
    return dialect, chain([lines[dialect.n_skipped :]], batches)


class _Parser:
    """Turns lines into numbers and ids."""

    def __init__(self, dialect: Dialect, selection: Selection, source: str) -> None:
        self.dialect, self.source = dialect, source
        used = [place for place in range(dialect.width) if place not in dialect.padding]
        if dialect.names is None:
            self.names = [str(place) for place in range(dialect.width)]
            selection = Selection(**{**vars(selection), "expected": None})
        else:
            self.names = dialect.names
        places, id_place = split_columns([self.names[place] for place in used], selection, source)
        self.features = [used[place] for place in places]
        self.id_place = None if id_place is None else used[id_place]
        self.line = dialect.n_skipped
        #: How many of the latest rows held nothing but separators.
        self.n_blank = 0

    def parse(self, lines: list[str]) -> tuple[np.ndarray, list[str]]:
        try:
            parsed = self._parse_plain(lines)
            self.n_blank = 0
        except ValueError:
            parsed = self._parse_cells(lines)
        self.line += len(lines)
        return parsed

    def _parse_plain(self, lines: list[str]) -> tuple[np.ndarray, list[str]]:
        """NumPy's fast parser, which raises on anything but ordinary numbers."""
        dialect = self.dialect
        if (
            dialect.decimal_comma
            or self.id_place in self.features
            or not any(map(str.strip, lines))
        ):
            raise ValueError
        if sum(line.count('"') for line in lines) % 2:
            raise ValueError
        ids: list[str] = []
        others = set(range(dialect.width)).difference(self.features)
        converters: dict[int, Callable] = dict.fromkeys(others, len)
        converters |= dict.fromkeys(dialect.padding, [""].index)  # Raises on any other cell.
        if self.id_place is not None:
            converters[self.id_place] = lambda cell: ids.append(cell) or 0  # type: ignore[func-returns-value]
        separator = None if dialect.separator == " " else dialect.separator
        options = {"comments": None, "quotechar": '"', "ndmin": 2, "converters": converters}
        values = np.loadtxt(lines, delimiter=separator, **options)  # type: ignore[call-overload]
        if values.shape[1] != dialect.width:
            raise ValueError
        return values.take(self.features, axis=1), ids

    def _parse_cells(self, lines: list[str]) -> tuple[np.ndarray, list[str]]:
        reader = split(lines, self.dialect.separator, strict=True)
        rows, ids = [], []
        try:
            for cells in reader:
                line = self.line + reader.line_num
                if any(map(str.strip, cells)):
                    self._check_width(cells, line)
                    rows.append([self._number(cells[p], p, line) for p in self.features])
                    ids += [] if self.id_place is None else [cells[self.id_place]]
                    self.n_blank = 0
                elif self.id_place is None and len(cells) >= self.dialect.width:
                    # With no id to tell, this may be a row of missing values that others count.
                    rows.append([np.nan] * len(self.features))
                    self.n_blank += 1
        except csv.Error as error:
            place = f"Line {self.line + reader.line_num} of {self.source}"
            raise InputError(f"{place} is cut off or badly quoted: {error}.") from None
        return np.array(rows, float).reshape(len(rows), len(self.features)), ids

    def _check_width(self, cells: list[str], line: int) -> None:
        width, padding = self.dialect.width, self.dialect.padding
        filled = [
            p for p in (*padding, *range(width, len(cells))) if "".join(cells[p : p + 1]).strip()
        ]
        if filled or not padding.issuperset(range(len(cells), width)):
            raise InputError(
                f"Line {line} of {self.source} has {max(filled, default=len(cells) - 1) + 1} "
                f"cell(s), but the table has {width - len(padding)} column(s)."
            )

    def _number(self, cell: str, place: int, line: int) -> float:
        word = cell.strip().lower().replace("−", "-")
        if word in MISSING:
            return np.nan
        if word in WORDS:
            return WORDS[word]
        mark, other = ",." if self.dialect.decimal_comma else ".,"
        if other not in word and "_" not in word:
            with suppress(ValueError):
                return float(word.replace(mark, "."))
        if word.lstrip("+-").replace(",", "").replace(".", "").isdecimal():
            raise InputError(
                f"Line {line} of {self.source} has {cell!r} in column {self.names[place]!r}, where "
                f"{other!r} could mark decimals or thousands. Write numbers in the form 1234.5."
            )
        raise not_numbers([self.names[place]], self.source, f" (line {line} has {cell[:40]!r})")


def _narrowest(values: np.ndarray) -> np.ndarray:
    """The values in the smallest type that changes none, to save scratch disk."""
    with np.errstate(all="ignore"):
        for dtype in (np.uint8, np.float32):
            if np.array_equal(narrow := values.astype(dtype), values, equal_nan=True):
                return narrow
    return values


class DelimitedRows(Rows):
    selects_columns = True

    def __init__(self, location: Location, selection: Selection) -> None:
        self.scratch, self.starts = Scratch(), [0]
        #: For each batch: the offset and type of its values, and the offset and size of its ids.
        self.batches: list[tuple[int, np.dtype, int, int]] = []
        asked = [selection.id_column, *(selection.columns or selection.expected or ())]
        with open_text(location) as text:
            dialect, batches = _start(text, location.name, list(map(str, asked)))
            parser = _Parser(dialect, selection, location.name)
            for values, ids in map(parser.parse, batches):
                values, names = _narrowest(values), json.dumps(ids).encode()
                offsets = self.scratch.append(values), self.scratch.append(names)
                self.batches.append((offsets[0], values.dtype, offsets[1], len(names)))
                self.starts.append(self.starts[-1] + len(values))
        if parser.n_blank:
            message = f"Left out {parser.n_blank:,} empty row(s) at the end of {location.name}."
            warnings.warn(message, stacklevel=2)
        self.shape = (self.starts[-1] - parser.n_blank, len(parser.features))
        self.dtype = np.result_type(*{batch[1] for batch in self.batches})
        self.has_ids = parser.id_place is not None
        if dialect.names is not None:
            self.columns = tuple(dialect.names[place] for place in parser.features)
        last = self.ids(max(self.shape[0] - 1, 0), self.shape[0])
        if last is not None and _TOTAL.fullmatch("".join(last)):
            raise InputError(
                f"The last row of {location.name} has the id {last[0]!r}, like a row of totals. "
                "Remove it, or move it up if it is data."
            )

    def _spans(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Each batch that these rows touch, with their range inside it."""
        stop = min(stop, self.shape[0])
        while start < stop:
            batch = bisect_right(self.starts, start) - 1
            first, end = self.starts[batch], min(stop, self.starts[batch + 1])
            yield batch, start - first, end - first
            start = end

    def read(self, start: int, stop: int) -> np.ndarray:
        pieces = [np.empty((0, self.shape[1]), self.dtype)]
        for batch, first, end in self._spans(start, stop):
            offset, dtype = self.batches[batch][:2]
            offset += first * self.shape[1] * dtype.itemsize
            pieces.append(self.scratch.get(offset, (end - first, self.shape[1]), dtype))
        return np.concatenate(pieces)

    def ids(self, start: int, stop: int) -> np.ndarray | None:
        if not self.has_ids:
            return None
        names = []
        for batch, first, end in self._spans(start, stop):
            stored = self.scratch.get(*self.batches[batch][2:], np.uint8)
            names += json.loads(stored.tobytes())[first:end]
        return np.array(names, object)


def open_csv(location: Location, selection: Selection) -> Rows:
    return DelimitedRows(location, selection)


def read_column(location: Location, choose: Callable[[list[str]], str]) -> np.ndarray:
    """One column as text."""
    with open_text(location) as text:
        dialect, batches = _start(text, location.name, [])
        names = dialect.names or [str(place) for place in range(dialect.width)]
        [place] = find_columns([choose(names)], names, len(names))
        rows = filter(None, split(chain.from_iterable(batches), dialect.separator))
        return np.array([row[place].strip() for row in rows], object)

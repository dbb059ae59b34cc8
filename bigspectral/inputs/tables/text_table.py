"""Delimited text, a passage at a time: parsed by Arrow, or cell by cell where it objects."""

import csv
import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice

import pyarrow as pa
import pyarrow.csv

from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.tables.dialect import MISSING, Dialect, split

#: Characters read at a time.
PASSAGE = 1 << 20
#: Arrow pays for each column of each passage, so long lines come this many at a time if they can.
_FEWEST_LINES = 1000
_MOST_PASSAGES = 16
#: Arrow splits at each single space.
_UNEVEN = (b"  ", b"\n ", b" \n", b" \r")
_NULLS = sorted({form for word in MISSING for form in (word, word.upper(), word.title())} | {"NaN"})


@dataclass(frozen=True)
class Passage:
    #: How many lines of the file come before it.
    offset: int
    text: str


def _passages(location: Location) -> Iterator[Passage]:
    offset, texts = 0, location.text_passages(PASSAGE)
    for text in texts:
        for _ in range(_MOST_PASSAGES):
            n_lines = text.count("\n") or text.count("\r")
            # An odd number of quotes means that a cell goes on, unless it never ends.
            is_open = '"' in text and text.count('"') % 2
            if not (is_open or n_lines < _FEWEST_LINES) or not (more := next(texts, "")):
                break
            text += more
        yield Passage(offset, text)
        offset += text.count("\n") or text.count("\r")


class TextTable:
    """A file whose layout `judge` finds from its first lines."""

    def __init__(self, location: Location, judge: Callable[[list[str]], Dialect]) -> None:
        self.location, self.source = location, location.name
        first = next(_passages(location), Passage(0, ""))
        lines = list(islice(io.StringIO(first.text, newline=""), _FEWEST_LINES))
        self.dialect = judge(lines)
        self.skipped = sum(map(len, lines[: self.dialect.n_skipped]))

    def passages(self) -> Iterator[Passage]:
        """The lines under the header."""
        passages = _passages(self.location)
        first = Passage(self.dialect.n_skipped, next(passages).text[self.skipped :])
        return (b for b in chain([first], passages) if b.text and not b.text.isspace())

    def parse(self, passage: Passage, types: Mapping[int, pa.DataType]) -> pa.Table | None:
        """The columns at these positions, in these types; None if any line is out of order."""
        dialect, data = self.dialect, passage.text.encode()
        is_quoted = b'"' in data
        if is_quoted and data.count(b'"') % 2:
            return None
        types = {**types, **dict.fromkeys(dialect.padding, pa.null())}
        names = list(map(str, range(dialect.width)))
        if dialect.separator == " ":
            data = data.replace(b"\t", b" ")
            if b" " in (data[:1], data[-1:]) or any(gap in data for gap in _UNEVEN):
                if is_quoted:
                    return None
                data = b"\n".join([b" ".join(line.split()) for line in data.splitlines()])
        try:
            return pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pa.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=is_quoted),
                pa.csv.ConvertOptions(
                    column_types={names[place]: kind for place, kind in types.items()},
                    include_columns=[names[place] for place in types],
                    null_values=_NULLS,
                    decimal_point="," if dialect.decimal_comma else ".",
                ),
            )
        except pa.ArrowInvalid:
            return None

    def records(self, passage: Passage) -> Iterator[tuple[int, list[str]]]:
        """Each row's line and cells. Raises at a row that does not fit the table."""
        width, padding = self.dialect.width, self.dialect.padding
        reader = split(io.StringIO(passage.text, newline=""), self.dialect.separator, strict=True)
        try:
            for cells in reader:
                line = passage.offset + reader.line_num
                if len(cells) < width and not any(map(str.strip, cells)):
                    continue
                places = (*padding, *range(width, len(cells)))
                surplus = [p for p in places if p < len(cells) and cells[p].strip()]
                if surplus or not padding.issuperset(range(len(cells), width)):
                    count = max(surplus, default=len(cells) - 1) + 1
                    raise InputError(
                        f"Line {line} of {self.source} has {count} cell(s), "
                        f"but the table has {width - len(padding)} column(s)."
                    )
                yield line, cells
        except csv.Error as error:
            place = f"Line {passage.offset + reader.line_num} of {self.source}"
            raise InputError(f"{place} is cut off or badly quoted: {error}.") from None

"""Edge lists in text, Parquet and data frames."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.location import Location
from bigspectral.inputs.matrix_kinds import SOURCE, TARGET
from bigspectral.inputs.networks.edges import Edges, MixedNames, as_ends, edge_matrix
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import find_columns
from bigspectral.inputs.sparse import BATCH
from bigspectral.inputs.tables.arrow import numpy_type, to_numpy
from bigspectral.inputs.tables.columns import UNNAMED
from bigspectral.inputs.tables.dialect import (
    MISSING,
    Dialect,
    has_decimal_commas,
    is_number,
    sample_rows,
    to_number,
)
from bigspectral.inputs.tables.text_table import Passage, TextTable

_WEIGHT = re.compile(r"(edge[\W_]?)?weights?|w|value|count|strength", re.IGNORECASE)
#: The ends, a weight and a time. More columns of numbers need their ends named.
_MOST_UNNAMED = 4
#: Among names, `#tag` may be a node. Among numbers, any such line is a comment.
_SURE_COMMENT = re.compile(r"^[#%]([#% \t][^\r\n]*)?(?=[\r\n]|\Z)", re.MULTILINE)
_ANY_COMMENT = re.compile(r"^[#%][^\r\n]*", re.MULTILINE)


@dataclass(frozen=True)
class EdgeColumns:
    """The options of `open_graph` that choose among a table's columns."""

    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | bool | None = None
    header: bool | None = None

    def find(
        self, names: Sequence[str] | None, count: int, numeric: set[int], table: str
    ) -> tuple[list[int], list[str | int]]:
        """The positions of the source, the target and any weight; and what else could weigh."""

        def given(column: Any, usual: re.Pattern) -> int | None:
            if column is not None:
                return None if column is False else find_columns([column], names, count)[0]
            return next(
                (p for p, name in enumerate((names or ())[:count]) if usual.fullmatch(name)), None
            )

        found = [given(self.source, SOURCE), given(self.target, TARGET)]
        if found == [None, None] and count > _MOST_UNNAMED and numeric >= set(range(1, count)):
            raise InputError(
                f"{table} has {count:,} columns, and could be a matrix or an edge list. For an "
                "edge list, give source_column=0. For a matrix, pass what open_rows makes of it, "
                "or fit a square one with affinity='precomputed'."
            )
        weight = given(self.weight, _WEIGHT)
        free = [p for p in range(count) if p not in (*found, weight)]
        free = [p for p in free if not (names and UNNAMED.fullmatch(names[p]))]
        ends = [free.pop(0) if place is None and free else place for place in found]
        if None in ends or ends[0] == ends[1]:
            raise InputError(f"{table} needs two columns of nodes to be an edge list.")
        places = [place for place in (*ends, weight) if place is not None]
        if weight is not None or self.weight is False:
            return places, []
        if names is None and len(free) == 1:
            return places + free, []
        return places, [names[place] if names else place for place in free if place in numeric]


def _read(batches: Callable[[bool], Iterator[Edges]], source: str, unused: list[Any]) -> Rows:
    try:
        rows = edge_matrix(batches(False), source)
    except MixedNames:
        rows = edge_matrix(batches(True), source)
    if unused:
        rows.notes = (
            f"Every edge has weight 1. To weigh them by {listed(unused, 5)}, "
            f"give weight_column={unused[0]!r}.",
        )
    return rows


def _typed_edge_list(
    schema: pa.Schema,
    scan: Callable[[list[int]], Iterator[Sequence[pa.Array]]],
    options: EdgeColumns,
    source: str,
    is_named: bool = True,
) -> Rows:
    """From a table of which `scan` yields the columns at some positions, a batch at a time."""
    numeric = {place for place, kind in enumerate(schema.types) if numpy_type(kind) is not None}
    places, unused = options.find(schema.names if is_named else None, len(schema), numeric, source)
    if places[2:] and places[2] not in numeric:
        kind = schema.types[places[2]]
        raise InputError(f"The weights of {source}, {schema.names[places[2]]!r}, are {kind}.")

    def batches(as_names: bool) -> Iterator[Edges]:
        start = 0
        for columns in scan(places):
            weights = to_numpy(columns[2]).astype(float) if places[2:] else None
            place_of = partial(lambda first, row: f"Row {first + row} of {source}", start)
            sources, targets = as_ends(list(columns[:2]), as_names)
            yield Edges(sources, targets, weights, place_of)
            start += len(columns[0])

    return _read(batches, source, unused)


def parquet_edge_list(location: Location, options: EdgeColumns) -> Rows:
    from bigspectral.inputs.tables.parquet import Dataset

    data = Dataset(location)

    def scan(places: list[int]) -> Iterator[Sequence[pa.Array]]:
        return (b.columns for b in data.scan([data.schema.names[p] for p in places], BATCH))

    return _typed_edge_list(data.schema, scan, options, location.name)


def frame_edge_list(frames: Callable[[], Iterable[Any]], options: EdgeColumns) -> Rows:
    """From a table that `frames` yields as one pandas frame or several."""
    from bigspectral.inputs.tables.frames import to_arrow

    def scan(places: list[int]) -> Iterator[Sequence[pa.Array]]:
        for frame in frames():
            for start in range(0, len(frame), BATCH):
                yield [to_arrow(frame.iloc[start : start + BATCH, place]) for place in places]

    head = next(iter(frames())).iloc[:1000]
    schema = pa.schema([(str(name), to_arrow(column).type) for name, column in head.items()])
    is_named = list(head.columns) != list(range(head.shape[1]))
    return _typed_edge_list(schema, scan, options, "the table", is_named)


def _names_ends(row: list[str]) -> bool:
    return any(map(SOURCE.fullmatch, row)) and any(map(TARGET.fullmatch, row))


def _split(lines: list[str]) -> tuple[str, int, list[tuple[int, list[str]]]]:
    """The separator under which most lines have one number of cells, that number, and the rows."""
    samples = {separator: sample_rows(lines, separator) for separator in "\t,;| "}
    shapes = {}
    for separator, sample in samples.items():
        widths = Counter(len(row) for _, row in sample if len(row) > 1)
        shapes[separator] = (widths.most_common(1) or [(0, 0)])[0]
    # Spaces also occur inside names, so any other separator that most lines have comes first.
    best = max(shapes, key=lambda s: shapes[s][1] * (0.6 if s == " " else 1))
    return best, shapes[best][0], samples[best]


def _without_missing(names: pa.Array) -> pa.Array:
    """Among numbers, NA is no node's name."""
    is_missing = pa.compute.is_in(pa.compute.ascii_lower(names), pa.array(MISSING, names.type))
    return pa.compute.if_else(is_missing, None, names)


class _TextEdges:
    """An edge list in a text file, which may have comments."""

    def __init__(self, location: Location, options: EdgeColumns) -> None:
        self.source, self.options = location.name, options
        self.table = TextTable(location, self._judge)
        dialect = self.table.dialect
        count = dialect.width - len(dialect.padding)
        self.places, self.unused = options.find(dialect.names, count, self.numeric, self.source)
        if dialect.names is None and options.weight is None and set(self.places[2:]) - self.numeric:
            self.places.pop()  # Such as the {} that networkx writes after an edge.

    def _judge(self, lines: list[str]) -> Dialect:
        if self.options.weight is None and any("'weight': " in line for line in lines):
            raise InputError(
                f"{self.source} has its weights inside Python dictionaries. Save it with "
                "networkx.write_weighted_edgelist, or ignore them with weight_column=False."
            )
        data = [line.split()[0] for line in lines if line.strip() and line[0] not in "#%"]
        are_numbers = 2 * sum(word[0].isdigit() for word in data) > len(data)
        self.comment = _ANY_COMMENT if are_numbers else _SURE_COMMENT
        separator, width, sample = _split([self.comment.sub("", line) for line in lines])
        if not width:
            problem = "needs two nodes on each line" if sample else "holds no edges"
            raise InputError(f"{self.source} {problem}.")
        full = [(line, row) for line, row in sample if len(row) == width and any(row[1:])]
        known = [i for i, (_, row) in enumerate(full[:10]) if _names_ends(row)]
        full = full[known[0] :] if known and self.options.header is not False else full
        (line, first), below = (full or sample)[0], [row for _, row in full[1:]]
        columns = list(enumerate(zip(*(below or [first]), strict=False)))
        self.numeric = {
            p for p, cells in columns if 2 * sum(map(is_number, cells)) > sum(map(bool, cells))
        }
        names = [first[0].lstrip("#%"), *first[1:]]
        is_header = self._is_header(names) if self.options.header is None else self.options.header
        self.first = None if is_header or self.options.header is not None else first[:2]
        # Lines above are a title, unless they could be edges that are cut short.
        above = [row[0] for number, row in sample if number < line]
        if not is_header and (any(map(is_number, above)) or not self.numeric):
            line = 1
        padding = {p for p, cells in columns if p > 1 and not any(cells) and not first[p]}
        comma = has_decimal_commas([cell for row in below for cell in row])
        layout = names if is_header else None, width, line - (not is_header), frozenset(padding)
        return Dialect(separator, comma, *layout)

    def _is_header(self, row: list[str]) -> bool:
        asked = {self.options.source, self.options.target, self.options.weight}
        if any(cell in asked and not cell.isdecimal() for cell in row):
            return True
        if _names_ends(row):
            return True
        headings = [row[place] for place in self.numeric if row[place]]
        return bool(headings) and not any(map(is_number, headings))

    def batches(self, as_names: bool) -> Iterator[Edges]:
        types = dict(zip(self.places, (pa.string(), pa.string(), pa.float64()), strict=False))
        for passage in self.table.passages():
            if "#" in passage.text or "%" in passage.text:
                passage = Passage(passage.offset, self.comment.sub("", passage.text))
            table = self.table.parse(passage, types)
            if table is None or not to_numpy(pa.compute.binary_length(table[0])).all():
                ends, weights = self._parse_cells(passage)
            else:
                ends = table.columns[:2]
                weights = to_numpy(table[2]) if self.places[2:] else None
            ends = as_ends(ends, as_names, are_text=True)
            if not pa.types.is_integer(ends[0].type) and self.numeric >= set(self.places[:2]):
                ends = [_without_missing(column) for column in ends]
            yield Edges(ends[0], ends[1], weights, partial(self._place_of, passage))

    def _records(self, passage: Passage) -> Iterator[tuple[int, list[str]]]:
        return (record for record in self.table.records(passage) if "".join(record[1]).strip())

    def _parse_cells(self, passage: Passage) -> tuple[list[pa.Array], np.ndarray | None]:
        records = list(self._records(passage))
        ends = [pa.array([cells[p] for _, cells in records], pa.string()) for p in self.places[:2]]
        if not self.places[2:]:
            return ends, None
        comma = self.table.dialect.decimal_comma
        weights = [to_number(cells[self.places[2]], comma) for _, cells in records]
        if None in weights:
            line, cells = records[weights.index(None)]
            raise InputError(
                f"Line {line} of {self.source} has {cells[self.places[2]][:40]!r} as its weight."
            )
        return ends, np.array(weights, float)

    def _place_of(self, passage: Passage, row: int) -> str:
        return f"Line {next(islice(self._records(passage), row, None))[0]} of {self.source}"


def text_edge_list(location: Location, options: EdgeColumns) -> Rows:
    edges = _TextEdges(location, options)
    rows = _read(edges.batches, location.name, edges.unused)
    # Among names, a header looks like any other edge, except that neither end occurs again.
    is_doubtful = edges.first and not edges.numeric and rows.shape[0] > 2
    if is_doubtful and rows.read(0, 2).nonzero()[1].tolist() == [1, 0]:
        raise InputError(
            f"The first row of {location.name} ({listed(edges.first or ())}) could be a header or "
            "an edge. Say which with header=True or header=False."
        )
    return rows

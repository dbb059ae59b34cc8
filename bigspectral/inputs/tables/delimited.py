"""CSV and TSV. Text cannot be entered in the middle, so it is parsed once into a scratch file."""

import re
import warnings
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import pyarrow as pa

from bigspectral.blocks.scratch import Scratch, Spool
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Opened, Selection
from bigspectral.inputs.tables.arrow import IdSpool, whole
from bigspectral.inputs.tables.columns import Columns
from bigspectral.inputs.tables.dialect import find_dialect, is_number, to_number
from bigspectral.inputs.tables.text_table import Passage, TextTable

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
#: Passages that are searched for other faults once one is found.
_SEARCHED_PASSAGES = 4


class DelimitedRows(Rows):
    is_parsed = True

    def __init__(self, table: TextTable, columns: Columns) -> None:
        self.table, self.chosen, scratch = table, columns, Scratch()
        self.values, ids = Spool(scratch), IdSpool(scratch)
        #: Rows of nothing but separators: in all, and among the latest rows.
        self.n_blank = self.n_trailing = n_incomplete = 0
        for passage in table.passages():
            values, names = self._parse(passage) or self._parse_cells(passage)
            if not self.values.tiles and columns.suspected_ids(partial(self._column, values)):
                self._refuse(passage)
            values = _narrowest(values)
            self.values.append(values)
            if values.dtype.kind == "f":
                n_incomplete += int(np.isnan(values).any(axis=1).sum())
            if names is not None:
                ids.append(names)
        if self.n_trailing:
            message = f"Left out {self.n_trailing:,} empty row(s) at the end of {table.source}."
            warnings.warn(message, stacklevel=2)
        self.shape = n, _ = (self.values.starts[-1] - self.n_trailing, len(columns.features))
        self.dtype = np.result_type(*{dtype for _, dtype in self.values.tiles} or [float])
        self.has_spacers = bool(n_incomplete == self.n_blank > self.n_trailing)
        self.columns = None if table.dialect.names is None else columns.feature_names
        self.read_ids = None if columns.id_place is None else ids.read
        if n and self.read_ids and _TOTAL.fullmatch(last := ids.read(n - 1, n)[0].as_py()):
            raise InputError(
                f"The last row of {table.source} has the id {last!r}, like a row of totals. "
                "Remove it, or move it up if it is data."
            )

    def _column(self, values: np.ndarray, place: int) -> np.ndarray:
        return values[:, self.chosen.features.index(place)]

    def _parse(self, passage: Passage) -> tuple[np.ndarray, pa.Array | None] | None:
        """The values and ids, if the passage holds only plain numbers and blanks."""
        features, id_place = self.chosen.features, self.chosen.id_place
        types = dict.fromkeys(features, pa.float64())
        types |= {} if id_place is None else {id_place: pa.string()}
        is_plain = features and id_place not in features
        if not is_plain or (table := self.table.parse(passage, types)) is None:
            return None
        [batch] = table.select(range(len(features))).combine_chunks().to_batches()
        values = batch.to_tensor(null_to_nan=True).to_numpy()
        if np.isnan(values[np.isnan(values[:, 0])]).all(axis=1).any():
            return None
        self.n_trailing = 0
        return values, None if id_place is None else whole(table[len(features)])

    def _parse_cells(self, passage: Passage) -> tuple[np.ndarray, pa.Array | None]:
        features, id_place = self.chosen.features, self.chosen.id_place
        rows, ids, comma = [], [], self.table.dialect.decimal_comma
        for _, cells in self.table.records(passage):
            is_blank = not any(map(str.strip, cells))
            # With no id to tell, a blank row may be one of missing values that others count.
            if is_blank and id_place is not None:
                continue
            self.n_blank += is_blank
            self.n_trailing = self.n_trailing + 1 if is_blank else 0
            rows.append([to_number(cells[place], comma) for place in features])
            ids += [] if id_place is None else [cells[id_place]]
            if None in rows[-1]:
                self._refuse(passage)
        values = np.array(rows, float).reshape(len(rows), len(features))
        return values, None if id_place is None else pa.array(ids, pa.string())

    def _refuse(self, faulty: Passage) -> None:
        """Raise one error for all that is wrong with the first passages and with this one."""
        table, comma = self.table, self.table.dialect.decimal_comma
        passages = {
            passage.offset: passage for passage in islice(table.passages(), _SEARCHED_PASSAGES)
        }
        passages[faulty.offset] = faulty
        records = [r for b in passages.values() for r in table.records(b) if "".join(r[1]).strip()]
        unusable, heads = {}, {}
        for place in self.chosen.features:
            numbers = [to_number(cells[place], comma) for _, cells in records]
            if None not in numbers:
                heads[place] = np.array(numbers)
                continue
            heads[place] = np.array([cells[place] for _, cells in records], object)
            line, cells = records[numbers.index(None)]
            if is_number(cell := cells[place].strip()) and len(re.findall("[.,]", cell)) == 1:
                raise InputError(
                    f"Line {line} of {table.source} has {cell!r} in column "
                    f"{self.chosen.names[place]!r}, where {'.' if comma else ','!r} could mark "
                    "decimals or thousands. Write numbers in the form 1234.5."
                )
            unusable[place] = f"does not hold numbers (line {line} has {cell[:40]!r})"
            if 4 * numbers.count(None) < len(numbers):
                unusable[place] = (
                    f"holds numbers, but line {line} has {cell[:40]!r}; mend or drop it"
                )
                heads[place] = np.array(numbers, float)
        self.chosen.check(unusable, heads.__getitem__)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.values.read(start, min(stop, self.shape[0])).astype(self.dtype, copy=False)


def _narrowest(values: np.ndarray) -> np.ndarray:
    """The values in the smallest type that changes none, to save scratch disk."""
    with np.errstate(all="ignore"):
        for dtype in (np.uint8, np.float32):
            # The first row settles it for most tables.
            parts = (values[:1], values)
            if all(np.array_equal(part.astype(dtype), part, equal_nan=True) for part in parts):
                return values.astype(dtype)
    return values


def open_table(location: Location, selection: Selection) -> tuple[TextTable, list[str]]:
    """The file, and its columns' names or else their numbers."""
    asked = [selection.id_column, *(selection.columns or selection.expected or ())]
    named = set(map(str, [*asked, *(selection.exclude or ())]))
    judge = partial(find_dialect, source=location.name, named=named, header=selection.header)
    table = TextTable(location, judge)
    return table, table.dialect.names or list(map(str, range(table.dialect.width)))


def open_csv(location: Location, selection: Selection) -> Opened:
    selection.allow(location.name, "id_column", "header")
    table, names = open_table(location, selection)
    if table.dialect.names is None:
        selection = replace(selection, expected=None)
    columns = Columns.choose(names, selection, location.name, ignored=list(table.dialect.padding))
    return DelimitedRows(table, columns), columns.rest

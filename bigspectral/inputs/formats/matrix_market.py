"""Matrix Market files. SciPy would read the entries all at once, so they are streamed here."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, RawArray, Scratch
from bigspectral.inputs.dense import ArrayRows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.files import COMPRESSIONS
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection
from bigspectral.inputs.sparse import BATCH, Entries, ScatteredRows
from bigspectral.inputs.text import MAX_LINE, open_text, read_lines

#: The sign of an entry's mirror image; 0 if it has none.
_MIRRORS = {"general": 0, "symmetric": 1, "skew-symmetric": -1}


class _File:
    def __init__(self, location: Location) -> None:
        self.location = location
        with open_text(location) as text:
            banner, sizes = self._header(text)
        if len(banner) != 5 or banner[:2] != ["%%matrixmarket", "matrix"]:
            raise InputError(f"{location.name} does not start with a Matrix Market banner.")
        layout, field, symmetry = banner[2:]
        if field == "complex" or symmetry not in _MIRRORS:
            raise InputError(f"Complex data not supported: {location.name} is {field} {symmetry}.")
        self.is_dense, self.mirror = layout == "array", _MIRRORS[symmetry]
        self.n_fields = 1 if self.is_dense else 2 if field == "pattern" else 3
        self.shape = n, m = int(sizes[0]), int(sizes[1])
        dense_count = n * (n + self.mirror) // 2 if self.mirror else n * m
        self.count = dense_count if self.is_dense else int(sizes[2])
        is_packed = any(suffix in COMPRESSIONS for suffix in location.suffixes)
        if not 0 <= self.count <= location.size() * (MAX_DEFLATE_RATIO if is_packed else 1):
            raise self._miscounted()

    @staticmethod
    def _header(text: IO[str]) -> tuple[list[str], list[str]]:
        lines = iter(lambda: text.readline(MAX_LINE), "")
        banner = next(lines, "").lower().split()
        return banner, next((x for x in lines if x.strip() and x[0] != "%"), "").split()

    def _miscounted(self) -> InputError:
        return InputError(
            f"{self.location.name} is truncated or corrupt: "
            f"it does not hold the {self.count:,} entries that its header claims."
        )

    def numbers(self) -> Iterator[np.ndarray]:
        seen = 0
        with open_text(self.location) as text:
            self._header(text)
            while lines := read_lines(text, 4 * BATCH):
                if any(map(str.strip, lines)):
                    numbers = np.loadtxt(lines, comments="%", ndmin=2)
                    seen += len(numbers)
                    if seen > self.count or numbers.shape[1] != self.n_fields:
                        raise self._miscounted()
                    yield numbers
        if seen < self.count:
            raise self._miscounted()

    def entries(self) -> Iterator[Entries]:
        seen = 0
        for numbers in self.numbers():
            values = np.ones(len(numbers)) if self.n_fields == 2 else numbers[:, -1]
            if self.is_dense:
                rows, columns = self._triangle(seen + np.arange(len(values)))
            else:
                rows, columns = numbers[:, :2].astype(np.int64).T - 1
            seen += len(values)
            yield rows, columns, values
            if self.mirror:
                off = rows != columns
                yield columns[off], rows[off], self.mirror * values[off]

    def _triangle(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where these values of a lower triangle, listed column by column, belong."""
        n = self.shape[0]
        ends = np.cumsum(np.arange(n - (self.mirror < 0), 0, -1))
        columns = np.searchsorted(ends, places, side="right")
        return n - (ends[columns] - places), columns


def open_mtx(location: Location, selection: Selection) -> Rows:
    file = _File(location)
    if file.is_dense and not file.mirror:
        selection.allow(location.name, "feature_axis")
        scratch = Scratch()
        for numbers in file.numbers():
            scratch.append(numbers)
        array = RawArray(scratch, 0, file.shape, np.dtype(float), fortran=True)
        return ArrayRows(array, selection.feature_axis)
    selection.allow(location.name)
    nnz = file.count * (2 if file.mirror else 1)
    return ScatteredRows(file.entries, file.shape, float, nnz, location.reading)

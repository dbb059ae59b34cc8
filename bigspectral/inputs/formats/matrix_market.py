"""Matrix Market files. SciPy would hold all the entries at once, so it gets a passage at a time."""

import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from scipy.io import mminfo, mmread

from bigspectral.blocks.scratch import Scratch
from bigspectral.inputs.binary import MAX_DEFLATE_RATIO, RawArray
from bigspectral.inputs.dense import ArrayRows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import PIECE_BYTES, Rows
from bigspectral.inputs.sparse import Entries, sorted_rows

_HEADER = re.compile(r"(?:(?:%.*|\s*)\n)*+.*\n?")
_NUMERALS = b"0123456789+-.eE \t\r\n" + b"nanNaNinfInfinity"
_NO_ENTRY = re.compile(r"^[ \t\r]*(%.*)?\n", re.MULTILINE)


class MatrixMarket:
    def __init__(self, location: Location) -> None:
        self.name, passages = location.name, location.text_passages(PIECE_BYTES)
        first = next(passages, "")
        header = first[: _HEADER.match(first).end()]  # type: ignore[union-attr]
        n, d, self.count, self.layout, field, self.symmetry = mminfo(io.BytesIO(header.encode()))
        if field == "complex":
            raise InputError(f"Complex data not supported: {location.name} is complex.")
        self.shape, self.field = (n, d), "pattern" if field == "pattern" else "real"
        if self.layout == "array" and self.symmetry != "general":
            self.count = n * (n + (-1 if self.symmetry == "skew-symmetric" else 1)) // 2
        if not 0 <= self.count <= location.size() * MAX_DEFLATE_RATIO:
            raise self._miscounted()
        self.passages = chain([first[len(header) :]], passages)

    def _miscounted(self) -> InputError:
        return InputError(
            f"{self.name} is truncated or corrupt: "
            f"it does not hold the {self.count:,} entries that its header claims."
        )

    def _bodies(self) -> Iterator[tuple[str, int]]:
        """Passages of lines that each hold an entry, with their count."""
        seen = 0
        for passage in self.passages:
            passage += "" if passage.endswith("\n") else "\n"
            if passage[0] in "\r\n " or any(
                mark in passage for mark in ("%", "\n\n", "\n\r", "\n ")
            ):
                passage = _NO_ENTRY.sub("", passage)
            if count := passage.count("\n"):
                seen += count
                yield passage, count
        if seen != self.count:
            raise self._miscounted()

    def _parse(self, symmetry: str, sizes: tuple[int, ...], body: str) -> Any:
        banner = f"%%MatrixMarket matrix {self.layout} {self.field} {symmetry}"
        text = f"{banner}\n{' '.join(map(str, sizes))}\n{body}"
        # SciPy stops at a stray character or a surplus number, and would read 1,5 as 1.
        if stray := body.encode().translate(None, _NUMERALS):
            raise ValueError(f"its entries hold {stray[:1].decode('latin-1')!r}")
        n_fields = 1 if self.layout == "array" else 2 if self.field == "pattern" else 3
        if len(body.partition("\n")[0].split()) != n_fields:
            raise self._miscounted()
        try:
            return mmread(io.BytesIO(text.encode()), spmatrix=False)
        except ValueError as error:  # Its line numbers are those of the passage.
            raise ValueError(re.sub(r"^Line \d+: ", "", str(error))) from None

    def _entries(self, transpose: bool) -> Iterator[Entries]:
        for body, count in self._bodies():
            part = self._parse(self.symmetry, (*self.shape, count), body)
            yield (part.col, part.row, part.data) if transpose else (part.row, part.col, part.data)

    def rows(self, transpose: bool = False) -> Rows:
        shape = self.shape[::-1] if transpose else self.shape
        if self.layout == "coordinate":
            return sorted_rows(self._entries(transpose), shape, float)
        if self.symmetry != "general":
            body = "".join(body for body, _ in self._bodies())
            return ArrayRows(self._parse(self.symmetry, shape, body), (0,) if transpose else None)
        scratch = Scratch()
        for body, count in self._bodies():
            scratch.append(self._parse("general", (count, 1), body))
        order = "C" if transpose else "F"
        return ArrayRows(RawArray(scratch.open, 0, shape, np.dtype(float), order))

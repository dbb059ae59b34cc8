"""From edges in any order, between nodes with any names, to a symmetric sparse matrix."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute

from bigspectral.blocks.scratch import Scratch, Spool
from bigspectral.inputs.derived import name_rows
from bigspectral.inputs.errors import InputError
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.sparse import BATCH, Entries, sorted_rows
from bigspectral.inputs.tables.arrow import plain, to_numpy

#: Ids below this, or below four times the count of edges, are looked up in a table.
_TABLE_IDS = 1 << 22
_MOST_TABLE_IDS = 1 << 26


@dataclass(frozen=True)
class Edges:
    """Some edges. Their ends are columns of integers, or else of names."""

    sources: pa.Array
    targets: pa.Array
    weights: np.ndarray | None
    #: Where the edge with this number stands, such as "Line 7 of edges.csv".
    place_of: Callable[[int], str]

    def check(self) -> None:
        for ends in (self.sources, self.targets):
            is_text = not pa.types.is_integer(ends.type)
            if ends.null_count or (is_text and not to_numpy(pa.compute.binary_length(ends)).all()):
                first = next(i for i, name in enumerate(ends.to_pylist()) if name in (None, ""))
                raise InputError(f"{self.place_of(first)} has an empty name for a node.")
        if self.weights is not None:
            is_valid = (self.weights >= 0) & (self.weights < np.inf)
            if not is_valid.all():
                weight = self.weights[first := int(is_valid.argmin())]
                what = "no weight" if np.isnan(weight) else f"the weight {weight:g}"
                raise InputError(
                    f"{self.place_of(first)} has {what}, but weights must be finite and not "
                    "negative. To ignore them, give weight_column=False."
                )


class MixedNames(Exception):
    """Nodes that were integers until now have turned out to be names."""


class _Names:
    """Numbers names in the order of their first mention, and spools the edges as such numbers."""

    def __init__(self) -> None:
        self.known: pa.Array | None = None
        self.waiting: list[pa.Array] = []

    @property
    def is_used(self) -> bool:
        return self.known is not None

    def add(self, edges: Edges, ends: Spool) -> None:
        count = len(edges.sources)
        in_turn = np.arange(2 * count).reshape(2, -1).T.flatten()
        order = pa.Array.from_buffers(pa.int64(), 2 * count, [None, pa.py_buffer(in_turn)])
        self.waiting.append(pa.concat_arrays([edges.sources, edges.targets]).take(order))
        self.known = self.known or edges.sources[:0]
        # Each flush hashes all known names again, so it waits for as many new mentions.
        if sum(map(len, self.waiting)) > max(2 * BATCH, len(self.known)):
            self.flush(ends)

    def flush(self, ends: Spool) -> pa.Array:
        assert self.known is not None
        coded = pa.concat_arrays([self.known, *self.waiting]).dictionary_encode()
        if self.waiting:
            ends.append(to_numpy(coded.indices)[len(self.known) :].reshape(-1, 2))
        self.known, self.waiting = coded.dictionary, []
        return self.known


def edge_matrix(batches: Iterable[Edges], source: str, ids: Any = None) -> Rows:
    """Each pair of nodes once, with the sum of its weights, or else 1, and no self edges.

    Integer nodes come in ascending order, and names in the order of their first mention. If `ids`
    are given, the ends are already positions among those.
    """
    scratch, names = Scratch(), _Names()
    ends, weights = Spool(scratch), Spool(scratch)
    low = high = 0
    for edges in (edges for edges in batches if len(edges.sources)):
        edges.check()
        is_named = not pa.types.is_integer(edges.sources.type)
        if (ends.tiles or names.is_used) and is_named != names.is_used:
            raise MixedNames
        if is_named:
            names.add(edges, ends)
        else:
            pairs = np.stack([to_numpy(edges.sources), to_numpy(edges.targets)], 1)
            low, high = min(low, int(pairs.min())), max(high, int(pairs.max()))
            ends.append(pairs.astype(np.int32) if low >= 0 and high < 2**31 else pairs)
        if edges.weights is not None:
            weights.append(edges.weights[:, None])
    if names.is_used:
        ids = names.flush(ends)
    if not (count := ends.starts[-1]) and ids is None:
        raise InputError(f"{source} holds no edges.")
    spans = [(start, start + BATCH) for start in range(0, count, BATCH)]
    number: Callable[[np.ndarray], np.ndarray] = np.asarray
    if ids is None:
        is_small = low >= 0 and high < min(_TABLE_IDS + 4 * count, _MOST_TABLE_IDS)
        pieces = (ends.read(*span) for span in spans)
        ids, number = _by_table(pieces, high) if is_small else _by_search(pieces)

    def entries() -> Iterator[Entries]:
        for span in spans:
            pairs = number(ends.read(*span))
            values = weights.read(*span)[:, 0] if weights.tiles else np.ones(len(pairs), bool)
            if not (is_kept := (pairs[:, 0] != pairs[:, 1]) & (values > 0)).all():
                pairs, values = pairs[is_kept], values[is_kept]
            yield pairs.reshape(-1), pairs[:, ::-1].reshape(-1), np.repeat(values, 2)

    # Booleans add up to no more than 1.
    rows = sorted_rows(entries(), (len(ids), len(ids)), float if weights.tiles else bool)
    name_rows(rows, ids)
    return rows


def _by_table(pieces: Iterable[np.ndarray], high: int) -> tuple[np.ndarray, Callable]:
    """The distinct ids in order, and the function from an id to its position among them."""
    is_used = np.zeros(high + 1, bool)
    for piece in pieces:
        is_used[piece] = True
    if is_used.all():
        return np.arange(high + 1), np.asarray
    return np.flatnonzero(is_used), (np.cumsum(is_used, dtype=np.int32) - 1).take


def _by_search(pieces: Iterable[np.ndarray]) -> tuple[np.ndarray, Callable]:
    """As `_by_table`, for ids too far apart for one."""
    parts = [np.empty(0, np.int64)]
    for piece in pieces:
        parts.append(_distinct(piece))
        if sum(map(len, parts)) > 2 * len(parts[0]):
            parts = [_distinct(np.concatenate(parts))]
    ids = _distinct(np.concatenate(parts))

    def positions(pairs: np.ndarray) -> np.ndarray:
        # In sorted order, the searches stay in the cache.
        order, found = np.argsort(pairs, axis=None), np.empty(pairs.size, np.int32)
        found[order] = np.searchsorted(ids, pairs.reshape(-1)[order])
        return found.reshape(pairs.shape)

    return ids, positions


def _distinct(values: np.ndarray) -> np.ndarray:
    values = np.sort(values, axis=None)
    return values[np.append(True, values[1:] != values[:-1])]


def as_ends(columns: list[pa.Array], as_names: bool, are_text: bool = False) -> list[pa.Array]:
    """Two columns as integers if both are, and otherwise as names.

    Cells of a text file are integers only if nothing is lost by that, so `007` stays a name.
    """
    columns = [plain(column) for column in columns]
    if are_text:
        columns = [pa.compute.ascii_trim_whitespace(column) for column in columns]
    are_numbers = all(pa.types.is_integer(c.type) or pa.types.is_floating(c.type) for c in columns)
    if not as_names and (are_numbers or are_text):
        with suppress(pa.ArrowInvalid):
            numbers = [column.cast(pa.int64()) for column in columns]
            is_exact = are_numbers or [n.cast(pa.string()) for n in numbers] == columns
            return numbers if is_exact else as_ends(columns, as_names=True)
        with suppress(pa.ArrowInvalid):  # As numpy.savetxt writes them: 7.0, or 7e+00.
            numbers = [column.cast(pa.float64()).cast(pa.int64()) for column in columns]
            if all(np.abs(to_numpy(column)).max(initial=0) < 2**53 for column in numbers):
                return numbers
    return [column.cast(pa.large_string()) for column in columns]

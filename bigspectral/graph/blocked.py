"""A symmetric weighted graph in row blocks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Blocks, Engine, Held, Values, Wanted, fetch, with_halo
from bigspectral.blocks.exchange import locate_halo
from bigspectral.blocks.per_row import in_blocks
from bigspectral.graph.graph_blocks import Csr, GraphBlock
from bigspectral.numerics.groups import offsets
from bigspectral.numerics.kernels import njit


@dataclass(frozen=True)
class Graph:
    """Rows `bounds[b]` to `bounds[b + 1]` of W are block b."""

    blocks: Blocks[GraphBlock]
    bounds: np.ndarray
    #: As `Wanted.cuts`.
    cuts: np.ndarray
    n_entries: int
    #: Whether it is a single block held by the caller.
    gathered: bool = False
    has_edges: ClassVar[bool] = True

    @classmethod
    def of(cls, engine: Engine, blocks: Blocks[GraphBlock], bounds: np.ndarray) -> Graph:
        return cls.with_sizes(engine, blocks, bounds)[0]

    @classmethod
    def with_sizes(
        cls, engine: Engine, blocks: Blocks[GraphBlock], bounds: np.ndarray
    ) -> tuple[Graph, np.ndarray]:
        """The graph, and each block's entries plus rows."""
        cuts, entries = zip(*engine.collect(_measure_block, blocks, bounds=bounds), strict=True)
        return cls(blocks, bounds, np.array(cuts), sum(entries)), np.diff(bounds) + entries

    @classmethod
    def from_csr(cls, matrix: csr_array, **per_row: np.ndarray) -> Graph:
        """A gathered graph. `volume` defaults to the degrees and `mass` to ones."""
        n = matrix.shape[0]
        csr = Csr(
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data.astype(np.float32, copy=False),
        )
        block = GraphBlock(np.empty(0, np.int32), *csr, **{"mass": np.ones(n)} | per_row)
        if block.volume is None:
            block = replace(block, volume=csr.degrees())
        return cls([Held(block)], offsets([n]), np.zeros((1, 2), np.int64), matrix.nnz, True)

    @property
    def n_rows(self) -> int:
        return int(self.bounds[-1])

    @property
    def row_entries(self) -> float:
        return self.n_entries / self.n_rows

    @property
    def starts(self) -> list[int]:
        return self.bounds[:-1].tolist()

    @cached_property
    def wanted(self) -> Wanted:
        """One for all exchanges, so that its send lists are made once."""
        return Wanted(self.blocks, self.bounds, self.cuts)

    def halos(self, values: Blocks, field: str = "x", row_bytes: float = 4) -> Iterable:
        """Per block, the values at its halo rows, as pieces for `extended`."""
        return fetch(values, self.wanted, field, row_bytes)

    def split(self, values: np.ndarray) -> Blocks[Values]:
        """A value for each row, as blocks."""
        return in_blocks(values, self.bounds)

    def to_csr(self, engine: Engine) -> csr_array:
        """The whole of W in this process, with columns in no particular order."""
        index_type = np.int32 if self.n_entries < 2**31 else np.int64
        indptr = np.zeros(self.n_rows + 1, index_type)
        indices = np.empty(self.n_entries, index_type)
        weights = np.empty(self.n_entries, np.float32)
        parts = engine.stream(_global_rows, self.blocks, self.starts)
        for start, (ends, columns, values) in zip(self.starts, parts, strict=True):
            first = int(indptr[start])
            indptr[start + 1 : start + 1 + len(ends)] = first + ends
            indices[first : first + len(columns)] = columns
            weights[first : first + len(columns)] = values
        return csr_array((weights, indices, indptr), shape=(self.n_rows, self.n_rows))

    def gather(self, engine: Engine) -> Graph:
        """The same graph as one block held by the caller."""
        if self.gathered:
            return self
        parts = engine.collect(_per_row_arrays, self.blocks)
        per_row = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Graph.from_csr(self.to_csr(engine), **per_row)

    def with_blocks(self, blocks: Blocks[GraphBlock]) -> Graph:
        """A graph with the same edges and other weights or per-row values."""
        return replace(self, blocks=blocks)

    def without_edges(self, engine: Engine) -> Graph:
        return Edgeless(
            engine.map(_drop_edges, self.blocks), self.bounds, self.cuts, self.n_entries
        )


class Edgeless(Graph):
    """A graph whose blocks hold only the values of their rows. It counts the entries it had."""

    has_edges = False


def _drop_edges(block: GraphBlock) -> GraphBlock:
    return GraphBlock.of_arrays(block.additive())


def _measure_block(block: GraphBlock, bounds: np.ndarray) -> tuple[np.ndarray, int]:
    return locate_halo(block, bounds), len(block.indices)


def _per_row_arrays(block: GraphBlock) -> dict[str, np.ndarray]:
    arrays = block.additive() | ({} if block.radius is None else {"radius": block.radius})
    return {name: np.array(array) for name, array in arrays.items()}


def _global_rows(block: GraphBlock, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return block.indptr[1:].copy(), block.global_columns(start), block.weights.copy()


def extended(block: GraphBlock, own: np.ndarray, halo: Iterable[np.ndarray]) -> np.ndarray:
    """Per-row values for every column of a graph block."""
    return with_halo(own, halo, len(block.halo))


def localize(columns: np.ndarray, start: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Global row numbers as a block's columns, and the halo that they need. −1 stays −1."""
    local = columns - np.int32(start)
    outside = np.flatnonzero(local.view(np.uint32).reshape(-1) >= size)
    # Sorting number and place as one integer is several times faster than np.unique's argsort.
    keys = columns.reshape(-1)[outside].astype(np.int64) << 32 | outside
    keys.sort()
    numbers = (keys >> 32).astype(np.int32)
    is_new = np.diff(numbers, prepend=np.int32(-1)) != 0
    ranks = np.cumsum(is_new, dtype=np.int32)
    local.reshape(-1)[keys & 0xFFFFFFFF] = np.where(ranks > 0, ranks + (size - 1), -1)
    return local, numbers[is_new]


def sum_entries(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int], loops: bool
) -> Csr:
    """CSR arrays from int32 triples. Repeats add up; zero weights and index −1 are dropped."""
    indptr = np.zeros(shape[0] + 2, np.int64)
    out = Csr(indptr, np.empty_like(columns), np.empty_like(weights))
    places = np.full(shape[1], -1, np.int64)
    count = _sum_entries(rows, columns, weights, loops, out, places)
    return Csr(indptr[:-1], out.indices[:count].copy(), out.weights[:count].copy())


@njit(nogil=True, cache=True)
def _sum_entries(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    loops: bool,
    out: Csr,
    places: np.ndarray,
) -> int:
    indptr, indices, sums = out
    n_rows = len(indptr) - 2
    for row in rows:
        if row >= 0:
            indptr[row + 2] += 1
    for row in range(n_rows):
        indptr[row + 2] += indptr[row + 1]
    for entry in range(len(rows)):
        row = rows[entry]
        if row >= 0:
            at = indptr[row + 1]
            indices[at], sums[at] = columns[entry], weights[entry]
            indptr[row + 1] = at + 1
    count = stop = 0
    for row in range(n_rows):
        start, stop, first = stop, indptr[row + 1], count
        for entry in range(start, stop):
            column, weight = indices[entry], sums[entry]
            if column < 0 or weight == 0 or (column == row and not loops):
                continue
            if places[column] >= first:
                sums[places[column]] += weight
            else:
                places[column] = count
                indices[count], sums[count] = column, weight
                count += 1
        indptr[row + 1] = count
    return count

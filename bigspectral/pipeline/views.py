"""A result's large parts in the user's terms: input order, whole or for a few rows."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Blocks, Call, Engine, Values, joined, process, take_rows
from bigspectral.blocks.per_row import PerRow
from bigspectral.blocks.records import Indexed
from bigspectral.graph.components import Membership
from bigspectral.graph.graph_blocks import GraphBlock
from bigspectral.neighbors import scan
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.table import Table, group_means
from bigspectral.neighbors.table_blocks import CellBlock, WholeBlock
from bigspectral.pipeline.result import Affinity, Result
from bigspectral.pipeline.settings import format_bytes

# A whole array is made only if this many times its size is free.
_HEADROOM = 1.25


@dataclass(frozen=True)
class Sample:
    """Some rows of a result, in the order asked for."""

    #: The rows in the space searched, and the map to that space; None if precomputed.
    coordinates: np.ndarray | None
    projection: Projection | None
    embedding: np.ndarray
    #: Degrees in the whole graph, connected component numbers, and W among these rows.
    degrees: np.ndarray
    components: np.ndarray
    affinity: csr_array

    @property
    def features(self) -> np.ndarray | None:
        """The rows back in their own columns, less what the projection dropped."""
        if self.projection is None or self.coordinates is None:
            return None
        return self.projection.invert(self.coordinates)


def embedding_chunks(engine: Engine, result: Result) -> PerRow:
    """The embedding in input order."""
    affinity, spectrum = result.affinity, result.spectrum
    row_bytes = 4 * len(spectrum.values) + 24
    return affinity.layout.send_to_input(
        engine, spectrum.vectors, affinity.graph.bounds, np.nan, row_bytes
    )


def as_array(engine: Engine, chunks: Blocks[Values], limit: int) -> Any:
    """The blocks end to end: a NumPy array if that fits the limit, else a Dask array."""
    shapes, dtypes = zip(*engine.collect(_describe, chunks), strict=True)
    sizes, width, dtype = [shape[0] for shape in shapes], shapes[0][1], dtypes[0]
    if process.resident() + _HEADROOM * sum(sizes) * width * dtype.itemsize < limit:
        whole, filled = np.empty((sum(sizes), width), dtype), 0
        for chunk in chunks:
            part = chunk.load().x
            whole[filled : (filled := filled + len(part))] = part
        return whole
    import dask.array as da

    parts = zip(chunks, shapes, strict=True)
    return da.concatenate(
        [da.from_delayed(chunk.delayed(), shape, dtype) for chunk, shape in parts]
    )


def _describe(chunk: Values) -> tuple[tuple[int, ...], np.dtype]:
    return chunk.x.shape, chunk.x.dtype


def affinity_matrix(engine: Engine, affinity: Affinity, limit: int) -> csr_array:
    """W in input order. Omitted rows are empty."""
    if (needed := process.resident() + 28 * affinity.graph.n_entries) > limit:
        raise MemoryError(
            f"The whole graph needs about {format_bytes(needed)} of memory, "
            f"but the limit is {format_bytes(limit)}."
        )
    layout, matrix = affinity.layout, affinity.graph.to_csr(engine)
    places = layout.places()
    matrix.resize((len(layout.order) + 1, len(layout.order)))
    matrix = matrix[places]
    columns = layout.order.take(matrix.indices).astype(matrix.indptr.dtype, copy=False)
    matrix = csr_array(
        (matrix.data * np.float64(affinity.unit), columns, matrix.indptr),
        shape=(layout.n_input,) * 2,
    )
    matrix.sort_indices()
    return matrix


def sample_rows(engine: Engine, result: Result, indices: np.ndarray) -> Sample:
    affinity, table = result.affinity, result.table
    graph, places = affinity.graph, affinity.layout.places()[np.asarray(indices, np.int64)]
    if not len(places) or (places < 0).any():
        raise ValueError("A sample needs at least one row, and none that was omitted.")
    numbers, back = np.unique(places, return_inverse=True)
    columns = (
        graph.blocks,
        affinity.components.blocks,
        result.spectrum.vectors,
    )
    parts = joined(engine.collect(_sample_block, *columns, graph.starts, numbers=numbers))
    edges = csr_array(
        (parts.weights * np.float64(affinity.unit), (parts.tails, parts.heads)),
        shape=(len(numbers),) * 2,
    )
    coordinates = None
    if table is not None:
        wanted = affinity.layout.order[places]
        found = joined(engine.collect(_sample_table, table.blocks, wanted=wanted))
        order = np.argsort(found.index)
        coordinates = found.rows[order[np.searchsorted(found.index, wanted, sorter=order)]]
    return Sample(
        coordinates,
        table.projection if table else None,
        parts.x[back],
        parts.volume[back] * affinity.unit,
        parts.component[back],
        edges[back][:, back],
    )


@dataclass(frozen=True)
class _SampledRows(Values, Membership):
    """Sampled rows' vectors, components and degrees, and the edges among them."""

    volume: np.ndarray
    tails: np.ndarray
    heads: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class _SampledTable(Indexed):
    rows: np.ndarray


def _sample_block(
    block: GraphBlock, owner: Membership, vectors: Values, start: int, numbers: np.ndarray
) -> _SampledRows:
    lo, hi = np.searchsorted(numbers, [start, start + block.n_rows])
    own = numbers[lo:hi] - start
    first, sizes = block.indptr[own], block.indptr[own + 1] - block.indptr[own]
    entries = np.repeat(first - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
    ends = block.global_columns(start, entries)
    heads = np.minimum(np.searchsorted(numbers, ends), len(numbers) - 1)
    inside = numbers[heads] == ends
    return _SampledRows(
        tails=np.repeat(np.arange(lo, hi), sizes)[inside],
        heads=heads[inside],
        weights=block.weights[entries[inside]],
        x=vectors.x[own],
        volume=block.volume[own],
        component=owner.component[own],
    )


def _sample_table(table: CellBlock | WholeBlock, wanted: np.ndarray) -> _SampledTable:
    own = np.flatnonzero(np.isin(table.index, wanted))
    rows = scan.take_rows(table.tiles, own) if isinstance(table, CellBlock) else table.matrix[own]
    dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
    return _SampledTable(table.index[own], dense)


def mean_rows(
    engine: Engine, table: Table, affinity: Affinity, groups: Blocks[Values], count: int
) -> np.ndarray:
    """The mean searched row of each group, from the rows' groups in the graph's order."""
    if affinity.is_renumbered:
        numbers = [Call(attrgetter("number"), block) for block in affinity.copies or ()]
        groups = take_rows(engine, groups, affinity.graph.bounds, numbers)
    return group_means(engine, table, groups, count)

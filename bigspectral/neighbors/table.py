"""Projects the rows and sorts them so that near rows are together.

Two rounds of k-means do it. Regions, fitted on a sample and put in order, decide a
row's block; cells of a few hundred rows, fitted inside each region, are what the search scans.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.sparse import csr_array

from bigspectral.blocks import Block, Blocks, Call, Engine, Pieces, Values, joined, slices
from bigspectral.inputs.demands import complete_rows
from bigspectral.inputs.rows import Chunk, Rows
from bigspectral.inputs.survey import Survey, read, surveyed_windows
from bigspectral.neighbors import codes, scan
from bigspectral.neighbors.lists import found_of
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.regions import order_regions
from bigspectral.neighbors.table_blocks import CellBlock, WholeBlock
from bigspectral.neighbors.witnesses import Witnesses, nearest_of
from bigspectral.numerics import kmeans
from bigspectral.numerics.groups import group_sums, offsets, sort_by_group
from bigspectral.numerics.seeds import generator

#: A cell's codes stay in cache while its visitors pass.
CELL_ROWS = 256
# Enough for the distances between the means of groups.
_FOLDED_COLUMNS = 256
# Cells need only be compact, so k-means makes a few steps on a few rows for each.
_ITERATIONS = 4
_TRAINING_ROWS_PER_CELL = 48


@dataclass(frozen=True)
class Table:
    """The searched rows, in locality order. A row's place in that order is its number,
    which the graph keeps unless it is `renumbered`.
    """

    projection: Projection
    blocks: Blocks
    bounds: np.ndarray
    #: Whether it is one `WholeBlock`. Otherwise each block is a `CellBlock`.
    is_pairwise: bool = False
    #: If the rows are projected, the true neighbours of the `witnesses`.
    truth: np.ndarray | None = None


@dataclass(frozen=True)
class _Projected(Block):
    rows: np.ndarray
    #: Per row: a hash that its copies share, its number in the input, and its region.
    hash: np.ndarray
    index: np.ndarray
    region: np.ndarray


@dataclass(frozen=True)
class _ByRegion(_Projected):
    """Projected rows in the order of their regions."""

    counts: np.ndarray
    #: The witnesses' nearest among these rows.
    truth: np.ndarray


def build_table(
    engine: Engine,
    rows: Rows,
    found: Survey,
    projection: Projection,
    n_blocks: int,
    k: int,
    seed: int,
) -> Table:
    """`k` is the number of neighbours, or 0 for a graph that keeps every row and uses none."""
    assert found.sample is not None
    witnesses = Witnesses.draw(found.sample, projection, k) if k and projection.n_axes else None
    n = int(found.kept.sum())
    n_regions = max(round((n / CELL_ROWS) ** 0.5), 8 * (n_blocks - 1), 1)
    # A lone region needs no sample to place it.
    sample = projection(found.sample if n_regions > 1 else found.sample[:1])[0]
    regions = _fit_regions(sample, n_regions, n_blocks, seed)
    chunks = [
        Call(
            _project,
            window,
            start,
            projection=projection,
            regions=regions,
            witnesses=witnesses,
            omit=kept < stop - start,
        )
        for window, start, stop, kept in zip(
            surveyed_windows(engine, rows, found),
            found.bounds[:-1].tolist(),
            found.bounds[1:],
            found.kept,
            strict=True,
        )
    ]
    shares = np.array_split(np.arange(len(chunks)), min(len(chunks), n_blocks))
    sources = engine.map(
        _project_rows,
        [Pieces(chunks[i] for i in share) for share in shares],
        n_regions=len(regions),
    )
    bounds, cuts = _cut_into_blocks(np.array(engine.pick(sources, "counts")), n_blocks)
    pieces = slices(sources, _Projected, cuts)
    return Table(
        projection,
        engine.map(_sort_into_cells, pieces, bounds[:-1].tolist(), merge_copies=k > 0, seed=seed),
        bounds,
        truth=found_of(nearest_of(engine.pick(sources, "truth"))) if witnesses else None,
    )


def project(
    chunk: Chunk, numbers: np.ndarray, projection: Projection, watch: Callable | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """As calling the projection, but refusing rows whose squared distances would overflow."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows, hashes = projection(chunk, watch)
    if len(rows) and not max(rows.max(), -rows.min()) < 1e17:
        row = numbers[(np.abs(rows) < 1e17).all(axis=1).argmin()]
        raise ValueError(
            f"Row {row} is too far from the others for float32 distances. "
            "Does it hold a fill value?"
        )
    return rows, hashes


def _fit_centers(
    rows: np.ndarray, count: int, rng: np.random.Generator, iterations: int
) -> np.ndarray:
    training = rows[
        rng.permutation(len(rows))[: count * _TRAINING_ROWS_PER_CELL * iterations // _ITERATIONS]
    ]
    middle = training.mean(axis=0)
    training -= middle
    return kmeans.lloyd(training, training[:count], iterations) + middle


def _fit_regions(sample: np.ndarray, count: int, n_blocks: int, seed: int) -> np.ndarray:
    sample = np.clip(np.nan_to_num(sample), -1e17, 1e17)
    centers = _fit_centers(
        sample, min(count, len(sample)), generator(seed, "regions"), 3 * _ITERATIONS
    )
    centers = centers[leaves_list(linkage(centers, "ward"))] if len(centers) > 2 else centers
    # One border is too little to repay the ordering.
    return order_regions(sample, centers) if n_blocks > 2 else centers


def _project(
    window: Any,
    start: int,
    projection: Projection,
    regions: np.ndarray,
    witnesses: Witnesses | None,
    omit: bool,
) -> tuple[_Projected, np.ndarray]:
    chunk = read(window)
    index = np.arange(start, start + chunk.shape[0], dtype=np.int32)
    if omit and (complete := complete_rows(chunk, start, omit)) is not None:
        chunk, index = chunk[complete], index[complete]
    truth = witnesses.empty_keys() if witnesses else np.empty((0, 0), np.int64)
    watch = witnesses and partial(witnesses.watch, truth, index)
    rows, hashes = project(chunk, index, projection, watch)
    region = codes.nearest(rows, regions)
    return _Projected(rows, hashes, index, region), truth


def _project_rows(chunks: Iterable[tuple[_Projected, np.ndarray]], n_regions: int) -> _ByRegion:
    parts, truths = zip(*chunks, strict=True)
    block = joined(parts)
    del parts
    order, starts = sort_by_group(block.region, n_regions)
    ordered = {name: array.take(order, axis=0) for name, array in block.arrays().items()}
    return _ByRegion(**ordered, counts=np.diff(starts), truth=nearest_of(list(truths)))


def _cut_into_blocks(counts: np.ndarray, n_blocks: int) -> tuple[np.ndarray, np.ndarray]:
    """Block bounds, and where they fall in each source, given rows per source and region.

    A bound moves to a region's border if one is close. Otherwise it splits the region, so that
    no distribution of the rows can make a block too large.
    """
    borders = offsets(counts.sum(axis=0))
    even = np.linspace(0, borders[-1], n_blocks + 1).astype(np.int64)
    closest = borders[np.abs(borders - even[:, None]).argmin(axis=1)]
    bounds = np.unique(
        np.where(np.abs(closest - even) * 8 * n_blocks <= borders[-1], closest, even)
    )
    starts = borders[:-1] + np.cumsum(counts, axis=0) - counts
    return bounds, np.stack(
        [np.clip(bound - starts, 0, counts).sum(axis=1) for bound in bounds], axis=1
    )


def first_equal(hashes: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same hash."""
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(hashes))
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first[inverse]


def _sort_into_cells(
    pieces: Iterable[_Projected], start: int, merge_copies: bool, seed: int
) -> CellBlock:
    block = joined(pieces)
    rows, first = block.rows, first_equal(block.hash)
    is_repeat = first != np.arange(len(rows))
    is_copy = is_repeat & merge_copies
    distinct = np.flatnonzero(~is_copy)
    by_region, borders = sort_by_group(block.region[distinct], int(block.region.max()) + 1)
    rng = generator(seed, "cells", start)
    orders, centers, sizes, to_center = [], [], [], []
    for members in np.split(distinct[by_region], borders[1:-1]):
        if len(members):
            region = rows.take(members, axis=0)
            fitted = _fit_centers(region, -(-len(members) // CELL_ROWS), rng, _ITERATIONS)
            cell = scan.nearest(region, fitted)
            by_cell, starts = sort_by_group(cell, len(fitted))
            region -= fitted.take(cell, axis=0)
            to_center.append(np.sqrt(np.einsum("ij,ij->i", region, region))[by_cell])
            orders.append(members[by_cell])
            centers.append(fitted[np.diff(starts) > 0])
            sizes.append(np.diff(np.unique(starts)))
    order = np.concatenate([*orders, np.flatnonzero(is_copy)])
    cells, lengths = offsets(np.concatenate(sizes)), np.concatenate(to_center)
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(start, start + len(order))
    return CellBlock(
        original=np.where(is_copy, numbers[first], np.int32(-1))[order],
        index=block.index[order],
        n_distinct=np.array(len(rows) - is_repeat.sum()),
        tiles=scan.pack(rows, order),
        to_center=np.pad(lengths, (0, len(order) - len(lengths))),
        cells=cells,
        centers=np.concatenate(centers),
        radii=np.maximum.reduceat(lengths, cells[:-1]) * np.float32(1.0001),
        spreads=np.sqrt(np.add.reduceat(lengths**2, cells[:-1]) / np.diff(cells)).astype(
            np.float32
        ),
    )


def group_means(engine: Engine, table: Table, groups: Blocks[Values], count: int) -> np.ndarray:
    """The mean searched row of each group. Group −1 is left out."""
    totals = np.zeros(())
    for present, sums in engine.stream(_sum_rows, table.blocks, groups):
        totals = totals if totals.ndim else np.zeros((count, sums.shape[1]))
        totals[present] += sums
    return totals[:, :-1] / totals[:, -1:]


def _sum_rows(table: CellBlock | WholeBlock, groups: Values) -> tuple[np.ndarray, np.ndarray]:
    labels = groups.x
    if isinstance(table, CellBlock):
        rows = scan.unpack(table.tiles, len(labels))
    elif table.rows is not None:
        rows = table.rows
    else:
        # Wide sparse rows are folded into few columns with random signs, which keeps distances.
        columns, width = table.indices, _FOLDED_COLUMNS
        signs = generator(0, "fold").choice(np.array([-1, 1], np.float32), int(table.shape[1]))
        parts = table.data * signs[columns], columns % width, table.indptr
        rows = csr_array(parts, shape=(len(labels), width)).toarray()
    sizes = np.bincount(labels + 1)[1:]
    present = np.flatnonzero(sizes)
    return present, np.column_stack([group_sums(rows, labels, len(sizes)), sizes])[present]


def even_sample(engine: Engine, table: Table, size: int) -> np.ndarray:
    """About this many searched rows, spread evenly."""
    return np.concatenate(
        engine.collect(_take_every, table.blocks, step=1 + int(table.bounds[-1]) // size)
    )


def _take_every(table: CellBlock, step: int) -> np.ndarray:
    return scan.take_rows(table.tiles, np.arange(0, len(table.index), step))

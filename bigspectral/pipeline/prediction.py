"""Labels and embedding for new rows, from their neighbours among the fitted rows.

A new row is treated as one more vertex, too light to change the graph. Its label is its
neighbours' weighted vote, and its embedding their weighted mean. Given its whole row of W, its
embedding solves that row of the eigenproblem (Nyström).
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import (
    Block,
    Blocks,
    Engine,
    MaybeArray,
    Nearest,
    Ref,
    Values,
    map_blocks,
    take_rows,
)
from bigspectral.graph.build import radii
from bigspectral.graph.graph_blocks import NewEdges
from bigspectral.graph.precomputed import nearest_entries
from bigspectral.graph.weights import Weighting
from bigspectral.inputs.demands import Demands, complete_rows, refuse_negative
from bigspectral.inputs.matrix_kinds import without_rounding
from bigspectral.inputs.rows import Chunk, Rows
from bigspectral.inputs.survey import chunk_bounds, read, windows
from bigspectral.interpret.outliers import THRESHOLD, OutlierScorer
from bigspectral.neighbors import pairwise
from bigspectral.neighbors.finding import new_queries, search_new
from bigspectral.neighbors.index import Index
from bigspectral.neighbors.lists import found_of, squares_of
from bigspectral.neighbors.projection import Projection
from bigspectral.neighbors.search import Method
from bigspectral.neighbors.table import project
from bigspectral.neighbors.table_blocks import CellList, Keys, NewRows, WholeBlock
from bigspectral.numerics.kernels import njit
from bigspectral.pipeline.checks import check_kind, check_metric, demands_of
from bigspectral.pipeline.result import Result
from bigspectral.pipeline.session import Session
from bigspectral.pipeline.settings import Settings
from bigspectral.pipeline.weighting import AS_GIVEN, weighting_of

# A new row this much closer to a fitted row than to its last neighbour is that row.
_SAME = 1e-3
# Given rows of affinities keep their heaviest entries: this many per chunk, and per row at least.
_CHUNK_ENTRIES = 4_000_000
_VOTERS = 64
# A new row is far once its nearest neighbour is this many times that one's own reach away.
_FAR = 2
# Fewer new rows than this may simply be the outliers that someone is asking about.
_FEWEST_WARNED = 20
# Chunks read per thread before their results are used and dropped.
_WAVE = 2


class Assessment(NamedTuple):
    """An omitted row, or one with no neighbour at all, has −1, 0 and 1."""

    labels: np.ndarray
    confidence: np.ndarray
    #: Empty unless they were asked for.
    outlier_scores: np.ndarray
    n_far: int
    n_labelled: int

    def warn_if_far(self) -> None:
        if 2 * self.n_far > self.n_labelled >= _FEWEST_WARNED:
            warnings.warn(
                f"Most new rows ({self.n_far:,} of {self.n_labelled:,}) lie far from all the "
                "fitted rows, so their labels mean little. Are they in the same units, and "
                "prepared in the same way?",
                stacklevel=4,
            )


@dataclass(frozen=True)
class _Voters(Block):
    """All fitted rows, in the graph's order."""

    labels: np.ndarray
    confidence: np.ndarray
    #: As in a graph block.
    radius: MaybeArray = None


class Fitted(NamedTuple):
    """A result made ready to meet new rows on one engine."""

    engine: Engine
    threads: int
    result: Result
    #: None unless the cells of a table are searched.
    searched: Index | None
    #: None for an embedding.
    voters: Ref[_Voters] | None

    @classmethod
    def on(cls, engine: Engine, threads: int, result: Result, to_vote: bool = True) -> Fitted:
        table, affinity, index, voters = result.table, result.affinity, None, None
        if table is not None and not table.is_pairwise:
            assert affinity.copies is not None
            index = Index.of(engine, map_blocks(table, engine.adopt), engine.adopt(affinity.copies))
        if to_vote and (clustering := result.clustering):
            order = affinity.layout.order
            has_radius = result.report.parameters["affinity"] != "precomputed"
            radius = engine.gather(affinity.graph.blocks, "radius") if has_radius else None
            voters = engine.share(
                _Voters(clustering.labels[order], clustering.confidence[order], radius)
            )
        return cls(engine, threads, result, index, voters)


def predict(
    fitted: Fitted, settings: Settings, rows: Rows, scorer: OutlierScorer | None
) -> Assessment:
    labels, confidence, filled = (
        np.empty(rows.shape[0], np.int32),
        np.empty(rows.shape[0], np.float32),
        0,
    )
    scores, n_far = np.empty(rows.shape[0] if scorer else 0, np.float32), 0
    for edges in _edges(fitted, settings, rows):
        votes = fitted.engine.stream(_vote, edges, [fitted.voters] * len(edges))
        for block, (winners, trust, is_far) in zip(edges, votes, strict=True):
            span = slice(filled, filled := filled + len(winners))
            labels[span], confidence[span] = winners, trust
            n_far += int(is_far.sum())
            if scorer:
                scores[span] = scorer.rate(block.load(), winners, trust)
    n_labelled = int((labels >= 0).sum())
    if settings.outliers == "drop":
        labels[scores > THRESHOLD], confidence[scores > THRESHOLD] = -1, 0
    return Assessment(labels, confidence, scores, n_far, n_labelled)


def transform(session: Session, result: Result, rows: Rows) -> Blocks[Values]:
    """The new rows' embedding; NaN for a row that is omitted or has no neighbour."""
    engine, graph, spectrum = session.engine, result.affinity.graph, result.spectrum
    vectors, chunks = engine.adopt(spectrum.vectors), []
    ground = (
        result.report.chosen["regularization"]
        * result.affinity.components.volumes.sum()
        / graph.n_rows
    )
    fitted = Fitted.on(engine, session.plan.threads, result, to_vote=False)
    for edges in _edges(fitted, session.settings, rows):
        needed = take_rows(
            engine, vectors, graph.bounds, engine.collect(_distinct_neighbors, edges)
        )
        chunks += engine.map(
            _extend_embedding,
            edges,
            needed,
            values=spectrum.values,
            ground=ground * result.affinity.unit,
        )
    return chunks


def _edges(fitted: Fitted, settings: Settings, rows: Rows) -> Iterator[Blocks[NewEdges]]:
    """The new rows' edges, in waves of blocks."""
    engine, table, affinity = fitted.engine, fitted.result.table, fitted.result.affinity
    check_kind(rows.kind, settings)
    check_metric(rows, settings)
    rows = without_rounding(rows) if settings.is_precomputed else rows
    bounds = chunk_bounds(rows)
    k = affinity.chosen.get("n_neighbors", _VOTERS)
    weighting = weighting_of(settings, affinity.chosen, table.projection if table else AS_GIVEN)
    if table is None:
        places = engine.share(Values(affinity.layout.places()))
    reader = _Reader(demands_of(settings), rows.columns)
    index, step = fitted.searched, _WAVE * fitted.threads
    for first in range(0, len(bounds) - 1, step):
        wave = bounds[first : first + step + 1]
        chunks = windows(engine, rows, wave), wave[:-1].tolist()

        lists: Blocks
        if table is None:
            lists = engine.map(
                _read_given_rows,
                *chunks,
                [places] * len(wave[1:]),
                k=k,
                are_distances=settings.uses_neighbors,
            )
        elif index is None:
            lists = engine.map(
                _search_pairwise,
                *chunks,
                table.blocks * len(wave[1:]),
                projection=table.projection,
                k=k,
                reader=reader,
            )
        else:
            assert affinity.method is not None
            queries = engine.map(
                _read_queries,
                *chunks,
                [index.shared_cells] * len(wave[1:]),
                projection=table.projection,
                cell_bounds=index.cell_bounds,
                method=affinity.method,
                reader=reader,
            )
            lists = engine.map(
                _in_row_order, queries, search_new(engine, index, queries, k, affinity.method)
            )
        yield (
            lists
            if settings.affinity == "precomputed"
            else engine.map(_weigh, lists, weighting=weighting)
        )


class _Reader(NamedTuple):
    demands: Demands
    columns: tuple[str, ...] | None

    def read(self, window: Any, start: int) -> tuple[Chunk, np.ndarray, int]:
        """The chunk's complete rows, their places in it, and its length."""
        chunk = read(window)
        usable, numbers = self.demands.usable_rows(chunk, start, self.columns)
        return usable, numbers - start, chunk.shape[0]


def _read_queries(
    window: Any,
    start: int,
    cells: CellList,
    projection: Projection,
    cell_bounds: np.ndarray,
    method: Method,
    reader: _Reader,
) -> NewRows:
    chunk, kept, size = reader.read(window, start)
    rows = project(chunk, start + kept, projection)[0]
    return new_queries(rows, kept, size, cells, cell_bounds, method)


def _spread(found: np.ndarray, distances: np.ndarray, places: np.ndarray, size: int) -> Nearest:
    shape = size, found.shape[1]
    lists = Nearest(np.full(shape, -1, np.int32), np.full(shape, np.inf, np.float32))
    lists.found[places], lists.distances[places] = found, distances
    return lists


def _in_row_order(queries: NewRows, lists: Keys) -> Nearest:
    keys = lists.keys
    return _spread(found_of(keys), np.sqrt(squares_of(keys)), queries.order, int(queries.size))


def _search_pairwise(
    window: Any, start: int, table: WholeBlock, projection: Projection, k: int, reader: _Reader
) -> Nearest:
    chunk, kept, size = reader.read(window, start)
    metric, distinct = reader.demands.metric, np.flatnonzero(table.original < 0)
    queries = pairwise.prepare(chunk, projection, metric)
    found, distances = pairwise.nearest_pairwise(queries, None, table.matrix[distinct], metric, k)
    return _spread(np.append(distinct, -1)[found], distances, kept, size)


def _read_given_rows(
    window: Any, start: int, shared: Values, k: int, are_distances: bool
) -> Nearest | NewEdges:
    chunk = read(window)
    complete_rows(chunk, start, omit=False)
    refuse_negative(chunk, start)
    lists: Nearest | NewEdges
    if are_distances:
        lists = nearest_entries(chunk, k, None)
    else:
        matrix = csr_array(chunk, dtype=np.float64, copy=True)
        matrix.eliminate_zeros()
        largest = matrix.max(axis=1).toarray().reshape(-1)
        # Inverted, the heaviest entries are the nearest.
        matrix.data = np.repeat(largest, np.diff(matrix.indptr)) / matrix.data
        lists = nearest_entries(
            matrix,
            max(1, min(max(k, _CHUNK_ENTRIES // len(largest)), np.diff(matrix.indptr).max())),
            None,
        )
        lists = NewEdges(
            lists.found, largest[:, None] / lists.distances, np.zeros(len(largest), bool)
        )
    return replace(lists, found=np.append(shared.x, np.int32(-1))[lists.found])


def _weigh(lists: Nearest, weighting: Weighting) -> NewEdges:
    distances, radius = lists.distances, radii(lists.distances)
    weights = weighting.of_new_rows(distances, radius)
    is_same = distances[:, 0] <= _SAME * radius
    return NewEdges(lists.found, weights * (lists.found >= 0), is_same, distances)


def _vote(edges: NewEdges, fitted: _Voters) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    found, weights = edges.found, edges.weights.astype(np.float64)
    weights[edges.is_same, 1:] = 0
    # Dropped rows have no vote.
    weights *= fitted.labels[found] >= 0
    labels, total = np.maximum(fitted.labels[found], 0), weights.sum(axis=1)
    winners = _heaviest(labels, weights, np.zeros(labels.max() + 1))
    agreeing = weights * (labels == winners[:, None])
    confidence = (agreeing * fitted.confidence[found]).sum(axis=1) / np.maximum(total, 1e-300)
    beyond = np.zeros(len(found))
    if fitted.radius is not None:
        # A row within its neighbours' own reach keeps its confidence; beyond it, that fades.
        reach = (weights * fitted.radius[found]).sum(axis=1) / np.maximum(total, 1e-300)
        beyond = np.maximum(edges.distances[:, 0] / np.maximum(reach, 1e-30) - 1, 0)
        confidence *= np.exp(-(np.minimum(beyond, 30) ** 2))
    return np.where(total > 0, winners, -1), confidence, (beyond > _FAR - 1) & (total > 0)


@njit(nogil=True, cache=True)
def _heaviest(labels: np.ndarray, weights: np.ndarray, tally: np.ndarray) -> np.ndarray:
    """Per line, the label with the most weight; of tied ones, the lowest."""
    winners = labels[:, 0].copy()
    for line in range(len(labels)):
        for place, label in enumerate(labels[line]):
            tally[label] += weights[line, place]
        for label in labels[line]:
            lead = tally[label] - tally[winners[line]]
            if lead > 0 or (lead == 0 and label < winners[line]):
                winners[line] = label
        for label in labels[line]:
            tally[label] = 0
    return winners


def _distinct_neighbors(edges: NewEdges) -> np.ndarray:
    return np.unique(np.maximum(edges.found, 0))


def _extend_embedding(edges: NewEdges, needed: Values, values: np.ndarray, ground: float) -> Values:
    found, weights, vectors = (
        np.maximum(edges.found, 0),
        edges.weights.astype(np.float64),
        needed.x,
    )
    places = np.unique(found, return_inverse=True)[1].reshape(found.shape)
    starts = np.arange(0, found.size + 1, found.shape[1])
    sums = (
        csr_array(
            (weights.reshape(-1), places.reshape(-1), starts), shape=(len(found), len(vectors))
        )
        @ vectors
    )
    degrees = weights.sum(axis=1, keepdims=True)
    x = sums / np.where(degrees > 0, degrees + ground, np.nan)
    if edges.distances is None:
        # Near λ = 1 the equation says nothing about a row, and dividing would only magnify noise.
        x /= np.where(np.abs(1 - values) > 0.05, 1 - values, 1)
    x[edges.is_same] = vectors[places[edges.is_same, 0]]
    return Values(x.astype(vectors.dtype))

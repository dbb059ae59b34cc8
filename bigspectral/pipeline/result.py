"""What a fit leaves behind. `store/schema.py` says how each field is stored."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Engine, Values, take_rows
from bigspectral.blocks.per_row import PerRow, RowValues, in_blocks, send_rows
from bigspectral.blocks.records import Indexed, Originals
from bigspectral.graph.blocked import Graph
from bigspectral.graph.components import Components
from bigspectral.graph.ordering import invert
from bigspectral.labels.hierarchy import Hierarchy
from bigspectral.neighbors.search import Method
from bigspectral.neighbors.table import Table
from bigspectral.pipeline.ids import Ids
from bigspectral.pipeline.report import Report
from bigspectral.spectrum.eigenpairs import Spectrum

# A chunk of rows in input order, which is also one of an array at the store's root.
_CHUNK_BYTES = 24_000_000


@dataclass(frozen=True)
class Layout:
    """How the graph's rows, which are in locality order, relate to the input's."""

    n_input: int
    #: The input row of each graph row.
    order: RowValues
    #: The graph rows that are copies, and the rows that they copy.
    copies: np.ndarray
    originals: np.ndarray

    @classmethod
    def of(cls, n_input: int, order: np.ndarray) -> Layout:
        """With no copies."""
        return cls(n_input, order, order[:0], order[:0])

    @classmethod
    def of_blocks(
        cls, engine: Engine, n_input: int, indexed: Blocks, lists: Blocks, bounds: np.ndarray
    ) -> Layout:
        """A row's original may itself be a copy."""
        order = PerRow(engine.map(_input_rows, indexed), bounds)
        copies, originals = np.hstack(engine.collect(_copies, lists, bounds[:-1].tolist()))
        while (further := np.isin(originals, copies)).any():
            originals[further] = originals[np.searchsorted(copies, originals[further])]
        return cls(n_input, order, copies, originals)

    def as_originals(
        self, engine: Engine, values: Blocks[Values], bounds: np.ndarray
    ) -> Blocks[Values]:
        """The values, in which each copy has its original's value."""
        if not len(self.copies):
            return values
        cuts = np.searchsorted(self.copies, bounds[1:-1])
        taken = take_rows(engine, values, bounds, np.split(self.originals, cuts))
        starts = bounds[:-1].tolist()
        return engine.map(_set_rows, values, taken, np.split(self.copies, cuts), starts)

    def send_to_input(
        self, engine: Engine, values: Iterable, bounds: np.ndarray, omitted: float, row_bytes: int
    ) -> PerRow:
        """As `to_input`, for `Values` with these bounds, which need not come to the caller."""
        # Every block sends to every chunk, so there are never many more chunks than blocks.
        size = max(1, _CHUNK_BYTES // row_bytes, self.n_input // (4 * len(bounds)))
        order = in_blocks(self.order, bounds)
        return send_rows(engine, values, order, self.n_input, min(size, self.n_input), omitted)

    def to_input(self, values: np.ndarray, omitted: float) -> np.ndarray:
        """Per-row values in input order."""
        out = np.full(self.n_input, omitted, values.dtype)
        out[self.order] = values
        return out

    def places(self) -> np.ndarray:
        """The graph row of each input row, or −1 if it was omitted."""
        if self.n_input == len(self.order):
            return invert(self.order)
        return self.to_input(np.arange(len(self.order), dtype=np.int32), -1)


def _input_rows(indexed: Indexed) -> Values:
    return Values(indexed.index)


def _set_rows(values: Values, taken: Values, rows: np.ndarray, start: int) -> Values:
    changed = values.x.copy()
    changed[rows - start] = taken.x
    return Values(changed)


def _copies(lists: Originals, start: int) -> np.ndarray:
    copies = np.flatnonzero(lists.original >= 0)
    return np.array([start + copies, lists.original[copies]], np.int32)


@dataclass(frozen=True)
class Affinity:
    """The graph and how it was made."""

    #: W over `unit`.
    graph: Graph
    unit: float
    layout: Layout
    components: Components
    #: Which rows a search can find; None if precomputed.
    copies: Blocks[Originals] | None
    method: Method | None
    n_distinct: int
    #: The facts about the input that go into every report made from this graph.
    facts: dict[str, Any]
    chosen: dict[str, Any]
    notes: list[str]
    #: Whether its rows have left the table's order. `copies` then has each table row's `number`.
    is_renumbered: bool = False


@dataclass(frozen=True)
class Clustering:
    """Labels and confidences in input order, the largest cluster first."""

    labels: RowValues
    confidence: RowValues
    sizes: list[int]
    conductances: list[float]
    inertia: float | None
    candidates: list[dict[str, Any]]
    notes: list[str]
    #: None for a result of store format 1.
    hierarchy: Hierarchy | None = None
    outlier_scores: np.ndarray | None = None
    modularity: float | None = None


@dataclass(frozen=True)
class Grid:
    """Where the rows of a cube lie."""

    #: The name of each axis of `report.map_shape`, and the coordinates of those that have any.
    dims: list[str]
    coordinates: dict[str, np.ndarray]
    #: As `Rows.map_attributes`.
    attributes: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Result:
    #: The searched rows; None if the graph was precomputed.
    table: Table | None
    affinity: Affinity
    spectrum: Spectrum
    #: None if the fit stopped at the embedding.
    clustering: Clustering | None
    report: Report
    #: None if the rows have no names, or if a store of format 1 did not keep them.
    ids: Ids | None = None
    lacks_ids: bool = False
    grid: Grid | None = None

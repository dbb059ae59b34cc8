"""The blocks of a graph, and the edges from which they are made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigspectral.blocks import Block, MaybeArray
from bigspectral.blocks.exchange import Halo


class Csr(NamedTuple):
    """Edges in compressed sparse rows, as kernels take them."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    def unsigned(self) -> Csr:
        """With indices that spare a kernel the check for negative ones."""
        return Csr(self.indptr.view(np.uint64), self.indices.view(np.uint32), self.weights)

    def entry_rows(self, per_row: np.ndarray | None = None) -> np.ndarray:
        """Each entry's row number, or its row's value."""
        values = np.arange(self.n_rows, dtype=np.int32) if per_row is None else per_row
        return np.repeat(values, np.diff(self.indptr))

    def degrees(self) -> np.ndarray:
        """Summed in float64: float32 sums alone shift the eigenvalues of large 2-D graphs."""
        sums = np.zeros(self.n_rows)
        filled = np.flatnonzero(self.indptr[1:] > self.indptr[:-1])
        sums[filled] = np.add.reduceat(self.weights, self.indptr[filled], dtype=np.float64)
        return sums


@dataclass(frozen=True)
class GraphBlock(Halo):
    """Some rows of W. Of m rows, a column below m is one of them, and m + i is row `halo[i]`."""

    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray
    #: The entry of D, with any edges that coarsening hid, and the distinct input rows that the
    #: row stands for, 0 for a copy. Only `merging.merge` leaves them out.
    volume: MaybeArray = None
    mass: MaybeArray = None
    #: If regularised, what was added to D, so that the Laplacian is still D − W.
    ground: MaybeArray = None
    #: On a neighbour graph's finest level: the distance to the last neighbour, and for outlier
    #: scores the mean distance to the nearest few.
    radius: MaybeArray = None
    spacing: MaybeArray = None

    @property
    def n_rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def csr(self) -> Csr:
        return Csr(self.indptr, self.indices, self.weights)

    @property
    def ground_or_zero(self) -> np.ndarray:
        return np.zeros(len(self.volume)) if self.ground is None else self.ground

    def additive(self) -> dict[str, np.ndarray]:
        """Those of its arrays that add up when rows are merged."""
        arrays = self.arrays()
        return {name: arrays[name] for name in ("volume", "mass", "ground") if name in arrays}

    def global_columns(self, start: int, entries: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The row of the whole graph that each entry, or each of these, leads to."""
        own = np.arange(start, start + self.n_rows, dtype=np.int32)
        return np.concatenate([own, self.halo]).take(self.indices[entries])


@dataclass(frozen=True)
class Entries(Block):
    """Entries of W, in any order."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class DirectedEdges(Entries, Halo):
    """A block's edges before they are symmetric. Column −1 is none; all else is as in a graph's."""

    mass: np.ndarray
    radius: MaybeArray = None
    spacing: MaybeArray = None


@dataclass(frozen=True)
class Columns(Halo):
    """A line of other rows for each row, numbered as a graph block's columns are."""

    columns: np.ndarray


@dataclass(frozen=True)
class Aggregates(Block):
    """How a block's rows are merged into `count` coarse ones."""

    #: The coarse row of each, within the block, or −1 if it is dropped.
    group: np.ndarray
    count: np.ndarray


@dataclass(frozen=True)
class NewEdges(Block):
    """From each new row to its neighbours among the fitted rows, as in `Nearest`."""

    found: np.ndarray
    weights: np.ndarray
    #: Whether the row is its nearest neighbour over again.
    is_same: np.ndarray
    #: None for rows that were given as affinities.
    distances: MaybeArray = None

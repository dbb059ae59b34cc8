"""The blocks of the searched table, and of the queries and lists that a search passes around."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bigspectral.blocks import Block, MaybeArray
from bigspectral.blocks.records import Indexed, Originals
from bigspectral.inputs.rows import Chunk


@dataclass(frozen=True)
class TableBlock(Indexed, Originals):
    n_distinct: np.ndarray


@dataclass(frozen=True)
class CellBlock(TableBlock):
    """Rows sorted by cell. Copies come last, outside any cell."""

    #: The rows, as `scan.pack` lays them out, and each one's distance to its cell's centre.
    tiles: np.ndarray
    to_center: np.ndarray
    #: Per cell: its first row (and the end), its centre, and its largest and typical radii.
    cells: np.ndarray
    centers: np.ndarray
    radii: np.ndarray
    spreads: np.ndarray


@dataclass(frozen=True)
class WholeBlock(TableBlock):
    """All rows in input order: dense `rows`, or else the parts of a CSR matrix."""

    rows: MaybeArray = None
    data: MaybeArray = None
    indices: MaybeArray = None
    indptr: MaybeArray = None
    shape: MaybeArray = None

    @property
    def matrix(self) -> Chunk:
        if self.rows is not None:
            return self.rows
        return csr_array((self.data, self.indices, self.indptr), shape=tuple(self.shape))


def table_block(arrays: dict[str, np.ndarray]) -> TableBlock:
    return CellBlock.of_arrays(arrays) if "tiles" in arrays else WholeBlock.of_arrays(arrays)


@dataclass(frozen=True)
class CellList(Block):
    """All cells of a table, in order."""

    centers: np.ndarray
    radii: np.ndarray
    #: The number of each cell's first row, and how many of its rows can be found.
    starts: np.ndarray
    sizes: np.ndarray
    #: What is added to the squared distance to a centre when cells are ranked for a visit.
    handicaps: np.ndarray
    #: The centres, as `scan.pack` lays them out.
    center_tiles: MaybeArray = None


@dataclass(frozen=True)
class QueryGroups(Block):
    """The queries of an exact search, in groups that share a home cell."""

    #: Per query: its row, its own number (negative to skip it), and its distance to its centre.
    tiles: np.ndarray
    numbers: np.ndarray
    to_center: np.ndarray
    #: Per group: its first query (and the end), and its cell's global number and centre.
    spans: np.ndarray
    homes: np.ndarray
    centers: np.ndarray


@dataclass(frozen=True)
class SearchBlock(CellBlock, QueryGroups):
    """A block of the table during a search, whose rows are also its queries."""

    #: The global number of its first cell.
    first_cell: np.ndarray


@dataclass(frozen=True)
class Itinerary(Block):
    """The queries of an approximate search, with the cells that they visit."""

    rows: np.ndarray
    #: Per visit, in the order of the cells: the cell's global number, and the visitor's row.
    cells: np.ndarray
    visitors: np.ndarray


@dataclass(frozen=True)
class NewRows(Block):
    """Queries that are not in the table."""

    #: Each query's place among the `size` rows that were read.
    order: np.ndarray
    size: np.ndarray
    #: Where the visits or groups for each block of the table start.
    cuts: np.ndarray


@dataclass(frozen=True)
class NewRoutes(NewRows, Itinerary):
    pass


@dataclass(frozen=True)
class NewGroups(NewRows, QueryGroups):
    pass


@dataclass(frozen=True)
class Keys(Block):
    """Neighbour lists under construction, as the module `lists` describes them."""

    keys: np.ndarray


@dataclass(frozen=True)
class Finds(Block):
    """Keys found in another block, each with the row whose list it is offered to."""

    finders: np.ndarray
    finds: np.ndarray

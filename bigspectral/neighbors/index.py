"""A table made ready for searching: its cells in one list, and the rows that take part."""

from dataclasses import dataclass, replace

import numpy as np

from bigspectral.blocks import Blocks, Call, Engine, Ref, joined
from bigspectral.blocks.records import Originals
from bigspectral.neighbors import scan
from bigspectral.neighbors.table import Table
from bigspectral.neighbors.table_blocks import CellBlock, CellList, SearchBlock
from bigspectral.numerics.groups import offsets

# A diffuse cell's centre is near everything, so this share of its squared spread counts against it.
_HANDICAP = 0.4


@dataclass(frozen=True)
class Index:
    table: Table
    #: The `Originals` of each block.
    copies: Blocks
    #: Tasks take the cells by the reference.
    cells: CellList
    shared_cells: Ref[CellList]
    #: The first cell of each block, and the end.
    cell_bounds: np.ndarray

    @classmethod
    def of(cls, engine: Engine, table: Table, copies: Blocks) -> Index:
        parts = engine.collect(_list_cells, table.blocks, copies, table.bounds[:-1].tolist())
        cells = joined(parts)
        cells = replace(cells, center_tiles=scan.pack(cells.centers))
        bounds = offsets([len(part.radii) for part in parts])
        return cls(table, copies, cells, engine.share(cells), bounds)

    def blocks(self) -> list[Call]:
        """Task arguments that arrive as a `SearchBlock` each."""
        columns = (
            self.table.blocks,
            self.copies,
            self.table.bounds.tolist(),
            self.cell_bounds.tolist(),
        )
        return [Call(_open_block, *args) for args in zip(*columns, strict=False)]

    def blocks_with(self, wanted_cells: np.ndarray) -> np.ndarray:
        return np.unique(np.searchsorted(self.cell_bounds, wanted_cells, "right") - 1)


def _list_cells(block: CellBlock, copies: Originals, start: int) -> CellList:
    firsts = block.cells[:-1]
    sizes = np.add.reduceat(copies.original[: block.cells[-1]] < 0, firsts, dtype=np.int64)
    handicaps = np.where(sizes > 0, _HANDICAP * block.spreads**2, np.float32(np.inf))
    return CellList(block.centers.copy(), block.radii.copy(), start + firsts, sizes, handicaps)


def _open_block(block: CellBlock, copies: Originals, start: int, first_cell: int) -> SearchBlock:
    if (numbers := copies.number) is None:
        numbers = np.arange(start, start + len(copies.original), dtype=np.int32)
    return SearchBlock(
        **block.arrays(),
        numbers=np.where(copies.original < 0, numbers, np.int32(-1)),
        first_cell=np.array(first_cell),
        spans=block.cells,
        homes=first_cell + np.arange(len(block.centers)),
    )

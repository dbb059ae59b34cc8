"""A table made ready for searching: its cells in one list, and the rows that take part."""

from dataclasses import dataclass

import numpy as np

from bigspectral.blocks import Block, Blocks, Call, Engine, Ref, joined
from bigspectral.neighbors import scan
from bigspectral.neighbors.table import Table
from bigspectral.numerics.groups import offsets

_CELL_KEYS = ("centers", "radii", "spreads")
# A diffuse cell's centre is near everything, so this share of its squared spread counts against it.
_HANDICAP = 0.4


@dataclass(frozen=True)
class Index:
    table: Table
    #: Blocks whose `original` is −1 for the rows that can be found, under any other `number`.
    copies: Blocks
    #: `centers`, `radii`, `spreads`, `starts` (row numbers) and findable `sizes` of all cells, and
    #: their `center_tiles` and `handicaps`. Tasks take them by the reference.
    cells: Block
    shared_cells: Ref
    #: The first cell of each block, and the end.
    cell_bounds: np.ndarray

    @classmethod
    def of(cls, engine: Engine, table: Table, copies: Blocks) -> "Index":
        parts = engine.collect(_list_cells, table.blocks, copies, table.bounds[:-1].tolist())
        cells = joined(parts)
        cells |= {"first_cell": np.array(0), "center_tiles": scan.pack(cells["centers"])}
        handicaps = _HANDICAP * cells["spreads"] ** 2
        cells["handicaps"] = np.where(cells["sizes"] > 0, handicaps, np.float32(np.inf))
        bounds = offsets([len(part["radii"]) for part in parts])
        return cls(table, copies, cells, engine.share(cells), bounds)

    def blocks(self) -> list[Call]:
        """Task arguments that arrive as table blocks with `numbers` and `first_cell`."""
        columns = (
            self.table.blocks,
            self.copies,
            self.table.bounds.tolist(),
            self.cell_bounds.tolist(),
        )
        return [Call(_open_block, *args) for args in zip(*columns, strict=False)]

    def blocks_with(self, wanted_cells: np.ndarray) -> np.ndarray:
        return np.unique(np.searchsorted(self.cell_bounds, wanted_cells, "right") - 1)


def _list_cells(block: Block, copies: Block, start: int) -> Block:
    cells = block["cells"]
    return {key: block[key].copy() for key in _CELL_KEYS} | {
        "starts": start + cells[:-1],
        "sizes": np.add.reduceat(copies["original"][: cells[-1]] < 0, cells[:-1], dtype=np.int64),
    }


def _open_block(block: Block, copies: Block, start: int, first_cell: int) -> Block:
    original = copies["original"]
    numbers = copies.get("number", np.arange(start, start + len(original), dtype=np.int32))
    return block | {
        "numbers": np.where(original < 0, numbers, np.int32(-1)),
        "first_cell": np.array(first_cell),
        # These make the block its own queries.
        "spans": block["cells"],
        "homes": first_cell + np.arange(len(block["centers"])),
    }

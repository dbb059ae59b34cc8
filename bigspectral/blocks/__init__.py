"""Row blocks: the only layer that knows whether data is in memory, on disk or on workers.

A block is a record of arrays, of the kind that `records` defines. `Engine.map` runs a pure function
over lists of block references; `fetch` and `slices` move rows between blocks.
"""

from bigspectral.blocks.engine import HERE, Engine
from bigspectral.blocks.exchange import (
    Wanted,
    fetch,
    joined,
    recut,
    shuffle,
    slices,
    take_rows,
    with_halo,
)
from bigspectral.blocks.records import Block, MaybeArray, Nearest, NeighborLists, Pairs, Values
from bigspectral.blocks.refs import Blocks, Call, Held, Pieces, Ref, drained, map_blocks

__all__ = [
    "HERE",
    "Block",
    "Blocks",
    "Call",
    "Engine",
    "Held",
    "MaybeArray",
    "Nearest",
    "NeighborLists",
    "Pairs",
    "Pieces",
    "Ref",
    "Values",
    "Wanted",
    "drained",
    "fetch",
    "joined",
    "map_blocks",
    "recut",
    "shuffle",
    "slices",
    "take_rows",
    "with_halo",
]

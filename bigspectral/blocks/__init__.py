"""Row blocks: the only layer that knows whether data is in memory, on disk or on workers.

A block is a dict of arrays. `Engine.map` runs a pure function over lists of block references;
`fetch` and `slices` move rows between blocks.
"""

from bigspectral.blocks.engine import HERE, Engine
from bigspectral.blocks.exchange import Wanted, fetch, joined, recut, slices, take_rows, with_halo
from bigspectral.blocks.refs import Block, Blocks, Call, Held, Pieces, Ref, map_blocks

__all__ = [
    "HERE",
    "Block",
    "Blocks",
    "Call",
    "Engine",
    "Held",
    "Pieces",
    "Ref",
    "Wanted",
    "fetch",
    "joined",
    "map_blocks",
    "recut",
    "slices",
    "take_rows",
    "with_halo",
]

"""A block is a small record of arrays. Each stage defines its own; these pass between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

#: An array or, by default, None. Its users mostly know which, and are not made to check.
type MaybeArray = np.ndarray | Any


@dataclass(frozen=True)
class Block:
    """Arrays about one run of rows. A subclass's field names are also their names in a store."""

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """The reverse of `arrays`. Fields that a task has no use for may be missing."""
        block = object.__new__(cls)
        vars(block).update(arrays)
        return block

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}


@dataclass(frozen=True)
class Values(Block):
    """A value for each row, such as a label, or a line of them, such as its eigenvectors'."""

    x: np.ndarray


@dataclass(frozen=True)
class Indexed(Block):
    #: Each row's number in the input.
    index: np.ndarray


@dataclass(frozen=True)
class Nearest(Block):
    """Each row's neighbours, nearest first and padded with −1 and infinity."""

    found: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True)
class Originals(Block):
    """Which rows a search can find."""

    #: The number of the row that each copies, or −1 if it can be found.
    original: np.ndarray
    #: Each row's number in the graph, if that is no longer its place in the searched table.
    number: MaybeArray = field(default=None, kw_only=True)


@dataclass(frozen=True)
class NeighborLists(Originals, Nearest):
    """What the search hands to the graph. Copies have empty lists and are in none."""


@dataclass(frozen=True)
class Pairs(Block):
    """Pairs within some distance: a row's place in the block, and the other's global number."""

    rows: np.ndarray
    columns: np.ndarray
    distances: np.ndarray

"""References to blocks, and deferred calls on them."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from bigspectral.blocks import codec
from bigspectral.inputs.scratch import Scratch

Block = dict[str, np.ndarray]


class Ref(ABC):
    """Where one block is. A task that is given a reference receives the block."""

    @property
    def is_mapped(self) -> bool:
        """Whether loading only maps a local file."""
        return False

    def only(self, *names: str) -> "Ref":
        """A reference for a task that uses just these arrays, which may be quicker to load."""
        return self

    @abstractmethod
    def load(self) -> Block:
        """The block, which the caller must not change."""

    def delayed(self, key: str) -> Any:
        """One of the block's arrays as a Dask delayed value."""
        from dask import delayed

        return delayed(lambda: np.array(self.load()[key]), pure=False)()


Blocks = list[Ref]


def map_blocks(value: Any, change: Callable[[Blocks], Blocks]) -> Any:
    """A record with each of its lists of blocks changed, however deep it lies."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: map_blocks(getattr(value, f.name), change) for f in fields(value)}
        )
    is_blocks = isinstance(value, list) and value and isinstance(value[0], Ref)
    return change(value) if is_blocks else value


class Held(Ref):
    """A block in this process's memory."""

    def __init__(self, block: Block) -> None:
        self.block = block

    def load(self) -> Block:
        return self.block


class Spilled(Ref):
    """A block in scratch. It is mapped only while in use, and only touched pages are resident."""

    def __init__(self, scratch: Scratch, block: Block) -> None:
        parts = codec.encode(block)
        self.scratch, self.size = scratch, sum(map(len, parts))
        self.start = scratch.append(*parts, alignment=mmap.ALLOCATIONGRANULARITY)

    def load(self) -> Block:
        file = self.scratch.file.fileno()
        return codec.decode(mmap.mmap(file, self.size, access=mmap.ACCESS_COPY, offset=self.start))


class Call:
    """A function of other blocks, evaluated only for the task that takes it as an argument."""

    def __init__(self, function: Callable, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


class Pieces(list):
    """Calls or references that a task receives as an iterable, to be walked once."""


class LightPieces(Pieces):
    """Pieces of blocks so small that the task had better take the blocks and cut them itself."""


def resolve(argument: Any) -> Any:
    """What a task receives for this argument."""
    if isinstance(argument, Ref):
        return argument.load()
    if isinstance(argument, Call):
        return argument.function(*map(resolve, argument.args), **argument.kwargs)
    if isinstance(argument, Pieces):
        return map(resolve, argument)
    return argument

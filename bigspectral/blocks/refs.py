"""References to blocks, and deferred calls on them."""

import math
import mmap
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from bigspectral.blocks import codec
from bigspectral.blocks.records import Block
from bigspectral.blocks.scratch import Scratch


class Ref[B: Block](ABC):
    """Where one block is. A task that is given a reference receives the block."""

    @property
    def is_mapped(self) -> bool:
        """Whether loading only maps a local file."""
        return False

    def only(self, *names: str) -> Ref[B]:
        """A reference for a task that uses just these arrays, which may be quicker to load."""
        return self

    @abstractmethod
    def load(self) -> B:
        """The block, which the caller must not change."""

    def delayed(self) -> Any:
        """The `x` of a block of `Values` as a Dask delayed value."""
        from dask import delayed

        return delayed(lambda: np.array(self.load().arrays()["x"]), pure=False)()


type Blocks[B: Block] = list[Ref[B]]


def drained(items: list) -> Iterator:
    """Empties the list. As a column, it lets each block go as soon as its task has run."""
    items.reverse()
    while items:
        yield items.pop()


def map_blocks(value: Any, change: Callable[[Blocks], Blocks]) -> Any:
    """A record with each of its lists of blocks changed, however deep it lies."""
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: map_blocks(getattr(value, f.name), change) for f in fields(value)}
        )
    is_blocks = isinstance(value, list) and value and isinstance(value[0], Ref)
    return change(value) if is_blocks else value


class Held[B: Block](Ref[B]):
    """A block in this process's memory."""

    def __init__(self, block: B) -> None:
        self.block = block

    def load(self) -> B:
        return self.block


class _Mapping(mmap.mmap):
    #: Keeps the block's disk from being freed while any of its arrays is in use.
    owner: Spilled


class Spilled[B: Block](Ref[B]):
    """A block in scratch. It is mapped only while in use, and only touched pages are resident."""

    def __init__(self, scratch: Scratch, block: B) -> None:
        parts, self.kind = codec.encode(block.arrays()), type(block)
        self.scratch, self.size = scratch, sum(map(len, parts))
        self.start = scratch.append(*parts, alignment=mmap.ALLOCATIONGRANULARITY)
        weakref.finalize(self, scratch.free, self.start, self.size).atexit = False

    def load(self) -> B:
        file = self.scratch.file.fileno()
        mapped = _Mapping(file, self.size, access=mmap.ACCESS_COPY, offset=self.start)
        mapped.owner = self
        return self.kind.of_arrays(codec.decode(mapped))

    def __reduce__(self) -> tuple:
        return Held, (self.load(),)


class Call:
    """A function of other blocks, evaluated only for the task that takes it as an argument."""

    def __init__(self, function: Callable, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs


class Pieces(list):
    """Calls or references that a task receives as an iterable, to be walked once."""


class Derived(ABC):
    """Blocks that an engine makes when it first needs them, and keeps as long as this lives."""

    @abstractmethod
    def derive(self, engine: Any) -> Blocks: ...


@dataclass(frozen=True)
class Exchange:
    """A column of task arguments: for each target block, its pieces of the source blocks.

    If `is_sent[s, t]`, source s makes `send(*its blocks, slice(cuts[s, t], cuts[s, t + 1]))` for
    target t, whose task is given `receive` of its pieces in the order of their sources.
    """

    send: Callable
    sources: tuple[Any, ...]
    cuts: np.ndarray
    is_sent: np.ndarray
    receive: Callable = iter
    #: Whether the pieces are a small part of what their targets' tasks hold.
    is_light: bool = False
    #: About the bytes of each row that `cuts` count, if known. Small pieces can share a message.
    row_bytes: float = math.inf

    def __iter__(self) -> Iterator[Call]:
        return (Call(self.receive, self.pieces(t)) for t in range(self.is_sent.shape[1]))

    def among(self, sources: range, targets: range) -> Exchange:
        """The part of the exchange from some blocks to some others."""
        rows = slice(sources.start, sources.stop)
        return Exchange(
            self.send,
            tuple(column[rows] for column in self.sources),
            self.cuts[rows, targets.start : targets.stop + 1],
            self.is_sent[rows, targets.start : targets.stop],
        )

    def pieces(self, target: int) -> Pieces:
        return Pieces(self.piece(s, target) for s in self.is_sent[:, target].nonzero()[0].tolist())

    def piece(self, source: int, target: int) -> Call:
        span = slice(*self.cuts[source, target : target + 2].tolist())
        return Call(self.send, *(column[source] for column in self.sources), span)


@dataclass(frozen=True)
class RoundTrip:
    """A column for the sources of an exchange: `answer(hosts[t], piece)` for each of their pieces.

    An answer is made where its host is.
    """

    questions: Exchange
    answer: Callable
    hosts: list

    def __iter__(self) -> Iterator[Pieces]:
        for source, is_asked in enumerate(self.questions.is_sent):
            yield Pieces(
                Call(self.answer, self.hosts[target], self.questions.piece(source, target))
                for target in is_asked.nonzero()[0].tolist()
            )


def leaves(argument: Any) -> Iterator[Any]:
    """The references and plain values within a task's argument."""
    if isinstance(argument, Call | Pieces):
        for inner in argument.args if isinstance(argument, Call) else argument:
            yield from leaves(inner)
    else:
        yield argument


def resolve(argument: Any) -> Any:
    """What a task receives for this argument."""
    if isinstance(argument, Ref):
        return argument.load()
    if isinstance(argument, Call):
        return argument.function(*map(resolve, argument.args), **argument.kwargs)
    if isinstance(argument, Pieces):
        return map(resolve, argument)
    return argument

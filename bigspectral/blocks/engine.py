"""Runs functions over row blocks on this process's threads."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, get_type_hints
from weakref import WeakKeyDictionary

import numpy as np

from bigspectral.blocks import process
from bigspectral.blocks.progress import Progress
from bigspectral.blocks.records import Block
from bigspectral.blocks.refs import (
    Blocks,
    Call,
    Derived,
    Exchange,
    Held,
    Ref,
    Spilled,
    drained,
    leaves,
    resolve,
)
from bigspectral.blocks.scratch import Once, Scratch

if TYPE_CHECKING:
    from bigspectral.blocks.stored import Checkpoint, Stored
    from bigspectral.inputs.rows import Rows

# Smaller blocks cost more to write than to hold.
_SPILL_BYTES = 1 << 16
# Freed memory that may stay resident past the ceiling, so that small tasks need not fault it in.
_SLACK_BYTES = 64e6


class Engine:
    """Maps pure functions over blocks, spilling results once the process passes `ceiling` bytes.

    In `map(f, a, b, x=1)`, task i is `f(a[i], b[i], x=1)`, with each `Ref`, `Call` and `Pieces`
    among the positional arguments replaced by its value.
    """

    def __init__(self, scratch: str | None = None, progress: Progress | None = None) -> None:
        self.threads, self.ceiling, self.scratch = 1, math.inf, scratch
        self.progress = progress or Progress()
        self._pool: ThreadPoolExecutor | None = None
        self._derived: WeakKeyDictionary[Derived, Blocks] = WeakKeyDictionary()

    def follow(self, threads: int, ceiling: float = math.inf, n_tasks: int = 1) -> None:
        """Take a plan's thread count and ceiling, and a cluster's fewest tasks in a step."""
        if threads != self.threads:
            self.close()
            self._pool = ThreadPoolExecutor(threads, "bigspectral") if threads > 1 else None
        self.threads, self.ceiling = threads, ceiling

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def map[B: Block](
        self, function: Callable[..., B], *columns: Iterable, **shared: Any
    ) -> Blocks[B]:
        """One new block per task."""
        return self._new(self.calls(function, *columns, **shared), title_of(function))

    def calls(self, function: Callable, *columns: Iterable, **shared: Any) -> list[Call]:
        """The tasks of a `map`, not yet run."""
        routed = [self._route(column) for column in columns]
        return [Call(function, *args, **shared) for args in zip(*routed, strict=True)]

    def make(self, items: list[Call | Ref], title: str) -> Blocks:
        """A block for each call. References stay. It empties `items`, as `drained` does."""
        places = [None if isinstance(item, Call) else item for item in items]
        made = iter(self._new([item for item in drained(items) if isinstance(item, Call)], title))
        return [place or next(made) for place in places]

    def map_durably[B: Block](
        self,
        checkpoint: Checkpoint | None,
        function: Callable[..., B],
        *columns: Iterable,
        **shared: Any,
    ) -> Blocks[B]:
        """Like `map`, but each block is saved in the checkpoint, and not made again if there."""
        calls = self.calls(function, *columns, **shared)
        if checkpoint is None:
            return self._make(calls, title_of(function))
        places = checkpoint.blocks(len(calls), get_type_hints(function)["return"].of_arrays)
        pairs = zip(places, drained(calls), strict=True)
        missing = [Call(_save, call, place=place) for place, call in pairs if not place.exists()]
        list(self._run(missing, title_of(function)))
        # Read back, they need no second copy in scratch, and a lost one is never made again.
        return self.adopt(list(places))

    def stream(self, function: Callable, *columns: Iterable, **shared: Any) -> Iterator[Any]:
        """Each task's result, brought to the caller in block order: the ordered reduce."""
        calls = self.calls(function, *columns, **shared)
        return map(resolve, calls) if _stays_here(calls) else self._run(calls, title_of(function))

    def collect(self, function: Callable, *columns: Iterable, **shared: Any) -> list[Any]:
        """`stream` as a list, for small results."""
        return list(self.stream(function, *columns, **shared))

    def pick(self, blocks: Blocks, field: str) -> list[np.ndarray]:
        """One array of each block."""
        return [_detach(getattr(block.only(field).load(), field)) for block in blocks]

    def gather(self, blocks: Blocks, field: str = "x") -> np.ndarray:
        """One array of each block, end to end."""
        return np.concatenate(self.pick(blocks, field))

    def scatter(self, blocks: Iterable) -> Blocks:
        """Blocks, or what an exchange brings, put where the tasks that use them will run."""
        return self.map(_in_memory, blocks)

    def share[B: Block](self, block: B) -> Ref[B]:
        """A reference to a block that many tasks need, so that it travels once per worker."""
        return self._make([Call(_in_memory, Held(block))], "share")[0]

    def window(self, rows: Rows, start: int, stop: int) -> Any:
        """A task argument that arrives as something `open_rows` accepts."""
        return rows.window(start, stop)

    def leaves_on_disk(self, stored: Ref) -> bool:
        """Whether a stored block is best used where it is."""
        return self.ceiling < math.inf and stored.is_mapped

    def adopt(self, blocks: Blocks) -> Blocks:
        """References to stored blocks that are quick to use many times."""
        return blocks if all(map(self.leaves_on_disk, blocks)) else self.scatter(blocks)

    def bring_home(self, blocks: Blocks) -> Blocks:
        """References that outlast a cluster."""
        return [Held(block) for block in self.stream(_in_memory, blocks)]

    def evict(self, blocks: Blocks, stored: Blocks | None = None) -> Blocks:
        """If memory is short, make room for the next stage by leaving these blocks on disk."""
        if self.ceiling == math.inf:
            return blocks
        if stored and all(map(self.leaves_on_disk, stored)):
            return stored
        scratch = Once(partial(Scratch, self.scratch))
        return [
            Spilled(scratch(), b.block) if isinstance(b, Held) and _is_large(b.block) else b
            for b in blocks
        ]

    def _new(self, calls: list[Call], title: str) -> Blocks:
        if _stays_here(calls):
            return [Held(_in_memory(resolve(calls[0])))]
        return self._make(calls, title)

    def _route(self, column: Iterable) -> Iterable:
        """Here each task cuts its own pieces of an exchange, one source at a time."""
        if not isinstance(column, Exchange):
            return column
        for source in column.sources:
            if isinstance(source, Derived) and source not in self._derived:
                self._derived[source] = source.derive(self)
        sources = (self._derived[s] if isinstance(s, Derived) else s for s in column.sources)
        return replace(column, sources=tuple(sources))

    def _make(self, calls: list[Call], title: str) -> Blocks:
        scratch = Once(partial(Scratch, self.scratch))
        kept = [Call(self._keep, call, scratch) for call in drained(calls)]
        return list(self._run(kept, title))

    def _keep(self, block: Block, scratch: Once[Scratch]) -> Ref:
        if self.ceiling < math.inf and _is_large(block) and process.resident() > self.ceiling:
            process.release_freed()
            if process.resident() > self.ceiling:
                return Spilled(scratch(), block)
        return Held(_in_memory(block))

    def _run(self, calls: list[Call], title: str) -> Iterator[Any]:
        count, tasks = len(calls), drained(calls)
        results = map(resolve, tasks) if self._pool is None or count < 2 else self._threaded(tasks)
        for done, result in enumerate(results, 1):
            self.progress.step(title, done, count)
            # Tasks that keep little still touch, one after another, all that earlier ones freed.
            if self.ceiling < math.inf and process.resident() > self.ceiling + _SLACK_BYTES:
                process.release_freed()
            yield result

    def _threaded(self, calls: Iterable[Call]) -> Iterator[Any]:
        assert self._pool is not None
        # Bounded, so that results wait for a slow consumer in a few blocks of memory at most.
        running: deque[Future] = deque()
        for call in calls:
            running.append(self._pool.submit(resolve, call))
            if len(running) > 2 * self.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


#: Runs in the calling thread and holds everything.
HERE = Engine()


def _stays_here(calls: list[Call]) -> bool:
    """A lone task on blocks that the caller holds gains nothing by leaving its thread."""
    refs = [x for x in leaves(calls[0]) if isinstance(x, Ref)] if len(calls) == 1 else []
    return bool(refs) and all(isinstance(ref, Held) for ref in refs)


def title_of(function: Callable) -> str:
    return function.__name__.strip("_").replace("_", " ")


def _save(block: Block, place: Stored) -> None:
    place.write(block.arrays())


def _is_large(block: Block) -> bool:
    return sum(array.nbytes for array in block.arrays().values()) >= _SPILL_BYTES


def _in_memory[B: Block](block: B) -> B:
    return block.of_arrays({name: _detach(array) for name, array in block.arrays().items()})


def _detach(array: np.ndarray) -> np.ndarray:
    """The array, copied if it is a view that would keep a whole file mapped."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return array if owner is None else np.array(array)

"""Runs the same block functions on a Dask cluster. Dask schedules, retries and spills.

The blocks are dealt to the workers in consecutive runs, and one task makes a run's results.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import chain, pairwise, starmap
from typing import Any, cast

import numpy as np
from distributed import Client, Future, KilledWorker, wait

from bigspectral.blocks.bundles import Remote, Tasks
from bigspectral.blocks.engine import Engine, title_of
from bigspectral.blocks.progress import Progress
from bigspectral.blocks.records import Block
from bigspectral.blocks.refs import (
    Blocks,
    Call,
    Exchange,
    Held,
    Pieces,
    Ref,
    RoundTrip,
    drained,
    leaves,
    resolve,
)
from bigspectral.blocks.stored import Checkpoint
from bigspectral.blocks.workers import POLL, ClusterError, require_workers
from bigspectral.inputs.rows import Loaded, Rows

# Tasks whose results the client fetches together: few round trips, and little memory.
_GATHERED_AT_ONCE = 8
# What is sent is at most a fifth of what a task is planned to hold, so the sources of this many
# rounds of tasks fit half a worker. So do their pieces of a light exchange.
_ROUNDS_PER_MESSAGE = 8
# A worker maps its own spilled blocks only while a call uses them. A task that fetches none holds
# just its results, and those of this many rounds take what one round is planned to hold.
_ROUNDS_AT_HOME = 3
# Moving this much at 10 Gbit/s takes as long as a task costs the client and the scheduler.
_TASK_BYTES = 1_000_000
# Reading has this many tasks for each that a later step has. The backlog wakes an adaptive cluster.
_READING_TASKS = 8
# The scheduler keeps what the client sends, so larger text is better parsed again by each worker.
_SENT_BYTES = 250e6


class ClusterEngine(Engine):
    def __init__(self, client: Client, progress: Progress) -> None:
        super().__init__(progress=progress)
        self.client, self._tasks = client, Tasks(client)
        self._n_tasks, self._listed = 1, -math.inf
        self._workers: dict[str, int] = {}
        # An adaptive cluster starts a worker only for a task, and keeps one only for its data.
        self._demand = client.submit(int, pure=False)

    def follow(self, threads: int, ceiling: float = math.inf, n_tasks: int = 1) -> None:
        self._n_tasks = n_tasks

    def close(self) -> None:
        if self.client.status == "running":
            self._tasks.submit()

    def pick(self, blocks: Blocks, field: str) -> list[np.ndarray]:
        if all(isinstance(block, Held) for block in blocks):
            return super().pick(blocks, field)
        return self.collect(_pick, [block.only(field) for block in blocks], field=field)

    def window(self, rows: Rows, start: int, stop: int) -> Any:
        if (lazy := rows.lazy(start, stop)) is not None:
            return lazy
        is_sent = rows.is_parsed and rows.shape[0] * rows.row_bytes < _SENT_BYTES
        if rows.reopen and not is_sent:
            return rows.window(start, stop)
        return Loaded(rows.read(start, stop))

    def map_durably[B: Block](
        self,
        checkpoint: Checkpoint | None,
        function: Callable[..., B],
        *columns: Iterable,
        **shared: Any,
    ) -> Blocks[B]:
        blocks = super().map_durably(checkpoint, function, *columns, **shared)
        # These are the long steps. Waiting keeps one step's pieces in memory at a time.
        self._finish(blocks, title_of(function))
        return blocks

    def make(self, items: list[Call | Ref], title: str) -> Blocks:
        """A block that stays as it is may still have a new home."""
        return self._new([Call(_as_it_is, item) for item in drained(items)], title)

    def share[B: Block](self, block: B) -> Ref[B]:
        shared = super().share(block)
        cast(Remote, shared).bundle.home = None
        return shared

    def evict(self, blocks: Blocks, stored: Blocks | None = None) -> Blocks:
        """Dask spills. Blocks are read back from a store, so that lost ones are not made again."""
        return self.adopt(stored) if stored and isinstance(blocks[0], Remote) else blocks

    def _layout(self) -> tuple[list[str], int, int]:
        """The workers, the tasks of each in a step, and how many of those fall to a thread."""
        if time.monotonic() > self._listed + POLL:
            self._workers, self._listed = self.client.nthreads() or {"none": 1}, time.monotonic()
        threads = round(sum(self._workers.values()) / len(self._workers))
        rounds = math.ceil(self._n_tasks / threads / len(self._workers))
        return sorted(self._workers), threads * rounds, rounds

    def _make(self, calls: list[Call], title: str) -> Blocks:
        workers, n_tasks, rounds = self._layout()
        found = [leaf for call in calls[:1] for leaf in leaves(call)]
        if any(map(_is_input, found)):
            # A task holds all its arguments at once, so each chunk of the input gets its own.
            n_tasks = len(calls)
        elif not any(isinstance(leaf, Ref | Exchange) for leaf in found):
            n_tasks *= _READING_TASKS
        elif _are_at_home(calls, workers):
            n_tasks = n_tasks // rounds * math.ceil(rounds / _ROUNDS_AT_HOME)
        blocks: Blocks = []
        for number, run in _deal(len(calls), n_tasks * len(workers)):
            some, home = calls[run.start : run.stop], workers[number // n_tasks]
            blocks += self._tasks.add([self._apart(call, home) for call in some], title, home)
        return blocks

    def _apart(self, call: Call, home: str) -> Call:
        """The call, with a task of its own for each piece that brings a chunk of the input."""
        arguments = (
            Pieces(self._tasks.add([piece], title_of(piece.function), home)[0] for piece in value)
            if isinstance(value, Pieces) and any(map(_is_input, leaves(Pieces(value[:1]))))
            else value
            for value in call.args
        )
        return Call(call.function, *arguments, **call.kwargs)

    def _route(self, column: Iterable) -> Iterable:
        if isinstance(column := super()._route(column), RoundTrip):
            is_sent = column.questions.is_sent.T
            asked = zip(column.hosts, self._deliver(column.questions), strict=True)
            calls = [Call(_answer_all, *pair, answer=column.answer) for pair in asked]
            cuts = np.pad(is_sent.cumsum(axis=1), ((0, 0), (1, 0)))
            column = Exchange(
                _first_of, (self._make(calls, "answer"),), cuts, is_sent, is_light=True
            )
        return self._deliver(column) if isinstance(column, Exchange) else column

    def _deliver(self, exchange: Exchange) -> Iterable:
        """A message from each worker to each that it borders, or a few if memory is short."""
        if all(isinstance(column[0], Held) for column in exchange.sources):
            return [Call(exchange.receive, list(resolve(call.args[0]))) for call in exchange]
        workers, _, rounds = self._layout()
        n_senders = math.ceil(rounds / _ROUNDS_PER_MESSAGE)
        n_receivers = n_senders if exchange.is_light else rounds
        senders = _deal(exchange.is_sent.shape[0], n_senders * len(workers))
        receivers = _deal(exchange.is_sent.shape[1], n_receivers * len(workers))
        inboxes = [Pieces() for _ in receivers]
        for sender, sources in senders:
            outgoing = []
            for inbox, (receiver, targets) in zip(inboxes, receivers, strict=True):
                if not (part := exchange.among(sources, targets)).is_sent.any():
                    continue
                if sender == receiver * n_senders // n_receivers:
                    inbox.append(part)
                else:
                    outgoing.append((inbox, part))
            sizes = [max(1, np.diff(part.cuts).sum()) * exchange.row_bytes for _, part in outgoing]
            for message in _share_messages(sizes):
                calls = [Call(_post, outgoing[place][1]) for place in message]
                # Others wait for a message, so it goes before the sender's own next step.
                posted = self._tasks.add(calls, "send", workers[sender // n_senders], True)
                for place, remote in zip(message, posted, strict=True):
                    outgoing[place][0].append(remote)
                if exchange.is_light:
                    posted[0].bundle.home = None
        return [
            Call(exchange.receive, Call(_open, inbox, number))
            for inbox, (_, targets) in zip(inboxes, receivers, strict=True)
            for number in range(len(targets))
        ]

    def _run(self, calls: list[Call], title: str) -> Iterator[Any]:
        futures = self._finish(self._make(calls, title), title)
        for start in range(0, len(futures), _GATHERED_AT_ONCE):
            for results in self.client.gather(futures[start : start + _GATHERED_AT_ONCE]):
                yield from results

    def _finish(self, blocks: Blocks, title: str) -> list[Future]:
        bundles = dict.fromkeys(block.bundle for block in blocks if isinstance(block, Remote))
        futures = [bundle.started() for bundle in bundles]
        while True:
            try:
                wait(futures, timeout=POLL)
                break
            except TimeoutError:
                self.progress.step(title, sum(f.done() for f in futures), len(futures))
                require_workers(self.client)
            except CancelledError as error:
                raise ClusterError("The connection to the Dask scheduler was lost.") from error
        for future in futures:
            if isinstance(failure := future.status == "error" and future.exception(), KilledWorker):
                raise MemoryError(
                    f"Workers keep dying in the step '{title}', most likely of memory."
                ) from failure
            if failure:
                future.result()
        self.progress.step(title, len(futures), len(futures))
        return futures


def _deal(n_blocks: int, n_runs: int) -> list[tuple[int, range]]:
    """The number and the blocks of each run that gets any. Finer runs nest in coarser ones."""
    runs = (2 * np.arange(n_blocks) + 1) * n_runs // (2 * n_blocks)
    numbers, firsts = (x.tolist() for x in np.unique(runs, return_index=True))
    return list(zip(numbers, starmap(range, pairwise([*firsts, n_blocks])), strict=True))


def _are_at_home(calls: list[Call], workers: list[str]) -> bool:
    """Whether no worker would have to fetch a large block for its calls."""
    return all(
        leaf.bundle.home in (None, workers[number])
        for number, run in _deal(len(calls), len(workers))
        for call in (calls[run[0]], calls[run[-1]])
        for leaf in leaves(call)
        if isinstance(leaf, Remote)
    )


def _share_messages(sizes: list[float]) -> list[list[int]]:
    """Which of a sender's parts, of so many bytes, go in each message.

    Each receiver fetches a message whole. A part joins one if the bytes that are then moved in vain
    cost less than another task would.
    """
    messages: list[list[int]] = []
    filled = math.inf
    for place in np.argsort(sizes, kind="stable").tolist():
        if not messages or filled + len(messages[-1]) * sizes[place] > _TASK_BYTES:
            messages.append([])
            filled = 0
        messages[-1].append(place)
        filled += sizes[place]
    return messages


def _as_it_is[B: Block](block: B) -> B:
    return block


def _is_input(value: Any) -> bool:
    return isinstance(value, Loaded) or hasattr(value, "__dask_graph__")


def _post(part: Exchange) -> list[list]:
    """A message: the pieces for each of its targets."""
    return [list(resolve(part.pieces(target))) for target in range(part.is_sent.shape[1])]


def _open(messages: Iterable, target: int) -> Iterator:
    """A task cuts the pieces of its own blocks itself."""
    return chain.from_iterable(
        resolve(m.pieces(target)) if isinstance(m, Exchange) else m[target] for m in messages
    )


def _answer_all(host: Block, questions: Iterable, answer: Callable) -> list:
    return [answer(host, question) for question in questions]


def _first_of(answers: list, span: slice) -> Any:
    return answers[span.start]


def _pick(block: Block, field: str) -> np.ndarray:
    return np.array(getattr(block, field))

"""Runs the same block functions on a Dask cluster. Dask schedules, retries and spills."""

import math
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

import numpy as np
from dask import annotate, delayed
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from distributed import Client, Future, KilledWorker, wait

import bigspectral
from bigspectral.blocks import process
from bigspectral.blocks.engine import Engine, title_of
from bigspectral.blocks.progress import Progress
from bigspectral.blocks.refs import Block, Blocks, Call, Held, LightPieces, Pieces, Ref, resolve
from bigspectral.blocks.stored import Checkpoint, Stored
from bigspectral.inputs.rows import Loaded, Rows

#: Seconds to wait for a first worker, and for one to replace the last.
WORKER_WAIT = 20
# A batch queue or a new machine can take this long to supply one.
_EXPECTED_WORKER_WAIT = 1800
_POLL = 1
_GATHERED_AT_ONCE = 8


class ClusterError(ValueError):
    """The cluster cannot do the work."""


class Remote(Ref):
    """A block on a worker, which Dask rebuilds if that worker dies."""

    def __init__(self, future: Future, place: float) -> None:
        #: From 0 to 1, where the block stands among its fellows, which decides its home worker.
        self.future, self.place = future, place

    def load(self) -> Block:
        if self.future.client.status != "running":
            raise ClusterError(
                "This part of the result was on a Dask cluster that has closed. "
                "Fit with a store, or call save(), to keep it."
            )
        return self.future.result()

    def delayed(self, key: str) -> Any:
        return delayed(_pick)(self.future, key)


def describe_workers(client: Client) -> list[dict[str, Any]]:
    """Each worker's threads, memory limit and free disk, once all are known to run this version."""
    _require_workers(client)
    # A lambda travels by value, so it runs where the package is missing.
    version = lambda: __import__("bigspectral").__version__  # noqa: E731
    versions = client.run(version, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(version)
    except ImportError as error:
        versions["the scheduler"] = error
    for place, found in versions.items():
        if found != bigspectral.__version__:
            raise ClusterError(
                f"Every process of the cluster needs bigspectral {bigspectral.__version__}, but on "
                f"{place} importing it gave: {found}. Install it in that environment."
            )
    workers = client.scheduler_info(n_workers=-1)["workers"]
    disks = client.run(_free_disk, workers=list(workers))
    return [worker | {"address": address} | disks[address] for address, worker in workers.items()]


def _free_disk(dask_worker: Any) -> dict[str, int]:
    """Where Dask spills, and where readers decode."""
    folders = {"spill_disk": dask_worker.local_directory, "temporary_disk": tempfile.gettempdir()}
    return {name: shutil.disk_usage(folder).free for name, folder in folders.items()}


def _require_workers(client: Client) -> None:
    """Wait for a worker that is running: for long if one is paused or has been asked for."""
    start = time.monotonic()
    while True:
        with suppress(TimeoutError):
            return client.wait_for_workers(1, timeout=min(_POLL, WORKER_WAIT))
        waited, is_paused = time.monotonic() - start, bool(client.nthreads())
        is_expected = is_paused or getattr(client.cluster, "plan", None)
        if waited < (_EXPECTED_WORKER_WAIT if is_expected else WORKER_WAIT):
            continue
        if is_paused:
            raise ClusterError(
                f"Every Dask worker has been paused for {waited:.0f} s, most likely for lack of "
                "memory. Give the workers more."
            )
        raise ClusterError(
            f"The Dask cluster has had no workers for {waited:.0f} s. Start some, or close the "
            "client to run in this process."
        )


class ClusterEngine(Engine):
    # Every piece of a task is in its worker's memory at once.
    fan_in = 1

    def __init__(self, client: Client, progress: Progress) -> None:
        super().__init__(progress=progress)
        self._workers: list[str] = []
        self._listed = -math.inf
        self.client = client
        # An adaptive cluster starts a worker only for a task, and keeps one only for its data.
        self._demand = client.submit(int, pure=False)

    def pick(self, blocks: Blocks, key: str) -> list[np.ndarray]:
        if all(isinstance(block, Held) for block in blocks):
            return super().pick(blocks, key)
        return self.client.gather(
            self._finish(self._submit([Call(_pick, b, key) for b in blocks], "pick"), key)
        )

    def window(self, rows: Rows, start: int, stop: int) -> Any:
        if (lazy := rows.lazy(start, stop)) is not None:
            return lazy
        # Read now: while Dask pickles a window it holds a lock that a read through Dask needs.
        return rows.window(start, stop) if rows.reopen else Loaded(rows.read(start, stop))

    def map_durably(
        self,
        checkpoint: Checkpoint | None,
        function: Callable[..., Block],
        *columns: Iterable,
        **shared: Any,
    ) -> Blocks:
        blocks = super().map_durably(checkpoint, function, *columns, **shared)
        # These are the long steps. Waiting keeps one step's pieces in memory at a time.
        self._finish(
            [block.future for block in blocks if isinstance(block, Remote)], title_of(function)
        )
        return blocks

    def _make(self, calls: list[Call], title: str) -> Blocks:
        return [Remote(f, _place(i, calls)) for i, f in enumerate(self._submit(calls, title))]

    def _run(self, calls: list[Call], title: str) -> Iterator[Any]:
        futures = self._finish(self._submit(calls, title), title)
        for start in range(0, len(futures), _GATHERED_AT_ONCE):
            yield from self.client.gather(futures[start : start + _GATHERED_AT_ONCE])

    def _finish(self, futures: list[Future], title: str) -> list[Future]:
        while True:
            try:
                wait(futures, timeout=_POLL)
                break
            except TimeoutError:
                self.progress.step(title, sum(f.done() for f in futures), len(futures))
                _require_workers(self.client)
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

    def _submit(self, calls: list[Call], title: str) -> list[Future]:
        graph, name = _TaskGraph(self.client), title.replace(" ", "-")
        keys = [graph.add(call, name, _place(i, calls)) for i, call in enumerate(calls)]
        if time.monotonic() > self._listed + _POLL:
            self._workers, self._listed = sorted(self.client.nthreads()), time.monotonic()
        # A hint that keeps a block's steps on one worker; left alone, Dask moves whole graph blocks
        # to even out short tasks. It still does when the home is busy or gone.
        workers = self._workers or ["none"]
        homes = {key: [workers[int(at * len(workers))]] for key, at in graph.places.items()}
        with annotate(workers=lambda key: homes.get(key, workers), allow_other_workers=True):
            return self.client.get(graph.tasks, keys, sync=False)


def _place(number: int, calls: list[Call]) -> float:
    return (number + 0.5) / len(calls)


class _TaskGraph:
    """Turns calls into Dask tasks. Each piece is its own task, to run where its source is."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.tasks: dict[Any, Any] = {}
        self.places: dict[Any, float] = {}
        self.token = uuid.uuid4().hex

    def add(self, call: Call, name: str, place: float) -> tuple[str, int]:
        self.place = place
        arguments = [self._argument(argument) for argument in call.args]
        key = (f"{name}-{self.token}", len(self.tasks))
        self.places[key] = place
        self.tasks[key] = Task(key, _run_task, _Function(call), *arguments)
        return key

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Remote) and value.future.client is self.client:
            self.tasks.setdefault(value.future.key, value.future)
            return Alias(value.future.key)
        if isinstance(value, Stored):
            return Task(None, resolve, value)
        if isinstance(value, Ref):
            return DataNode(None, value.load())
        if isinstance(value, Call):
            return Task(None, _Function(value), *map(self._argument, value.args))
        if isinstance(value, LightPieces):
            return List(*map(self._argument, value))
        if isinstance(value, Pieces):
            return List(*(self._piece(piece) for piece in value))
        if hasattr(value, "__dask_graph__"):
            whole = value.rechunk(-1).to_delayed().item()
            self.tasks.update(whole.__dask_graph__())
            return TaskRef(whole.key)
        return DataNode(None, value)

    def _piece(self, piece: Any) -> Any:
        if isinstance(piece, Call):
            source, target = piece.args[0], self.place
            name = title_of(piece.function).replace(" ", "-")
            key = self.add(piece, name, source.place if isinstance(source, Remote) else target)
            self.place = target
            return TaskRef(key)
        return self._argument(piece)


class _Function:
    """A call's function and keywords, closed up so that Dask does not search them for keys."""

    def __init__(self, call: Call) -> None:
        self.function, self.kwargs = call.function, call.kwargs

    def __call__(self, *args: Any) -> Any:
        return self.function(*args, **self.kwargs)


def _run_task(function: Callable, *args: Any) -> Any:
    with process.serial_blas():
        return function(*args)


def _pick(block: Block, key: str) -> np.ndarray:
    return block[key]

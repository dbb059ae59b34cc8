"""One Dask task makes a bundle: the results of a run of calls. A `Remote` is one of those."""

import io
import math
import pickle
import uuid
from collections.abc import Hashable
from typing import Any
from weakref import WeakSet

import cloudpickle
from dask import annotate, config, delayed
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, get_worker

from bigspectral.blocks import process
from bigspectral.blocks.records import Block
from bigspectral.blocks.refs import Call, Held, Ref, resolve
from bigspectral.blocks.task_results import TaskResults
from bigspectral.blocks.workers import ClusterError


class Bundle:
    """Dask keeps a task's results for as long as this lives, and remakes them if they are lost."""

    future: Future

    def __init__(self, tasks: Tasks, key: Hashable, home: str | None) -> None:
        """`home` is the worker that it was meant for, or None if it is light enough to move."""
        self.tasks, self.key, self.home = tasks, key, home

    def started(self) -> Future:
        self.tasks.submit()
        return self.future


class Remote(Ref):
    """A block on a worker."""

    def __init__(self, bundle: Bundle, place: int) -> None:
        self.bundle, self.place = bundle, place

    def load(self) -> Block:
        if (client := self.bundle.tasks.client).status != "running":
            raise ClusterError(
                "This part of the result was on a Dask cluster that has closed. "
                "Fit with a store, or call save(), to keep it."
            )
        return client.submit(_one_of, self.bundle.started(), self.place, pure=False).result()

    def delayed(self) -> Any:
        return delayed(_one_of)(self.bundle.started(), self.place).x

    def __reduce__(self) -> tuple:
        return Held, (self.load(),)


def _one_of(results: TaskResults, place: int) -> Any:
    return results[place]


class Tasks:
    """Collects tasks until a result is needed, and then hands them to Dask as one graph."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._graph: dict[Any, Any] = {}
        self._homes: dict[Hashable, list[str]] = {}
        self._urgent: set[Hashable] = set()
        self._waiting: WeakSet[Bundle] = WeakSet()

    def add(self, calls: list[Call], name: str, home: str, is_urgent: bool = False) -> list[Remote]:
        """One task, which had best run on the worker `home`."""
        packer = _Packer(self.client, self._graph)
        packer.dump(calls)
        key = f"{name.replace(' ', '-')}-{uuid.uuid4().hex}"
        # As bytes, so that the scheduler neither searches nor unpickles the calls.
        packed = DataNode(None, packer.file.getvalue())
        self._graph[key] = Task(key, _run, packed, *map(TaskRef, packer.inputs))
        self._homes[key] = [home]
        if is_urgent:
            self._urgent.add(key)
        self._waiting.add(bundle := Bundle(self, key, home))
        return [Remote(bundle, place) for place in range(len(calls))]

    def submit(self) -> None:
        if not (bundles := list(self._waiting)):
            return
        homes, urgent, anywhere = self._homes, self._urgent, ["anywhere"]
        # A home keeps a block's steps on one worker; left alone, Dask moves whole graph blocks to
        # even out short tasks. It still does when the home is busy or gone.
        hints = annotate(
            workers=lambda key: homes.get(key, anywhere),
            allow_other_workers=True,
            priority=lambda key: int(key in urgent),
        )
        # What the client holds goes in the graph on purpose, so that it outlives any worker.
        with hints, config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            futures = self.client.get(self._graph, [b.key for b in bundles], sync=False)
        for bundle, future in zip(bundles, futures, strict=True):
            bundle.future = future
        self._graph, self._homes, self._urgent, self._waiting = {}, {}, set(), WeakSet()


class _Packer(cloudpickle.Pickler):
    """Leaves out of the pickle whatever Dask is to bring to the task, and lists that."""

    def __init__(self, client: Client, graph: dict[Any, Any]) -> None:
        self.client, self.graph, self.file = client, graph, io.BytesIO()
        self.inputs: dict[Any, int] = {}
        super().__init__(self.file, protocol=5)

    def persistent_id(self, value: Any) -> tuple[int, int | None] | None:
        if type(value) is Remote and value.bundle.tasks.client is self.client:
            if (key := value.bundle.key) not in self.graph:
                self.graph[key] = value.bundle.future
            return self.inputs.setdefault(key, len(self.inputs)), value.place
        if hasattr(type(value), "__dask_graph__"):
            whole = value.rechunk(-1).to_delayed().item()
            self.graph.update(whole.__dask_graph__())
            return self.inputs.setdefault(whole.key, len(self.inputs)), None
        return None


class _Arrived(Ref):
    """One of a task's inputs, which is in memory only while a call uses it if it was spilled."""

    def __init__(self, results: TaskResults, place: int) -> None:
        self.results, self.place = results, place

    def load(self) -> Block:
        return self.results[self.place]


class _Unpacker(pickle.Unpickler):
    inputs: tuple[Any, ...]

    def persistent_load(self, found: tuple[int, int | None]) -> Any:
        number, place = found
        return self.inputs[number] if place is None else _Arrived(self.inputs[number], place)


def _run(packed: bytes, *inputs: Any) -> TaskResults:
    worker, unpacker = get_worker(), _Unpacker(io.BytesIO(packed))
    process.reuse_freed(worker.memory_manager.memory_limit or math.inf)
    unpacker.inputs = inputs
    with process.serial_blas():
        values = [resolve(call) for call in unpacker.load()]
    return TaskResults(values, worker, worker.get_current_task())

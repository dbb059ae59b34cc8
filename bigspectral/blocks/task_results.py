"""What one Dask task made, in a form that Dask can spill again and again at no cost.

An eigensolver visits every block in turn, so a full worker would read and write them all in each
step. These results are written when Dask first spills them, and from then on are only mapped.
"""

import asyncio
import pickle
import uuid
from typing import Any

import numpy as np
from distributed.protocol import dask_deserialize, dask_serialize

from bigspectral.blocks.records import Block
from bigspectral.blocks.refs import Spilled
from bigspectral.blocks.scratch import Scratch

# Smaller results are not worth a file of their own.
_MAPPED_BYTES = 1 << 20
# Dask does not say when it drops a spilled result, so we look this often.
_SWEEP_SECONDS = 1
#: What stands behind the names that Dask has spilled in this process.
_SPILLED: dict[str, TaskResults] = {}


class TaskResults:
    def __init__(self, values: list[Any], worker: Any = None, key: Any = None) -> None:
        """`worker` made them as the task `key`. A copy on another worker has neither."""
        self._values, self.size = values, _size(values)
        self.worker, self.key, self.name = worker, key, uuid.uuid4().hex

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, place: int) -> Any:
        if not isinstance(value := self._values[place], Spilled):
            return value
        pickled, *buffers = value.load().arrays().values()
        return pickle.loads(pickled.data, buffers=buffers)

    def __sizeof__(self) -> int:
        """Dask asks again when it takes spilled results back, which are still only mapped."""
        return 0 if self.name in _SPILLED else self.size

    def __reduce__(self) -> tuple:
        return TaskResults, ([self[place] for place in range(len(self))],)

    def spill(self) -> None:
        if self.name not in _SPILLED:
            scratch = Scratch(self.worker.local_directory)
            self._values = [Spilled(scratch, _as_block(value)) for value in self._values]
            _SPILLED[self.name] = self
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)

    def _sweep(self) -> None:
        if self.key in self.worker.data:
            asyncio.get_running_loop().call_later(_SWEEP_SECONDS, self._sweep)
        else:
            del _SPILLED[self.name]


def _size(value: Any) -> int:
    if isinstance(value, Block | list | tuple):
        return sum(map(_size, value.arrays().values() if isinstance(value, Block) else value))
    return getattr(value, "nbytes", 0)


def _as_block(value: Any) -> Block:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    parts = [memoryview(pickled), *(buffer.raw() for buffer in buffers)]
    return Block.of_arrays({str(n): np.frombuffer(part, np.uint8) for n, part in enumerate(parts)})


@dask_serialize.register(TaskResults)
def _serialize(results: TaskResults, context: dict | None = None) -> tuple[dict, list]:
    """Only the network gives a context. For it, and for copies, Dask goes on to pickle."""
    if context or results.worker is None or results.size < _MAPPED_BYTES:
        raise NotImplementedError
    results.spill()
    return {"name": results.name}, []


@dask_deserialize.register(TaskResults)
def _deserialize(header: dict, frames: list) -> TaskResults:
    return _SPILLED[header["name"]]

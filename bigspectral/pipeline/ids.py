"""The rows' own names, taken from the input once, so that nothing later needs the input."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xxhash import xxh3_128

from bigspectral.blocks import Block, Blocks, Held
from bigspectral.blocks.refs import Spilled
from bigspectral.blocks.scratch import Once, Scratch
from bigspectral.inputs.rows import Rows, as_ids
from bigspectral.numerics.groups import offsets

# Batches grow to this size from a small first one, as an id may be a long text.
_BATCH_BYTES = 4_000_000
_FIRST_BATCH_ROWS = 256
# Batches past this many wait on disk.
_HELD_BATCHES = 4
# What a row's id takes as a Python object, beyond its own bytes.
_OBJECT_BYTES = 60


@dataclass(frozen=True)
class IdBatch(Block):
    #: The bytes of an Arrow IPC stream.
    arrow: np.ndarray


@dataclass(frozen=True)
class Ids:
    """Ids in input order and in their own type."""

    blocks: Blocks[IdBatch]
    bounds: np.ndarray
    #: The memory per id in the batch where it is most.
    row_bytes: int
    #: Whether all are whole numbers, with none missing.
    are_integers: bool
    digest: str

    @classmethod
    def of(cls, rows: Rows, scratch_folder: str | None = None) -> Ids | None:
        """None if the rows have no names."""
        if (batches := id_batches(rows)) is None:
            return None
        import pyarrow as pa

        blocks: Blocks[IdBatch] = []
        scratch, digest = Once(partial(Scratch, scratch_folder)), xxh3_128()
        sizes, row_bytes, are_integers = [], 0, True
        for batch in batches:
            table = pa.table({"id": batch})
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), table.schema) as stream:
                stream.write_table(table)
            block = IdBatch(np.frombuffer(sink.getvalue(), np.uint8))
            digest.update(block.arrow.data)
            is_held = len(blocks) < _HELD_BATCHES
            blocks.append(Held(block) if is_held else Spilled(scratch(), block))
            sizes.append(len(batch))
            row_bytes = max(row_bytes, _row_bytes(batch))
            are_integers &= pa.types.is_integer(batch.type) and not batch.null_count
        return cls(blocks, offsets(sizes), row_bytes, are_integers, digest.hexdigest())

    def __iter__(self) -> Iterator[Any]:
        """Arrow arrays of a few MB."""
        return map(self._batch, range(len(self.blocks)))

    def take(self, rows: np.ndarray) -> np.ndarray:
        """The ids of these rows: as integers if all are, and otherwise as text."""
        owners = np.searchsorted(self.bounds, rows, "right") - 1
        parts = [
            self._batch(owner).take(rows[owners == owner] - self.bounds[owner])
            for owner in np.unique(owners)
        ]
        values = [part.to_numpy() if self.are_integers else as_text(part) for part in parts]
        in_block_order = np.concatenate(values) if values else np.empty(0, object)
        return in_block_order[np.argsort(np.argsort(owners, kind="stable"), kind="stable")]

    def _batch(self, number: int) -> Any:
        import pyarrow as pa

        stream = pa.ipc.open_stream(pa.py_buffer(self.blocks[number].load().arrow))
        return stream.read_next_batch().column(0)


def id_batches(rows: Rows) -> Iterator[Any] | None:
    """The ids as Arrow arrays of a few MB, however long each is; None if the rows have none."""

    def batches() -> Iterator[Any]:
        start, size = 0, _FIRST_BATCH_ROWS
        while start < rows.shape[0]:
            yield (batch := rows.typed_ids(start, min(start + size, rows.shape[0])))
            start, size = start + size, max(1, min(4 * size, _BATCH_BYTES // _row_bytes(batch)))

    return None if rows.read_ids is None else batches()


def as_text(ids: Any) -> np.ndarray:
    """An Arrow array's values as text, with "" for those that are missing."""
    values = as_ids(ids)
    return values if values.dtype == object else values.astype(str).astype(object)


def _row_bytes(batch: Any) -> int:
    return _OBJECT_BYTES + batch.nbytes // len(batch)

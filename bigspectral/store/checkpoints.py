"""Keeps each finished step in the store, under a key made of everything that decided it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from xxhash import xxh3_64_hexdigest

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.blocks.shelf import Shelf, Stored
from bigspectral.store import records
from bigspectral.store.folder import Folder

Value = TypeVar("Value")

#: With fewer rows than this, a stage takes seconds and is simply repeated.
LONG_STAGE_ROWS = 2_000_000


def make_key(*facts: Any) -> str:
    return xxh3_64_hexdigest(json.dumps(facts, sort_keys=True).encode())


@dataclass(frozen=True)
class Checkpoints:
    """Steps are `blocks/<key>.<name>`. With no folder, each is simply computed."""

    engine: Engine
    folder: Folder | None
    key: str

    def narrowed(self, *facts: Any) -> "Checkpoints":
        """Checkpoints for steps that also depend on these facts."""
        return Checkpoints(self.engine, self.folder, make_key(self.key, *facts))

    def shelf(self, name: str) -> Shelf | None:
        """A place for the blocks of a step that is not finished."""
        return None if self.folder is None else _shelf(self.folder, f"{self.key}.{name}")

    def has(self, name: str) -> bool:
        return (
            self.folder is not None
            and self.folder.attributes(f"blocks/{self.key}.{name}") is not None
        )

    def __call__(self, name: str, compute: Callable[[], Value]) -> Value:
        """The step's stored result if there is one; otherwise it is computed and stored."""
        if self.folder is None:
            return records.map_blocks(compute(), self.engine.evict)
        if self.has(name):
            self.engine.progress.say(f"Resuming: the {name} step is in the store.")
            return records.map_blocks(
                read_step(self.folder, f"{self.key}.{name}"), self.engine.adopt
            )
        value = compute()
        stored = iter(self.write(name, value))
        return records.map_blocks(value, lambda blocks: self.engine.evict(blocks, next(stored)))

    def if_large(self, n_rows: int) -> "Checkpoints":
        """These checkpoints for the steps inside a stage, if it is long enough to need them."""
        return self if n_rows >= LONG_STAGE_ROWS else Checkpoints(self.engine, None, self.key)

    def write(self, name: str, value: Any) -> list[Blocks]:
        assert self.folder is not None
        shelf = _shelf(self.folder, f"{self.key}.{name}")
        arrays: Block = {}
        families: list[Blocks] = []
        record = records.encode(value, arrays, families)
        (shelf / "arrays").slots(1)[0].save(arrays)
        stored = [
            (shelf / str(number)).slots(len(blocks)) for number, blocks in enumerate(families)
        ]
        for slots, blocks in zip(stored, families, strict=True):
            self.engine.collect(_store_block, blocks, [(slot,) for slot in slots])
            if not slots[-1].exists():
                raise ValueError(
                    f"The workers do not share {self.folder} with this process. "
                    "Use a shared disk or object storage, or no store."
                )
        self.folder.check_claim()
        self.folder.set_attributes(f"blocks/{self.key}.{name}", record)
        return [list(slots) for slots in stored]

    def discard(self, name: str) -> None:
        """Free the disk of a step that a later checkpoint has made needless."""
        if self.folder is not None:
            for entry in sorted(self.folder.names("blocks")):
                if entry.startswith(f"{self.key}.{name}"):
                    self.folder.remove("blocks", entry)


def _store_block(block: Block, slot: tuple[Stored]) -> None:
    slot[0].save(block)


def _shelf(folder: Folder, step: str) -> Shelf:
    return Shelf(folder.files, folder.join("blocks", step))


def read_step(folder: Folder, step: str) -> Any:
    """A stored step, with its blocks left in the store."""
    shelf = _shelf(folder, step)
    arrays = (shelf / "arrays").slots(1)[0].load()
    record = folder.attributes(f"blocks/{step}")
    return records.decode(
        record, arrays, lambda number, count: list((shelf / str(int(number))).slots(count))
    )

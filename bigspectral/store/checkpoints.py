"""Keeps each finished step in the store, under a key made of everything that decided it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_64_hexdigest

from bigspectral.blocks import Engine, map_blocks
from bigspectral.blocks.per_row import loaded
from bigspectral.blocks.stored import Checkpoint
from bigspectral.store.folder import Folder
from bigspectral.store.steps import drop_blocks, read_step, step_group, write_step

#: With fewer rows than this, a stage takes seconds and is simply repeated. The caller then also
#: holds the row order and the labels, as it does with no store.
LONG_STAGE_ROWS = 2_000_000


def make_key(*facts: Any) -> str:
    return xxh3_64_hexdigest(json.dumps(facts, sort_keys=True).encode())


@dataclass(frozen=True)
class Checkpoints:
    """Steps are `blocks/<key>.<name>`. With no folder, each is simply computed."""

    engine: Engine
    folder: Folder | None
    key: str

    def narrowed(self, *facts: Any) -> Checkpoints:
        """Checkpoints for steps that also depend on these facts."""
        return Checkpoints(self.engine, self.folder, make_key(self.key, *facts))

    def step(self, name: str) -> str:
        return f"{self.key}.{name}"

    def within(self, name: str) -> Checkpoint | None:
        """A place for the blocks of a step that is not finished."""
        if self.folder is None:
            return None
        return Checkpoint(self.folder.files, self.folder.join("blocks", self.step(name)))

    def has(self, name: str) -> bool:
        return self.folder is not None and step_group(self.folder, self.step(name)).exists()

    def __call__[Value](self, name: str, compute: Callable[[], Value]) -> Value:
        """The step's stored result if there is one; otherwise it is computed and stored."""
        if self.folder is None:
            return map_blocks(loaded(self.engine, compute()), self.engine.evict)
        if self.has(name):
            self.engine.progress.say(f"Resuming: the {name} step is in the store.")
            return map_blocks(read_step(self.folder, self.step(name)), self.engine.adopt)
        value = loaded(self.engine, compute(), LONG_STAGE_ROWS)
        stored = write_step(self.engine, self.folder, self.step(name), value, moves=True)
        return map_blocks(value, lambda blocks: self.engine.evict(blocks, stored[id(blocks)]))

    def series[Value](self) -> Callable[[str, Callable[[], Value]], Value]:
        """For steps of which each supersedes the last, whose blocks are then dropped."""
        names: list[str] = []

        def step(name: str, compute: Callable[[], Value]) -> Value:
            value = self(name, compute)
            if names and self.folder is not None:
                drop_blocks(self.folder, self.step(names.pop()))
            names.append(name)
            return value

        return step

    def if_large(self, n_rows: int) -> Checkpoints:
        """These checkpoints for the steps inside a stage, if it is long enough to need them."""
        return self if n_rows >= LONG_STAGE_ROWS else Checkpoints(self.engine, None, self.key)

    def discard(self, name: str) -> None:
        """Free the disk of a step that a later checkpoint has made needless."""
        if self.folder is not None:
            # With the parts and the numbered members of its series.
            pattern = re.compile(re.escape(self.step(name)) + r"\d*(\.|$)")
            self.folder.remove_steps(lambda step: bool(pattern.match(step)))

"""Writes, reads and verifies one step: a group under `blocks`, laid out as the schema says."""

from typing import Any

from bigspectral.blocks import Block, Blocks, Engine
from bigspectral.blocks.stored import Checkpoint, DamagedError, Stored, plain_name
from bigspectral.store.folder import Folder
from bigspectral.store.members import Contents
from bigspectral.store.schema import STEPS


def step_group(folder: Folder, step: str) -> Stored:
    return Stored(folder.files, folder.join("blocks", plain_name(step)))


def write_step(
    engine: Engine, folder: Folder, step: str, value: Any, moves: bool = False, **attributes: Any
) -> dict[int, Blocks]:
    """Write the record last. Returns the stored form of each list of blocks, by the list's `id`.

    With `moves`, a block that would wait on disk is replaced as soon as it is written.
    """
    kind = {part.kind: name for name, part in STEPS.items()}[type(value)]
    group, stored = step_group(folder, step), {}
    STEPS[kind].put(value, contents := Contents())
    for name, blocks in contents.blocks.items():
        places = _blocks(group, name, len(blocks))
        written = stored[id(blocks)] = list[Any]()
        kinds = engine.stream(_store_block, blocks, [(place,) for place in places])
        for number, made in enumerate(kinds):
            written.append(place := places[number].made_by(made.of_arrays))
            if moves and engine.leaves_on_disk(place) and not isinstance(blocks[number], Stored):
                blocks[number] = place
        if not all(place.exists() for place in places):
            raise ValueError(
                f"The workers do not share {folder} with this process. "
                "Use a shared disk or object storage, or no store."
            )
    folder.check_claim()
    counts = {name: len(blocks) for name, blocks in contents.blocks.items()}
    group.write(contents.arrays, kind=kind, values=contents.values, blocks=counts, **attributes)
    return stored


def _store_block(block: Block, place: tuple[Stored]) -> type[Block]:
    # In a tuple, so that the task is given the reference and not what it refers to.
    place[0].write(block.arrays())
    return type(block)


def _blocks(group: Stored, name: str, count: int) -> list[Stored]:
    return Checkpoint(group.files, f"{group.path}/{plain_name(name)}").blocks(count)


def _block_lists(group: Stored) -> dict[str, Any]:
    return {name: _blocks(group, name, n) for name, n in group.record.get("blocks", {}).items()}


def read_step(folder: Folder, step: str, **given: Any) -> Any:
    """A stored step, with its blocks left in the store."""
    group = step_group(folder, step)
    contents = Contents(group.record["values"], group.read(), _block_lists(group))
    return STEPS[group.record["kind"]].get(contents, **given)


def drop_blocks(folder: Folder, step: str) -> None:
    """Free a step's disk. What is left shows that it was done, and has its small members."""
    group = step_group(folder, step)
    places = [place for blocks in _block_lists(group).values() for place in blocks]
    group.write(group.read(), kind=group.record["kind"], values=group.record["values"])
    for place in places:
        folder.remove("blocks", step, place.path.rsplit("/", 1)[1])


def is_sound(engine: Engine, folder: Folder, step: str) -> bool:
    """Whether every checksum of a step, or of a lone block, holds."""
    try:
        group = step_group(folder, step)
        group.read()
        for blocks in _block_lists(group).values():
            engine.collect(_verify_block, blocks)
    except DamagedError:
        return False
    return True


def _verify_block(_: Block) -> None:
    """Loading it has done that."""

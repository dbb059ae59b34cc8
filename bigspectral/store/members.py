"""The kinds of member that a stored step can have, and how each is written and read."""

from dataclasses import MISSING, dataclass, field, fields
from typing import Any

import numpy as np

from bigspectral.blocks import Blocks, Values
from bigspectral.blocks.per_row import PerRow
from bigspectral.blocks.stored import Maker, Stored


@dataclass
class Contents:
    """A step's members by their stored names."""

    values: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    blocks: dict[str, Blocks] = field(default_factory=dict)


@dataclass(frozen=True)
class Value:
    """Anything that JSON holds."""

    name: str

    def put(self, value: Any, contents: Contents) -> None:
        contents.values[self.name] = value

    def get(self, contents: Contents) -> Any:
        """None if the step has no such member."""
        return contents.values.get(self.name)


class Array(Value):
    """An array that is read whole when its step is."""

    def put(self, value: Any, contents: Contents) -> None:
        contents.arrays[self.name] = value

    def get(self, contents: Contents) -> Any:
        array = contents.arrays.pop(self.name, None)
        return None if array is None else np.array(array)


class WideArray(Array):
    """An array as long as an input row. If large, it stays mapped until it is used."""

    def get(self, contents: Contents) -> Any:
        is_large = self.name in contents.arrays and contents.arrays[self.name].nbytes > 1 << 24
        return contents.arrays[self.name] if is_large else super().get(contents)


class LongArray(Array):
    """A value for each row: an array, or else blocks with their bounds, read on first use."""

    def put(self, value: Any, contents: Contents) -> None:
        if isinstance(value, PerRow):
            contents.blocks[self.name] = value.blocks
            contents.arrays[f"{self.name}_bounds"] = value.bounds
        else:
            super().put(value, contents)

    def get(self, contents: Contents) -> Any:
        if self.name not in contents.blocks:
            return super().get(contents)
        return PerRow(
            BlockList(self.name, Values.of_arrays).get(contents),
            Array(f"{self.name}_bounds").get(contents),
        )


class RowArray(LongArray):
    """A value for each input row, which is also copied to the store's root."""


class NamedArrays(Value):
    """A dict of arrays. They are numbered, since their names are the user's."""

    def put(self, value: Any, contents: Contents) -> None:
        contents.values[self.name] = list(value)
        contents.arrays |= {f"{self.name}.{i}": array for i, array in enumerate(value.values())}

    def get(self, contents: Contents) -> Any:
        if (names := contents.values.get(self.name)) is None:
            return None
        return {name: Array(f"{self.name}.{i}").get(contents) for i, name in enumerate(names)}


@dataclass(frozen=True)
class BlockList(Value):
    """Blocks, which stay in the store until they are used."""

    make: Maker

    def put(self, value: Any, contents: Contents) -> None:
        contents.blocks[self.name] = value

    def get(self, contents: Contents) -> Any:
        if (blocks := contents.blocks.get(self.name)) is None:
            return None
        return [
            block.made_by(self.make) if isinstance(block, Stored) else block for block in blocks
        ]


@dataclass(frozen=True)
class Public(Value):
    """A class whose field names users know. Those that another release added are passed over."""

    kind: Any

    def put(self, value: Any, contents: Contents) -> None:
        contents.values[self.name] = value.to_dict()

    def get(self, contents: Contents) -> Any:
        stored = contents.values[self.name]
        return self.kind(**{f.name: stored[f.name] for f in fields(self.kind) if f.name in stored})


class Part:
    """A class, and the member that holds each of its fields.

    A field that is None is not stored. One that is not stored gets its default, or else None.
    """

    def __init__(self, kind: Any, /, **members: Value | Part) -> None:
        self.kind, self.members = kind, members

    def put(self, value: Any, contents: Contents) -> None:
        for name, member in self.members.items():
            if (held := getattr(value, name)) is not None:
                member.put(held, contents)

    def get(self, contents: Contents, **given: Any) -> Any:
        found = {name: member.get(contents) for name, member in self.members.items()}
        if not (found := {name: value for name, value in found.items() if value is not None}):
            return None
        required = [f.name for f in fields(self.kind) if f.default is f.default_factory is MISSING]
        return self.kind(**dict.fromkeys(required) | found | given)

    def flattened(self) -> list[Value]:
        """The members of this part and of those within it."""
        return [
            inner
            for member in self.members.values()
            for inner in (member.flattened() if isinstance(member, Part) else [member])
        ]

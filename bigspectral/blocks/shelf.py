"""Blocks that outlive the process, in a folder on any fsspec file system.

Each is a Zarr array of bytes with one uncompressed chunk, so that Zarr tools list and copy it
while we map the chunk directly. Its metadata is written last and marks it complete.
"""

import json
import mmap
import uuid
from dataclasses import dataclass
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from bigspectral.blocks import codec
from bigspectral.blocks.refs import Block, Ref


@dataclass(frozen=True)
class Stored(Ref):
    """One block's place on a shelf."""

    files: AbstractFileSystem
    path: str

    @property
    def is_mapped(self) -> bool:
        return isinstance(self.files, LocalFileSystem)

    def exists(self) -> bool:
        return self.files.exists(f"{self.path}/zarr.json")

    def load(self) -> Block:
        chunk = f"{self.path}/c.0"
        try:
            if not self.is_mapped:
                return codec.decode(bytearray(self.files.cat_file(chunk)))
            with Path(chunk).open("rb") as file:
                return codec.decode(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise ValueError(
                f"The stored block {self.path} is missing or damaged. "
                "If its store was moved or replaced, load it again."
            ) from error

    def save(self, block: Block) -> Block:
        """Write the block, and pass it on."""
        parts = codec.encode(block)
        shape = [sum(map(len, parts))]
        write_whole(self.files, f"{self.path}/c.0", parts)
        metadata = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": "uint8",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shape}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": 0,
            "codecs": [{"name": "bytes"}],
        }
        write_whole(self.files, f"{self.path}/zarr.json", [json.dumps(metadata).encode()])
        return block


@dataclass(frozen=True)
class Shelf:
    """A family of stored blocks whose paths start with `prefix`."""

    files: AbstractFileSystem
    prefix: str

    def __truediv__(self, name: str) -> "Shelf":
        return Shelf(self.files, f"{self.prefix}.{name}")

    def slots(self, count: int) -> list[Stored]:
        return [Stored(self.files, f"{self.prefix}.{number}") for number in range(count)]


def write_whole(files: AbstractFileSystem, path: str, parts: list) -> None:
    """Write a file that appears whole or not at all."""
    if not isinstance(files, LocalFileSystem):
        files.pipe_file(path, b"".join(parts))
        return
    draft = Path(f"{path}.{uuid.uuid4().hex}.partial")
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

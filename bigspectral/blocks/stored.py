"""Blocks that outlive the process, on any fsspec file system.

Each is a Zarr group of ordinary arrays. An array has one uncompressed chunk, so that it can be
mapped, which ends in Zarr's CRC-32C. The group's record, written last, lists the arrays with those
checksums and has one of its own.
"""

import copy
import json
import math
import mmap
import os
import re
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from bigspectral.blocks.records import Block
from bigspectral.blocks.refs import Ref

# The CRC-32C of any bytes that are followed by their own.
_RESIDUE = 0x48674BC7
# Verified at a time, so that the buffer stays in cache.
_PIECE_BYTES = 1 << 18


class DamagedError(ValueError):
    """A file of a store is missing, or is not as it was written."""


@contextmanager
def expecting(path: str) -> Iterator[None]:
    """Blame the file for whatever shows that it is not as it was written."""
    try:
        yield
    except DamagedError:
        raise
    except (FileNotFoundError, NotADirectoryError, LookupError, TypeError, ValueError) as error:
        cause = "it is missing" if isinstance(error, OSError) else error
        raise DamagedError(
            f"The store is damaged at {printable(path)}: {cause}. If it was moved or replaced "
            "since it was loaded, load it again. Otherwise restore a copy, or repeat the fit with "
            "overwrite=True (--overwrite)."
        ) from error


def printable(path: str) -> str:
    """The path without any credentials, which remain in the paths of web servers."""
    return path.split("?")[0].rsplit("@", 1)[-1] if "://" in path else path


#: Makes a block of some kind from its arrays.
Maker = Callable[[dict[str, np.ndarray]], Block]


class Stored(Ref):
    """One block's group. No array is handed out before its checksum has been verified."""

    def __init__(self, files: AbstractFileSystem, path: str, make: Maker = Block.of_arrays) -> None:
        self.files, self.path, self.make = files, path, make
        self._names: list[str] | None = None
        # Both are shared with the references that `only` makes.
        self._record: dict[str, Any] = {}
        self._verified: set[tuple] = set()

    @property
    def is_mapped(self) -> bool:
        return isinstance(self.files, LocalFileSystem)

    def only(self, *names: str) -> Stored:
        part = copy.copy(self)
        part._names = list(names)
        return part

    def made_by(self, make: Maker) -> Stored:
        return type(self)(self.files, self.path, make)

    def exists(self) -> bool:
        return self.files.exists(f"{self.path}/zarr.json")

    @property
    def record(self) -> dict[str, Any]:
        if not self._record:
            with expecting(path := f"{self.path}/zarr.json"):
                record = dict(json.loads(self.files.cat_file(path))["attributes"])
                if record.pop("checksum") != _record_checksum(record):
                    raise ValueError("its checksum does not match")
            self._record.update(record)
        return self._record

    def load(self) -> Block:
        return self.make(self.read())

    def read(self) -> dict[str, np.ndarray]:
        arrays = self.record["arrays"]
        return {name: self._read(name, **arrays[name]) for name in self._names or arrays}

    def _read(self, name: str, dtype: str, shape: list[int], checksum: int) -> np.ndarray:
        if not (size := math.prod(shape)):
            return np.empty(shape, dtype)
        with expecting(path := f"{self.path}/{plain_name(name)}/{_chunk_key(shape)}"):
            chunk = self._map(path) if self.is_mapped else bytearray(read_chunk(self.files, path))
            if int.from_bytes(chunk[-4:], "little") != checksum:
                raise ValueError("it belongs to another array")
            return np.frombuffer(chunk, dtype, size).reshape(shape)

    def _map(self, path: str) -> mmap.mmap:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  Exchanges open thousands.
            stat = os.fstat(file.fileno())
            if (state := (path, stat.st_size, stat.st_ctime_ns)) not in self._verified:
                # Read in pieces, since touching the mapping would make all of it resident.
                _verify(iter(partial(file.read, _PIECE_BYTES), b""))
                self._verified.add(state)
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    def write(self, named: dict[str, np.ndarray], **attributes: Any) -> None:
        """Write the arrays, with any other attributes for the group's record."""
        contents: dict[str, list] = {}
        arrays = {}
        for name, array in named.items():
            array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
            data = array.reshape(-1).view(np.uint8)
            checksum = google_crc32c.value(data)
            arrays[name] = {"dtype": array.dtype.str, "shape": array.shape, "checksum": checksum}
            contents[f"{self.path}/{name}/zarr.json"] = [array_metadata(array.dtype, array.shape)]
            if array.size:
                chunk = f"{self.path}/{name}/{_chunk_key(array.shape)}"
                contents[chunk] = [data.data, checksum.to_bytes(4, "little")]
        write_whole(self.files, contents)
        record = {**attributes, "arrays": arrays}
        record["checksum"] = _record_checksum(record)
        write_whole(self.files, {f"{self.path}/zarr.json": [group_metadata(record)]})
        self._record.clear()


@dataclass(frozen=True)
class Checkpoint:
    """Where the blocks of a long step are saved as they are made: paths that start alike."""

    files: AbstractFileSystem
    prefix: str

    def __truediv__(self, name: str) -> Checkpoint:
        return Checkpoint(self.files, f"{self.prefix}.{name}")

    def blocks(self, count: int, make: Maker = Block.of_arrays) -> list[Stored]:
        return [Stored(self.files, f"{self.prefix}.{number}", make) for number in range(count)]

    def is_whole(self, count: int) -> bool:
        return all(block.exists() for block in self.blocks(count))

    def remove(self, count: int) -> None:
        """Free the disk of blocks that later ones have superseded."""
        for block in self.blocks(count):
            # The record first, since a block that has one is taken to be whole.
            self.files.rm_file(f"{block.path}/zarr.json")
            for path in self.files.find(block.path):
                self.files.rm_file(path)


def plain_name(name: str) -> str:
    """A name from a store, which may come from anyone, if it cannot lead out of the store."""
    if not re.fullmatch(r"\w[\w.-]*", str(name)):
        raise DamagedError(f"The store is damaged: its zarr.json names a member {name!r}.")
    return name


def read_chunk(files: AbstractFileSystem, path: str) -> bytes:
    """A chunk that ends in its CRC-32C, verified."""
    with expecting(path):
        _verify([chunk := files.cat_file(path)])
    return chunk


def _verify(pieces: Iterable[bytes]) -> None:
    checksum = 0
    for piece in pieces:
        checksum = google_crc32c.extend(checksum, piece)
    if checksum != _RESIDUE:
        raise ValueError("its checksum does not match")


def _record_checksum(record: dict[str, Any]) -> int:
    return google_crc32c.value(json.dumps(record).encode())


def _chunk_key(shape: Iterable[int]) -> str:
    return "c" + "".join(".0" for _ in shape)


def group_metadata(attributes: dict[str, Any], members: dict[str, Any] | None = None) -> bytes:
    """`members` holds the metadata of the group's arrays by name, to be consolidated in it."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    if members:
        group["consolidated_metadata"] = {
            "kind": "inline",
            "must_understand": False,
            "metadata": members,
        }
    return json.dumps(group).encode()


def array_metadata(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    grid = {"name": "regular", "configuration": {"chunk_shape": [max(1, size) for size in shape]}}
    return json.dumps(_metadata_of_type(dtype) | {"shape": shape, "chunk_grid": grid}).encode()


@cache
def _metadata_of_type(dtype: np.dtype) -> dict[str, Any]:
    import zarr
    from zarr.codecs import Crc32cCodec

    store: dict[str, Any] = {}
    # Zarr warns that other libraries may not read text of a fixed width.
    with warnings.catch_warnings(action="ignore") if dtype.kind in "SU" else nullcontext():
        zarr.create_array(
            store,
            shape=(1,),
            dtype=dtype,
            compressors=[Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
        )
    return json.loads(store["zarr.json"].to_bytes())


def write_whole(files: AbstractFileSystem, contents: dict[str, list]) -> None:
    """Write each path's buffers as a file that appears whole or not at all."""
    if not isinstance(files, LocalFileSystem):
        files.pipe({path: b"".join(parts) for path, parts in contents.items()})
        return
    for path, parts in contents.items():
        draft = Path(f"{path}.{uuid.uuid4().hex}.partial")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(parts)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

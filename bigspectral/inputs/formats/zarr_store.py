"""Zarr arrays and groups, formats 2 and 3."""

import base64
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from fsspec.implementations.zip import ZipFileSystem
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore, ZipStore

from bigspectral.inputs.binary import Box
from bigspectral.inputs.dense import ArrayRows, Axes
from bigspectral.inputs.derived import Guarded
from bigspectral.inputs.errors import InputError, reading
from bigspectral.inputs.formats.containers import open_tree
from bigspectral.inputs.formats.trees import Tree
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Reopening, Rows
from bigspectral.inputs.selection import Opened, Selection

_IN_ANNDATA = re.compile(r"(.*?)/((?:raw/)?X|(?:obs[mp]?|var[mp]|layers)(?:/[^/]+)?)/?")
_USERS_WORDS = dict.fromkeys(["attributes", "dimension_names"])


class _WholeBloscChunks(WrapperStore):
    """Blosc trusts the length in a chunk's header, and would decode a truncated one to garbage."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None and int.from_bytes(chunk[12:16].to_bytes(), "little") != len(chunk):
            raise ValueError(f"the chunk {key} is truncated or corrupt")
        return chunk


class _ZarrRows(ArrayRows):
    """Zarr reads an absent chunk as its fill value. A row with no chunk at all is missing."""

    @cached_property
    def refilled(self) -> zarr.Array:
        """The array under another fill value, which differs just where nothing is stored."""
        other = self.stored.type(not self.array.fill_value)
        metadata = replace(self.array.metadata, fill_value=other)
        return zarr.Array(zarr.AsyncArray(metadata, self.array.store_path))

    def stored_rows(self, array: Any, box: Box) -> np.ndarray:
        values, fill = super().stored_rows(array, box), array.fill_value or 0
        features = tuple(range(len(box), values.ndim))
        if not (values[(slice(None),) * len(box) + (0,) * len(features)] == fill).any():
            return values
        is_filled = (values == fill).all(axis=features)
        for axis, size in enumerate(self.without_features(array.chunks, self.axes)):
            first = -(box[axis].start or 0) % size
            borders = np.union1d([0], np.arange(first, is_filled.shape[axis], size)).astype(int)
            is_filled = np.logical_and.reduceat(is_filled, borders, axis)
        if not is_filled.any():
            return values
        is_absent = super().stored_rows(self.refilled, box) != values
        is_absent &= is_absent.all(axis=features, keepdims=True)
        return np.ma.masked_array(values, is_absent & (values == fill))


class _Entries:
    """A part of a sparse matrix, masked where it is absent."""

    def __init__(self, array: zarr.Array) -> None:
        self.rows, self.chunks = _ZarrRows(array, ()), array.chunks
        self.shape, self.dtype = array.shape, array.dtype

    def __getitem__(self, span: slice) -> np.ndarray:
        return self.rows.stored_rows(self.rows.array, (span,))


class ZarrTree(Tree):
    def array(self, path: str) -> zarr.Array:
        array = super().array(path)
        # Codecs nest, so all that describes them is searched.
        if "pickle" in str(array.metadata.to_dict() | _USERS_WORDS).lower():
            raise InputError(f"{self.name} holds pickled Python objects, which are never loaded.")
        if array.shards is None and "blosc" in str(array.compressors[-1:]).lower():
            checked = StorePath(_WholeBloscChunks(array.store), array.path)
            return zarr.Array(zarr.AsyncArray(array.metadata, checked))  # type: ignore[arg-type]
        return array

    def entries(self, path: str) -> _Entries:
        return _Entries(self.array(path))

    def rows(self, path: str, axes: Axes) -> Rows:
        return _ZarrRows(self.array(path), axes, self.packing(self.node(path)))

    def attributes(self, array: zarr.Array) -> Mapping[str, Any]:
        attributes: dict[str, Any] = dict(array.attrs)
        marker = attributes.get("_FillValue")
        if array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes:
            # Only under xarray's conventions does the fill value mean "missing".
            attributes.setdefault("_FillValue", array.fill_value)
        elif isinstance(marker, str) and marker.endswith("="):
            attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(marker))[0]
        return attributes

    def dims(self, array: zarr.Array) -> Sequence[str] | None:
        names = getattr(array.metadata, "dimension_names", None)
        names = names or array.attrs.get("_ARRAY_DIMENSIONS")
        return names if isinstance(names, list | tuple) and all(names) else None


def _store(location: Location) -> Any:
    if location.is_local:
        path = Path(location.path)
        return ZipStore(path, mode="r") if path.is_file() else path
    if location.suffixes[-1:] == [".zip"]:
        files = ZipFileSystem(location.open(), skip_instance_cache=True)
        return FsspecStore.from_mapper(files.get_mapper(), read_only=True)
    store = FsspecStore.from_url(location.url, location.storage_options, read_only=True)
    store.fs.invalidate_cache()
    return store


def zarr_tree(location: Location) -> tuple[ZarrTree, str]:
    """The tree that holds this location, and the path to it inside."""
    root, inside = location, ""
    # A path into an AnnData store keeps the row names and the meaning of its key.
    if (parts := _IN_ANNDATA.fullmatch(location.path)) and any(
        location.fs.exists(f"{parts[1]}/obs/{marker}") for marker in ("zarr.json", ".zgroup")
    ):
        root, inside = location.at(parts[1]), parts[2]
    # One unreadable array spoils consolidated metadata, but a web server lists nothing without it.
    is_listed = not location.url.startswith("http")
    try:
        node = zarr.open(_store(root), mode="r", use_consolidated=False if is_listed else None)
    except FileNotFoundError:
        if location.is_local:
            raise
        raise location.missing() from None
    return ZarrTree(node, location.name), inside


def open_zarr(location: Location, selection: Selection) -> Opened:
    tree, inside = zarr_tree(location)
    if selection.key is None and tree.root.attrs.get("creator") == "bigspectral":
        raise InputError(
            f"{location.name} is a result, not data. For other clusters use recluster, "
            "or give key='embedding' to read its embedding as rows."
        )
    return open_tree(tree, selection, inside)


def zarr_rows(node: zarr.Array | zarr.Group, selection: Selection) -> Opened:
    """Rows of an array or group that the user has opened."""
    rows, rest = open_tree(ZarrTree(node, "the Zarr array"), selection)
    rows = Guarded(rows, lambda: reading("the Zarr array"))
    if isinstance(node.store, LocalStore | FsspecStore):
        rows.reopen = Reopening(_reopen, node.store_path, selection)
    return rows, rest


def _reopen(path: StorePath, selection: Selection) -> Rows:
    # From the store, since a pickled array would read a store that is not there as all zeros.
    with reading("the Zarr array"):
        node = zarr.open(path.store.with_read_only(True), path=path.path, mode="r")
        return zarr_rows(node, selection)[0]

"""Zarr arrays and groups, formats 2 and 3."""

import base64
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import FsspecStore, LocalStore, StorePath, WrapperStore, ZipStore

from bigspectral.inputs.errors import InputError, reading
from bigspectral.inputs.formats.containers import Tree, open_tree
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import Rows
from bigspectral.inputs.selection import Selection


class _WholeBloscChunks(WrapperStore):
    """Blosc trusts the length in a chunk's header, and would decode a truncated one to garbage."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None and int.from_bytes(chunk[12:16].to_bytes(), "little") != len(chunk):
            raise ValueError(f"the chunk {key} is truncated or corrupt")
        return chunk


class ZarrTree(Tree):
    def array(self, path: str) -> zarr.Array:
        array = super().array(path)
        if _unpickles(array.metadata.to_dict()):
            raise InputError(f"{self.name} holds pickled Python objects, which are never loaded.")
        if array.shards is None and "blosc" in str(array.compressors[-1:]).lower():
            checked = StorePath(_WholeBloscChunks(array.store), array.path)
            return zarr.Array(zarr.AsyncArray(array.metadata, checked))  # type: ignore[arg-type]
        return array

    def attributes(self, node: zarr.Array) -> Mapping[str, Any]:
        attributes: dict[str, Any] = dict(node.attrs)
        marker = attributes.get("_FillValue")
        if node.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attributes:
            # Only under xarray's conventions does the fill value mean "missing".
            attributes.setdefault("_FillValue", node.fill_value)
        elif isinstance(marker, str) and marker.endswith("="):
            attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(marker))[0]
        return attributes

    def dims(self, array: zarr.Array) -> Sequence[str] | None:
        names = getattr(array.metadata, "dimension_names", None)
        names = names or array.attrs.get("_ARRAY_DIMENSIONS")
        return names if isinstance(names, list | tuple) and all(names) else None


def _unpickles(metadata: Any) -> bool:
    """Whether any codec, however deeply nested, is one that runs code from the data."""
    if isinstance(metadata, dict):
        codec = str(metadata.get("id", metadata.get("name", "")))
        inner = [value for key, value in metadata.items() if key != "attributes"]
        return "pickle" in codec.lower() or _unpickles(inner)
    return isinstance(metadata, list | tuple) and any(map(_unpickles, metadata))


def zarr_tree(location: Location) -> tuple[ZarrTree, str]:
    """The tree that holds this location, and the path to it inside."""
    root, inside = location.path, ""
    store: Any
    if not location.is_local:
        store = FsspecStore.from_url(location.url, location.storage_options, read_only=True)
    elif Path(root).is_file():
        store = ZipStore(root, mode="r")
    else:
        # A path into an AnnData store keeps the row names and the meaning of its key.
        for parent in list(Path(root).parents)[:2]:
            if (parent / "obs").is_dir() and any(map(Path.exists, _markers(parent))):
                root, inside = str(parent), Path(location.path).relative_to(parent).as_posix()
                break
        store = LocalStore(root, read_only=True)
    try:
        tree = ZarrTree(zarr.open(store, mode="r"), location.reading)
    except FileNotFoundError:
        if location.is_local:
            raise
        raise location.missing() from None
    tree.name, tree.portable = location.name, True
    return tree, inside


def _markers(folder: Path) -> list[Path]:
    return [folder / "zarr.json", folder / ".zgroup"]


def open_zarr(location: Location, selection: Selection) -> Rows:
    tree, inside = zarr_tree(location)
    if selection.key is None and tree.root.attrs.get("creator") == "bigspectral":
        raise InputError(
            f"{location.name} is a result, not data. For other clusters use recluster, "
            "or give key='embedding' (--key embedding) to read its embedding as rows."
        )
    return open_tree(tree, selection, inside)


def _guard() -> Any:
    return reading("the Zarr array")


def zarr_rows(node: zarr.Array | zarr.Group, selection: Selection) -> Rows:
    """Rows of an array or group that the user has opened."""
    tree = ZarrTree(node, _guard)
    tree.portable = isinstance(node.store, LocalStore | FsspecStore)
    return open_tree(tree, selection)

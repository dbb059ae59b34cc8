"""Known labels, read whole, to score a result against."""

import os

import numpy as np

from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.files import detect_format
from bigspectral.inputs.formats.idx import idx_array
from bigspectral.inputs.formats.npy import Archive, npy_array
from bigspectral.inputs.formats.trees import Tree, is_array
from bigspectral.inputs.location import Location
from bigspectral.inputs.rows import as_ids
from bigspectral.inputs.selection import Selection

#: Names that say by themselves which array or column holds the labels.
_USUAL = {"y", "label", "labels", "class", "target", "truth"}


def read_labels(source: str | os.PathLike, key: str | None = None) -> np.ndarray:
    """One label for each row, as numbers or text. `key` names their array or column."""
    location = Location(source)
    with location.reading():
        match detect_format(location):
            case "npy":
                labels = npy_array(location.open, location.name, location.size())[:]
            case "idx":
                labels = idx_array(location)[:]
            case "npz":
                archive = Archive(location)
                labels = archive[_choose(key, list(archive.members), location)][:]
            case "zarr":
                from bigspectral.inputs.formats.zarr_store import zarr_tree

                tree, inside = zarr_tree(location)
                labels = _from_tree(tree, key or inside, location)
            case "hdf5":
                from bigspectral.inputs.formats.hdf5 import hdf5_tree

                labels = _from_tree(hdf5_tree(location), key, location)
            case "csv":
                from bigspectral.inputs.tables.delimited import open_table

                table, names = open_table(location, Selection())
                place = names.index(_choose(key, names, location))
                rows = (
                    cells for passage in table.passages() for _, cells in table.records(passage)
                )
                labels = np.array([cells[place].strip() for cells in rows], object)
            case "parquet":
                from bigspectral.inputs.tables.arrow import HEAD_ROWS
                from bigspectral.inputs.tables.parquet import Dataset

                data = Dataset(location)
                batches = data.scan([_choose(key, data.schema.names, location)], HEAD_ROWS)
                labels = np.concatenate([as_ids(batch[0]) for batch in batches])
            case _:
                raise InputError(f"{location.name} holds a matrix, not labels.")
    labels = np.ravel(labels)
    if labels.dtype.kind in "OSUT":
        try:
            return labels.astype(np.int64)
        except ValueError, TypeError, OverflowError:
            return labels.astype(object).astype(str)
    return labels


def _choose(key: str | None, names: list[str], location: Location) -> str:
    usual = [name for name in names if name.lower() in _USUAL]
    if key in names:
        return str(key)
    if key is None and len(usual or names) == 1:
        return (usual or names)[0]
    raise InputError(
        f"Say which of these in {location.name} holds the labels with --truth-key: {listed(names)}."
    )


def _from_tree(tree: Tree, key: str | None, location: Location) -> np.ndarray:
    if is_array(tree.root):
        key = ""
    elif not key or tree.node(key) is None:
        prefix = "obs/" if tree.node("obs") is not None else ""
        names = sorted(tree.node(prefix.rstrip("/")).keys())
        key = prefix + _choose(key or None, names, location)
    if is_array(node := tree.node(key)) and node.dtype.kind in "bf":
        return tree.array(key)[:]
    return tree.column(key)

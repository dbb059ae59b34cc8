"""Finds the wanted rows in a tree, under the conventions of whichever tool wrote it."""

import posixpath
import re
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bigspectral.inputs.dense import Axes, GridRows, find_feature_axis
from bigspectral.inputs.derived import SideBySide, name_rows
from bigspectral.inputs.errors import InputError, listed
from bigspectral.inputs.formats.annotated import annotate, frames_of
from bigspectral.inputs.formats.cell_ranger import as_cells
from bigspectral.inputs.formats.trees import Tree, is_array, sparse_layout
from bigspectral.inputs.rows import GRID_MAPPING, Rows
from bigspectral.inputs.selection import Opened, Selection, choose_key, find_names
from bigspectral.inputs.sparse import stored_sparse

_SPATIAL = re.compile(r"[nr]?([xy]|lat|lon)|l\w+itude|(nor|eas)\w+ing|south_north|west_east", re.I)
_AXIS_FACTS = ("units", "calendar", "axis", "standard_name", "long_name")


def open_tree(tree: Tree, selection: Selection, inside: str = "") -> Opened:
    """Rows of the array that `selection.key` names, under the path `inside`."""
    key = "/".join(filter(None, [inside, (selection.key or "").strip("/")]))
    if not (is_array(node := tree.node(key)) or sparse_layout(node)):
        if selection.key is not None and is_array(tree.node(inside)):
            raise InputError(f"{tree.name} is a single array, so it takes no key.")
        keys = list(tree.matrices(inside))
        if selection.key is None and len(bands := _bands(tree, keys)) > 1:
            return _stacked(tree, bands, selection)
        prefix = f"{inside}/" if inside else ""
        key = prefix + choose_key(selection.key, [k.removeprefix(prefix) for k in keys], tree.name)
    is_annotated = _index_of(tree, "obs") is not None
    selection.allow(tree.name, "key", *["id_column"] * is_annotated)
    is_dense = is_array(tree.node(key))
    rows, rest = (_dense if is_dense else _sparse)(tree, key, selection)
    if is_annotated:
        down, across = frames_of(key, rows)
        if path := down and _index_of(tree, down, selection.id_column):
            rows.read_ids = partial(tree.column, path)
        path = across and _index_of(tree, across)
        annotate(rows, key, tree.column(path) if path else None)
    return rows, rest


def _index_of(tree: Tree, frame: str, column: str | int | None = None) -> str | None:
    """The path of a column of one of AnnData's frames; by default, of its index."""
    group = tree.node(frame)
    if group is None or "_index" not in group.attrs:
        return None
    if column is not None and column not in (names := list(group.keys())):
        raise InputError(f"{frame} has no column {column!r}. Its columns are {listed(names)}.")
    return f"{frame}/{column or group.attrs['_index']}"


def _sparse(tree: Tree, key: str, selection: Selection) -> Opened:
    node = tree.node(key)
    layout = str(sparse_layout(node))
    stored = {"indices": "ir", "indptr": "jc"} if layout == "matlab" else {}
    parts = {p: tree.entries(f"{key}/{stored.get(p, p)}") for p in ("indices", "indptr", "data")}
    if layout == "matlab":
        shape = (node.attrs["MATLAB_sparse"], parts["indptr"].shape[0] - 1)
        return stored_sparse("csc", parts, shape), selection
    if layout != "cell_ranger":
        shape = node.attrs.get("shape", node.attrs.get("h5sparse_shape"))
        return stored_sparse(layout, parts, shape), selection
    rows = stored_sparse("csr", parts, tree.array(f"{key}/shape")[:][::-1])
    paths = ("features/id", "features/name") if "features" in node else ("genes", "gene_names")
    names: list[list] = [
        tree.column(f"{key}/{p}").tolist() if p in node else [] for p in ("barcodes", *paths)
    ]
    return as_cells(rows, names[0], names[1] or names[2], names[2] or names[1], selection)


def _dense(tree: Tree, key: str, selection: Selection) -> Opened:
    dims, folder = tree.dims(tree.node(key)), posixpath.dirname(key)
    axes = find_feature_axis(tuple(tree.array(key).shape), selection.feature_axis, dims)
    if axes is None and _is_band(tree, key):
        bands = _bands(tree, list(tree.matrices(folder)))
        if key in bands and len(bands) > 1:
            raise InputError(
                f"{key!r} in {tree.name} is one band of an image, over {listed(dims or ())}. To "
                f"cluster the pixels leave out key={key!r}, and all bands are the features, or "
                f"choose with columns={[key]!r}. To cluster its lines give feature_axis=1."
            )
    rows = tree.rows(key, axes)
    if dims:
        _place_on_map(rows, tree, key, axes)
        shape = tree.array(key).shape
        names = [_names_along(tree, f"{folder}/{dims[axis]}", shape[axis]) for axis in axes or [1]]
        if all(names):
            rows.columns = tuple(map(" ".join, product(*names)))
        if rows.columns and axes is None and shape[0] == shape[1]:
            # A matrix of pairs needs its rows' names, to put its columns in their order.
            down = _names_along(tree, f"{folder}/{dims[0]}", shape[0])
            name_rows(rows, np.array(down, object) if set(down) == set(rows.columns) else None)
    return rows, replace(selection, feature_axis=None)


def _names_along(tree: Tree, path: str, size: int) -> list[str]:
    """Empty unless the axis has distinct coordinates."""
    values = tree.coordinate(path)
    if values is None or len(set(values.tolist())) != size:
        return []
    if values.dtype.kind == "M":
        return np.datetime_as_string(values, "auto").tolist()
    # To seven digits, a wavelength has one name in single and in double precision.
    names = [f"{v:.7g}" if values.dtype.kind == "f" else str(v) for v in values]
    return names if len(set(names)) == len(names) else list(map(str, values))


def _place_on_map(rows: Rows, tree: Tree, key: str, axes: Axes) -> None:
    if not rows.map_shape:
        return
    dims = GridRows.without_features(tree.dims(tree.node(key)) or (), axes)
    folder = posixpath.dirname(key)
    rows.map_coordinates = {dim: tree.coordinate(f"{folder}/{dim}") for dim in dims}
    rows.map_attributes = {
        dim: {k: v for k, v in _attributes(tree, f"{folder}/{dim}").items() if k in _AXIS_FACTS}
        for dim in dims
    }
    mapping = _attributes(tree, key).get("grid_mapping", GRID_MAPPING)
    if reference := _attributes(tree, f"{folder}/{mapping}"):
        rows.map_attributes[GRID_MAPPING] = reference


def _attributes(tree: Tree, path: str) -> dict[str, Any]:
    """The public ones, ready for JSON."""
    attributes = tree.attributes(node) if is_array(node := tree.node(path)) else {}
    public = {k: attributes[k] for k in attributes if k[:1].islower() or k == "GeoTransform"}
    return {
        name: value.decode() if isinstance(value, bytes) else np.squeeze(value).tolist()
        for name, value in public.items()
    }


def _is_band(tree: Tree, key: str) -> bool:
    dims = tree.dims(node) if is_array(node := tree.node(key)) else None
    return dims is not None and len(dims) == 2 and all(map(_SPATIAL.fullmatch, dims))


def _bands(tree: Tree, keys: list[str]) -> list[str]:
    """The variables among these that are the bands of one image, if that is all the file has."""
    nodes = {key: tree.node(key) for key in keys}
    grids = " ".join(str(node.attrs.get("coordinates", "")) for node in nodes.values())
    bands = [k for k in keys if _is_band(tree, k) and k not in re.findall(r"[\w.-]+", grids)]
    has_cube = any(len(getattr(node, "shape", ())) > 2 for node in nodes.values())
    layouts = {(tuple(tree.dims(nodes[key]) or ()), nodes[key].shape) for key in bands}
    return bands if len(layouts) == 1 and not has_cube else []


def _stacked(tree: Tree, bands: list[str], selection: Selection) -> Opened:
    selection.allow(tree.name)
    if selection.feature_axis is not None:
        choose_key(None, bands, tree.name)
    if selection.expected is not None and selection.columns is None:
        places = find_names(selection.expected, bands)
    else:
        places = selection.chosen(bands, len(bands))
    if not places:
        raise InputError(f"Every band of {tree.name} is left out.")
    rows = SideBySide([tree.rows(bands[place], ()) for place in places])
    rows.columns = tuple(bands[place] for place in places)
    _place_on_map(rows, tree, bands[0], ())
    return rows, Selection(transpose=selection.transpose)
